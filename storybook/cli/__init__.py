"""The `storybook` command. Text goes to standard output, and progress to standard error."""

import typer

from storybook.cli import books, design, diary, doctor, export, maintenance, tell
from storybook.cli.output import run_app

app = typer.Typer(
    help="Turn photos into illustrated books, on your own machine.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(maintenance.protect_database)
for module in (tell, books, design, export, diary, maintenance, doctor):
    app.add_typer(module.app)


def main() -> None:
    run_app(app, "storybook")
