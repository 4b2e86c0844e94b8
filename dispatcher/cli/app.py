"""Puts the commands together."""

from typing import Annotated

import typer

from dispatcher.cli import cloud, reading, running, setting_up, steering
from dispatcher.package import __version__

app = typer.Typer(
    help="Run thousands of trustworthy trials from one YAML file, here or on Compute Engine.",
    epilog="Example: dispatcher init && dispatcher run experiment.yaml",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dispatcher {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


for commands in (running, reading, steering, setting_up, cloud):
    commands.add_commands(app)
