import json

from hypothesis import given
from hypothesis import strategies as st

from storybook.export.archive import count_json_values

STRINGS = st.text('a,[{"\\', max_size=5)
JSON_VALUES = st.recursive(
    st.none() | STRINGS,
    lambda values: st.lists(values, min_size=1) | st.dictionaries(STRINGS, values, min_size=1),
    max_leaves=10,
)


def count_nested_values(value):
    if not isinstance(value, dict | list):
        return 1
    return 1 + sum(map(count_nested_values, value.values() if isinstance(value, dict) else value))


@given(JSON_VALUES)
def test_count_json_values_ignores_delimiters_in_strings(value):
    assert count_json_values(json.dumps(value), 1_000) == count_nested_values(value)


def test_count_json_values_stops_after_limit():
    assert count_json_values(json.dumps([0] * 100), 10) == 11
