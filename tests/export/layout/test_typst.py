import pytest

from storybook import StorybookError
from storybook.export.layout.typst import compile_template


def test_compile_template_isolates_failure_of_large_document_in_subprocess():
    with pytest.raises(StorybookError, match=r"exit status 1\. .*geometry"):
        compile_template("book", {"title": "x" * 200_000}, {}, use_system_fonts=False)
