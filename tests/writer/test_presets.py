import pytest

from storybook.errors import UnavailableError
from storybook.writer import presets


@pytest.mark.parametrize(
    ("setting", "default_preset", "expected_names"),
    [
        ("auto", presets.LARGE, ["large", "standard-gpu", "duo", "compact"]),
        ("large", presets.DUO, ["large", "duo", "compact"]),
        ("standard", presets.COMPACT, ["standard", "compact"]),
        ("compact", presets.DUO, ["compact"]),
        ("org/mistyped", presets.DUO, ["org/mistyped"]),
    ],
)
def test_list_candidates_adds_smaller_presets(setting, default_preset, expected_names):
    candidates = presets.list_candidates(setting, default_preset)
    assert [preset.name for preset in candidates] == expected_names


def test_list_candidates_rejects_mistyped_preset():
    with pytest.raises(UnavailableError, match=r"no model named 'compcat'.* duo, compact"):
        presets.list_candidates("compcat", presets.DUO)
