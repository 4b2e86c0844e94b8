"""`export`."""

import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import tell
from dispatcher.cli.parameters import Name
from dispatcher.errors import UsageError
from dispatcher.store import registry


def export(
    name: Name,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A name or path that may stay in it. Repeatable."),
    ] = None,
) -> None:
    """Write a folder that a reviewer can read and run again, without your names and paths."""
    from dispatcher.run.exporting.folder import FILE, write_export

    if name == "compare" and registry.find(name) is None:
        raise UsageError(
            "`dispatcher compare` keeps no results, so there is nothing to export\n"
            "  -> write its commands in a file, with the files that they need as `inputs`"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nothing is left half made
    for note in write_export(registry.locate(name), folder, allow or ()):
        tell(note)
    tell(f"Wrote {folder}. To repeat the study: dispatcher run {shlex.quote(str(folder / FILE))}")
