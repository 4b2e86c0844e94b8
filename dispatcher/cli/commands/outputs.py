"""`outputs`."""

from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import tell
from dispatcher.cli.parameters import Name
from dispatcher.reporting.stored.outputs import copy_outputs
from dispatcher.store.registry import locate
from dispatcher.wording import counted


def outputs(
    name: Name,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", file_okay=False, help="Where to copy them.")
    ],
) -> None:
    """Copy the files that trials kept to DIR/AXIS=VALUE/.../REPETITION/."""
    copied = copy_outputs(locate(name).open(), folder)
    tell(f"{folder} has {counted(copied.files, 'file')} of {counted(copied.trials, 'trial')}.")
    if failed := copied.failed_trials:
        tell(f"{counted(failed, 'trial')} failed. Their folders' names end in -failed.")
