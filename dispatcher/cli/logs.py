"""`logs`."""

import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.output import emit, printable
from dispatcher.cli.parameters import Name, locate
from dispatcher.errors import UsageError

if TYPE_CHECKING:
    from dispatcher.reporting.logs import AttemptLog
    from measurer.shared.filestore import Filestore


def logs(
    name: Name,
    trial: Annotated[
        str | None,
        typer.Argument(metavar="[TRIAL]", help="A trial's or build's id, or how it starts."),
    ] = None,
) -> None:
    """Show the standard output and error of each attempt."""
    from dispatcher.reporting.logs import attempts

    store = locate(name).open()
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
