"""`status`."""

import sys
import time
from typing import Annotated

import typer

from dispatcher.cli.output import emit, show, show_json
from dispatcher.cli.parameters import Json, Name
from dispatcher.cli.progress import describe
from dispatcher.fleets.choose import backend_in
from dispatcher.run.status_reader import StatusReader
from dispatcher.store.registry import locate

_CLEAR_SCREEN = b"\x1b[H\x1b[2J"


def status(
    name: Name,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it until it ends.")] = False,
    json: Json = False,
) -> None:
    """Show the trials, the fleet and the spend of a run."""
    run, last = StatusReader(locate(name)), None
    found = run.status()
    backend = backend_in(run.entry)
    while True:
        if found != last and json:
            show_json(found)
        elif found != last:
            if watch and sys.stdout.isatty():
                emit([_CLEAR_SCREEN])
            show(describe(found, backend))
        if found.has_ended or not watch:
            return
        time.sleep(1)
        last, found = found, run.status()
