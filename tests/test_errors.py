import pytest

from storybook import Character, Request, StorybookError


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cast": (Character(name="A"),) * 9}, "cast has 9 items, and the limit is 8."),
        ({"language": "x" * 1200}, "language has 1,200 characters, and the limit is 40."),
        ({"pages": 0}, "pages is 0, and the minimum is 1."),
        ({"mode": "x"}, "mode is 'x', and must be 'generate' or 'predict'."),
        ({"colour": 1}, "colour is not a known name."),
    ],
)
def test_validation_error_names_field_value_and_limit(fields, expected):
    with pytest.raises(StorybookError) as error:
        Request.from_input(**fields)
    assert str(error.value) == expected
