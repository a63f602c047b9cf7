import pytest

from storybook import StorybookError
from storybook.writer.prompt_template import load_template


def test_template_inherits_fields_and_messages():
    server_template, base_template = load_template("full-server"), load_template("full")
    assert server_template == base_template.but(images="current-page")


@pytest.mark.parametrize("name", ["format-9", "../prompts/full"])
def test_unknown_template_error_lists_templates(name):
    with pytest.raises(StorybookError, match="format-1, format-1-plan, format-2"):
        load_template(name)
