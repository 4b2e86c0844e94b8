"""`list`, `status`, `logs`, `results` and `report`. None of them changes a run."""

import enum
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.output import emit, printable, show, table, tell
from dispatcher.cli.parameters import Json, Name
from dispatcher.errors import DispatcherError, UsageError

if TYPE_CHECKING:
    from dispatcher.reporting.logs import AttemptLog
    from measurer.shared.filestore import Filestore

_CLEAR_SCREEN = b"\x1b[H\x1b[2J"


class Format(enum.StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def add_commands(app: typer.Typer) -> None:
    app.command("list", epilog="Example: dispatcher list")(list_experiments)
    app.command(epilog="Example: dispatcher status compressors --watch")(status)
    app.command(epilog="Example: dispatcher logs compressors 3f9a")(logs)
    app.command(epilog="Example: dispatcher results compressors --format csv > rows.csv")(results)
    app.command(epilog="Example: dispatcher report compressors -o report.html")(report)


def list_experiments() -> None:
    """List the experiments that were started from this machine."""
    from dispatcher.run.watch import Watch
    from dispatcher.store import registry

    rows = []
    for entry in registry.entries():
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
    import msgspec

    from dispatcher.cli.progress import describe
    from dispatcher.fleets.choose import backend_for
    from dispatcher.run.watch import Watch
    from dispatcher.store import registry
    from dispatcher.store.manifest import read_manifest

    run, last = Watch(registry.locate(name)), None
    found = run.status()
    backend = backend_for(read_manifest(run.store).experiment)
    while True:
        if found != last and json:
            emit([msgspec.json.encode(found), b"\n"])
        elif found != last:
            if watch and sys.stdout.isatty():
                emit([_CLEAR_SCREEN])
            show(describe(found, backend))
        if found.has_ended or not watch:
            return
        time.sleep(1)
        last, found = found, run.status()


def logs(
    name: Name,
    trial: Annotated[
        str | None,
        typer.Argument(metavar="[TRIAL]", help="A trial's or build's id, or how it starts."),
    ] = None,
) -> None:
    """Show the standard output and error of each attempt."""
    import itertools

    from dispatcher.reporting.logs import attempts
    from dispatcher.store import registry

    store = registry.locate(name).open()
    chosen = attempts(store)
    if trial is not None:
        near = [a for a in chosen if a.task.startswith(trial) or a.trial == trial]
        if not near:
            raise UsageError(
                f"{name} has started no trial {trial!r}\n  -> `dispatcher results` gives the ids"
            )
        # An id that ends in -1 is also how the one that ends in -10 starts.
        chosen = iter([a for a in near if trial in (a.task, a.trial)] or near)
    emit(itertools.chain.from_iterable(_sections(store, attempt) for attempt in chosen))


def _sections(store: "Filestore", attempt: "AttemptLog") -> Iterator[bytes]:
    from dispatcher.reporting.logs import log_of
    from dispatcher.reporting.wording import label

    number = (attempt.folder or "").rpartition("/")[2].partition("-")[0]
    axes = "".join(f" {axis}={label(value, 40)}" for axis, value in attempt.params.items())
    title = f"==> {attempt.task}{axes}, attempt {number or 0}: {attempt.ending}"
    yield f"{printable(title)}\n".encode()
    for stream, inline in (("stdout", attempt.stdout), ("stderr", attempt.stderr)):
        if log := log_of(store, attempt.folder, stream, inline):
            if sys.stdout.isatty():
                log = printable(log.decode(errors="replace").replace("\r\n", "\n")).encode()
            yield f"--- {stream}\n".encode() + log.removesuffix(b"\n") + b"\n"


def results(
    name: Name,
    form: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.JSONL,
) -> None:
    """Print one row for each ended trial."""
    from dispatcher.reporting import export
    from dispatcher.store import registry

    store = registry.locate(name).open()
    emit(export.as_csv(store) if form is Format.CSV else export.as_json_lines(store))


def report(
    name: Name,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Default: NAME.html")
    ] = None,
    json: Json = False,
) -> None:
    """Write a self-contained page with verdicts and plots, also in mid-run."""
    import msgspec

    from dispatcher.reporting.analysis import analyse, analysis_json
    from dispatcher.reporting.loading import load_run_data
    from dispatcher.run.watch import Watch
    from dispatcher.store import registry
    from dispatcher.store.manifest import read_manifest

    if json and output:
        raise UsageError("-o and --json exclude each other")
    entry = registry.locate(name)
    store = entry.open()
    data = load_run_data(read_manifest(store), store, Watch(entry).status().state)
    if json:
        emit([msgspec.json.encode(analysis_json(analyse(data))), b"\n"])
        return
    from dispatcher.reporting.page import render_html

    target = output or Path(f"{entry.name}.html")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(render_html(data), encoding="utf-8")
    show(str(target))
