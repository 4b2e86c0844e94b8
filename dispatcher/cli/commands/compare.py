"""`compare`."""

import array
import contextlib
import fcntl
import os
import sys
import termios
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from dispatcher.analysis.result import Analysis, analyse
from dispatcher.cli.output import show, show_json, table, tell
from dispatcher.cli.parameters import Json
from dispatcher.cli.progress import progress
from dispatcher.config import Cells
from dispatcher.config.commands import (
    AXIS,
    check_commands,
    experiment_of,
    missing_program,
    names_of,
)
from dispatcher.errors import UsageError
from dispatcher.fleets.local.fleet import slots_here
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.stored.logs import log_of
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import amount
from dispatcher.run.complete import complete
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options, start
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.rules import pairs_needed
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.status import Status
from measurer.shared.causes import Cause
from measurer.shared.filestore import Filestore
from measurer.shared.scratch import scratch_folder

_FAILED = 1  # as `run` exits
_WIDEST_NAME = 50
_LOG_LINES = 20
_MOST_LINES = 200


def compare(
    commands: Annotated[
        list[str], typer.Argument(metavar="CMD CMD...", help="The first is the baseline.")
    ],
    threshold: Annotated[
        str | None,
        typer.Option(metavar="T", help="The smallest difference that matters. Default: 2%"),
    ] = None,
    max_trials: Annotated[
        str | None, typer.Option(metavar="N", help="The most runs of a command. Default: 200")
    ] = None,
    warmup: Annotated[
        str | None, typer.Option(metavar="N", help="Untimed runs before each timed one.")
    ] = None,
    setup: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CMD", help="An untimed command before each run. Give one, or one for each."
        ),
    ] = None,
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit with 4 if a command is slower than the first.")
    ] = False,
    json: Json = False,
) -> None:
    """Time commands in this folder until it is known which is faster."""
    keys = {"threshold": threshold, "max_trials": max_trials, "warmup": warmup, "gate": gate}
    keys["min_trials"] = None if gate else "1"  # someone is waiting for the answer
    check_commands(commands, setup or ())
    _refuse_input()
    names = names_of(commands)
    # To shorten them would hide just the part in which they differ.
    is_numbered = not json and any(len(n) > _WIDEST_NAME or not n.isprintable() for n in names)
    if is_numbered:
        names = [f"command {number}" for number in range(1, len(names) + 1)]
    by_name = dict(zip(names, commands, strict=True))
    with scratch_folder("compare") as folder:
        # A trial that holds every core runs alone, also beside another `compare`.
        site = {"experiment_filestore": str(folder), "runner_num_cpu_cores": slots_here(1)}
        loaded = experiment_of(by_name, setup or (), {**keys, **site})
        if loaded.experiment.most_trials < (
            needed := pairs_needed(loaded.experiment, Cells(loaded.experiment))
        ):
            tell(f"warning: no verdict is possible unless --max-trials is at least {needed}")
        for program in filter(None, () if setup else map(missing_program, commands)):
            tell(f"error: {program}: command not found, or not executable\n  -> check its path")
            sys.exit(_FAILED)
        if is_numbered:
            show("".join(f"{name}: {command}\n" for name, command in by_name.items()))
        launch = start(loaded, Options(listed=False), tell)
        status = _until_a_failure(launch)
        _refuse_input()  # a pipe's writer may have been slow to start
        sys.exit(_conclude(launch, status, json))


def _refuse_input() -> None:
    waiting = array.array("i", [0])
    with contextlib.suppress(OSError):  # as from /dev/null
        fcntl.ioctl(0, termios.FIONREAD, waiting)
    if waiting[0] and not os.isatty(0):
        raise UsageError(
            "compare was given standard input, but the commands would not get it\n"
            "  -> redirect it inside each command, as in 'gzip < data', or add `< /dev/null`"
        )


def _until_a_failure(launch: Launch) -> Status:
    with stop_on_signals(partial(tell, "Stopping.")) as stop, progress(launch.backend) as draw:

        def on_status(status: Status) -> None:
            if status.trials.failed:
                stop.set()
            elif status.trials.done or status.cores_held_by or sys.stderr.isatty():
                draw(status)

        return complete(launch, stop, on_status)


def _conclude(launch: Launch, status: Status, as_json: bool) -> int:
    store, has_failed = launch.backend.entry.open(), status.trials.failed > 0
    state = "stopped" if has_failed else status.state
    analysis = analyse(replace(load_run_data(launch.manifest, store, state), has_file=False))
    if as_json:
        show_json(analysis_json(analysis))
    elif status.trials.done and not has_failed:
        verdicts = verdict_lines(analysis, _MOST_LINES)
        show("\n".join([_table(analysis), "", *verdicts]))
    if has_failed:
        _tell_failures(store)
        return _FAILED
    if status.state == "stopped":
        tell(f"error: {status.reason}")
    assert status.exit_status is not None
    return status.exit_status


def _table(analysis: Analysis) -> str:
    (combination,) = analysis.combinations
    lines = []
    for name, cell in combination.cells.items():
        times, cpu, memory = map(cell.samples.get, ("wall_s", "cpu_s", "peak_memory_bytes"))
        values = [
            *(amount("wall_s", of(times)) if times else "-" for of in (median, min, max)),
            amount("cpu_s", median(cpu)) if cpu else "-",
            amount("peak_memory_bytes", median(memory)) if memory else "-",
        ]
        lines.append([name, f"{cell.done:,}", *(" ".join(value.split()) for value in values)])
    return table((AXIS, "runs", "median", "min", "max", "CPU", "memory"), lines, text_columns=1)


def _tell_failures(store: Filestore) -> None:
    """The first of each command, with the end of its output."""
    told = set()
    for result in read_results(store):
        row = result.row
        of_setup = row.cause is Cause.SETUP
        name = "--setup" if of_setup else f"`{row.params[AXIS]}`"
        if row.state == "failed" and name not in told:
            told.add(name)
            # The reason for a failed setup already names it.
            tell(f"error: --{row.reason}" if of_setup else f"error: {name} failed: {row.reason}")
            for stream, inline in (("stdout", result.stdout), ("stderr", result.stderr)):
                lines = log_of(store, row.folder, stream, inline).splitlines()
                for line in [b"..."] * (len(lines) > _LOG_LINES) + lines[-_LOG_LINES:]:
                    tell(f"  | {line[:500].decode(errors='replace')}")
    tell("  -> mend it or, if it is meant to fail, end it with `|| true`")
