"""`status`."""

import contextlib
import time
from typing import Annotated

import typer

from dispatcher.cli.output import show, show_json
from dispatcher.cli.parameters import Json, Name
from dispatcher.cli.progress import Draw, describe, watching
from dispatcher.fleets.choose import backend_in
from dispatcher.run.status_reader import StatusReader
from dispatcher.store.registry import locate
from dispatcher.store.status import Status


def status(
    name: Name,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it until it ends.")] = False,
    json: Json = False,
) -> None:
    """Show the trials, the fleet and the spend of a run."""
    run = StatusReader(locate(name))
    found, backend = run.status(), backend_in(run.entry)
    if watch and not found.has_ended:
        with contextlib.nullcontext(_json_lines()) if json else watching(backend) as draw:
            while not found.has_ended:
                draw(found)
                time.sleep(1)
                found = run.status()
    if json:
        show_json(found)
    else:
        show(describe(found, backend))


def _json_lines() -> Draw:
    last = None

    def draw(found: Status) -> None:
        nonlocal last
        if found != last:
            show_json(found)
        last = found

    return draw
