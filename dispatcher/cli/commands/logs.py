"""`logs`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from dispatcher.cli.output import emit, printable, tell
from dispatcher.cli.parameters import Name, Where, selection
from dispatcher.errors import UsageError
from dispatcher.reporting.stored.logs import AttemptLog, Logs, log_of
from dispatcher.reporting.wording import whole_label
from dispatcher.store.registry import locate
from measurer.shared.stored.filestore import Filestore


def logs(
    name: Name,
    trial: Annotated[
        str | None,
        typer.Argument(metavar="[TRIAL]", help="A trial's or build's id, or how it starts."),
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only what has failed.")] = False,
    where: Where = None,
) -> None:
    """Show the standard output and error of each attempt."""
    store = locate(name).open()
    run = Logs(store)
    is_chosen = selection(where, run.axes()) if where else None
    chosen: Iterable[AttemptLog] = run.attempts()
    if trial is not None:
        near = [a for a in chosen if a.task.startswith(trial) or a.owner.startswith(trial)]
        if not near:
            raise UsageError(
                f"{name} has started no trial {trial!r}\n  -> `dispatcher results` gives the ids"
            )
        # An id that ends in -1 is also how the one that ends in -10 starts.
        chosen = [a for a in near if trial in (a.task, a.owner)] or near
    if failed:
        chosen = filter(run.explains_a_failure, chosen)
    if is_chosen:
        chosen = (a for a in chosen if is_chosen(run.params(a)))
    emit(_sections(store, run, chosen))


def _sections(store: Filestore, run: Logs, attempts: Iterable[AttemptLog]) -> Iterator[bytes]:
    builds: set[str] = set()
    attempt = None
    for attempt in attempts:
        folder = attempt.folder or ""
        number = folder.rpartition("/")[2].partition("-")[0]
        params = run.params(attempt).items()
        axes = "".join(f" {axis}={whole_label(value)}" for axis, value in params)
        title = f"==> {attempt.task}{axes}, attempt {number or 0}: {attempt.ending}"
        yield f"{printable(title)}\n".encode()
        # Every trial that needs a failed build has that build's log.
        if folder not in builds:
            yield from _streams(store, attempt)
        if folder.startswith("attempts/build-"):
            builds.add(folder)
    if attempt is None:
        tell("There is no such attempt so far.")


def _streams(store: Filestore, attempt: AttemptLog) -> Iterator[bytes]:
    for stream, inline in (("stdout", attempt.stdout), ("stderr", attempt.stderr)):
        if log := log_of(store, attempt.folder, stream, inline):
            if sys.stdout.isatty():
                log = printable(log.decode(errors="replace").replace("\r\n", "\n")).encode()
            yield f"--- {stream}\n".encode() + log.removesuffix(b"\n") + b"\n"
