"""`list` and `status`."""

import sys
import time
from typing import Annotated

import typer

from dispatcher.cli.output import emit, show, show_json, table, tell
from dispatcher.cli.parameters import Json, Name, locate
from dispatcher.errors import DispatcherError

_CLEAR_SCREEN = b"\x1b[H\x1b[2J"


def list_experiments() -> None:
    """List the experiments that were started from this machine."""
    from dispatcher.run.watch import Watch
    from dispatcher.store import registry

    rows = []
    for entry in registry.entries(lambda error: tell(f"warning: {error}")):
        try:
            found = Watch(entry).status()
        except (DispatcherError, OSError) as error:
            tell(f"warning: {entry.name}: {error}")
            rows.append((entry.name, "unknown", "", entry.filestore))
            continue
        counts = found.trials
        failed = f", {counts.failed:,} failed" if counts.failed else ""
        state = found.state + " (emulated)" * found.emulated
        trials = f"{counts.done:,}/{counts.total:,} done{failed}"
        rows.append((entry.name, state, trials, entry.filestore))
    if rows:
        show(table(("name", "state", "trials", "results"), rows, text_columns=4))
    else:
        tell("No experiments yet. `dispatcher init` writes a first one.")


def status(
    name: Name,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it until it ends.")] = False,
    json: Json = False,
) -> None:
    """Show the trials, the fleet and the spend of a run."""
    from dispatcher.cli.progress import describe
    from dispatcher.fleets.choose import backend_in
    from dispatcher.run.watch import Watch

    run, last = Watch(locate(name)), None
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
