"""Autoescaped Jinja rendering for the HTML reader and the EPUB."""

import jinja2

from storybook.files import ASSETS_DIRECTORY

TEMPLATE_DIRECTORY = ASSETS_DIRECTORY / "export"

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template_name: str, **context: object) -> bytes:
    return _environment.get_template(template_name).render(context).encode()
