"""`bisect`."""

import sys
from typing import Annotated

import typer

from dispatcher.cli.launching import load
from dispatcher.cli.parameters import (
    Emulate,
    File,
    Here,
    Json,
    Local,
    NewName,
    Overrides,
    Where,
    selection,
    target_of,
)
from dispatcher.errors import UsageError


def bisect(
    file: File,
    good: Annotated[str, typer.Option(metavar="REV", help="A commit before the regression.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A later commit that has it.")],
    metric: Annotated[
        str | None, typer.Option(metavar="M", help="Default: the first that is shown to be worse.")
    ] = None,
    where: Where = None,
    json: Json = False,
    name: NewName = None,
    overrides: Overrides = None,
    local: Local = False,
    emulate: Emulate = False,
    here: Here = False,
) -> None:
    """Find the commit behind a regression, or continue that search."""
    from dispatcher.cli.bisecting import carry_out_bisection
    from dispatcher.config import Cells
    from dispatcher.config.repository import AXIS
    from dispatcher.run.bisect import check_can_bisect
    from dispatcher.run.start import Options

    loaded = load(file, name, overrides, target_of(local, emulate))
    check_can_bisect(loaded, metric)
    cells = Cells(loaded.experiment)
    axes = [axis for axis in cells.axes if axis != AXIS]
    chosen = selection(where, {axis: cells.values(axis) for axis in axes})
    found = dict.fromkeys(
        tuple(cell[axis] for axis in axes) for cell in filter(chosen.matches, cells)
    )
    if not found:
        raise UsageError("--where: no cell has all of these values\n  -> leave one out")
    combinations = [dict(zip(axes, values, strict=True)) for values in found]
    options = Options(emulate=emulate, here=here)
    sys.exit(carry_out_bisection(loaded, options, good, bad, combinations, metric, as_json=json))
