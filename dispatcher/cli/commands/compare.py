"""`compare`."""

import array
import contextlib
import fcntl
import os
import sys
import termios
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.analysis.result import analyse
from dispatcher.cli.compare_results import check_markdown, show_results, tell_failures
from dispatcher.cli.output import show, show_json, tell
from dispatcher.cli.parameters import Json
from dispatcher.cli.progress import progress
from dispatcher.config import Cells, Experiment
from dispatcher.config.command_parameters import Command, expanded, parameters_of
from dispatcher.config.commands import (
    check_commands,
    experiment_of,
    missing_program,
    names_of,
    stopping_keys,
)
from dispatcher.config.findings import quoted
from dispatcher.errors import UsageError
from dispatcher.fleets.local.fleet import slots_here
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.run.complete import complete
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options, start
from dispatcher.statistics.fewest import fewest_trials
from dispatcher.statistics.metric_keys import BUILT_IN
from dispatcher.store.status import Status
from measurer.shared.scratch import scratch_folder

_FAILED = 1  # as `run` exits
_WIDEST_NAME = 50


def compare(
    commands: Annotated[
        list[str], typer.Argument(metavar="CMD", help="The first is the baseline.")
    ],
    threshold: Annotated[
        str | None,
        typer.Option(metavar="T", help="The smallest difference that matters. Default: 2%"),
    ] = None,
    max_trials: Annotated[
        str | None, typer.Option(metavar="N", help="The most runs of a command. Default: 200")
    ] = None,
    runs: Annotated[
        str | None,
        typer.Option("--runs", "-r", metavar="N", help="Time each command exactly N times."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help=f"What to judge: {', '.join(BUILT_IN)}. Default: wall_s"),
    ] = None,
    warmup: Annotated[
        str | None, typer.Option(metavar="N", help="Untimed runs before each timed one.")
    ] = None,
    prepare: Annotated[
        list[str] | None,
        typer.Option(
            "--prepare",
            "-p",
            metavar="CMD",
            help="An untimed command before each run. Give one, or one for each.",
        ),
    ] = None,
    setup: Annotated[
        list[str] | None,
        typer.Option(metavar="CMD", help="As --prepare, and what it exports reaches the command."),
    ] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option(
            "--parameter-list",
            "-L",
            metavar="VAR VALUES",
            help="Replace {VAR} with each of the comma-separated values. Repeatable.",
        ),
    ] = None,
    scan: Annotated[
        list[str] | None,
        typer.Option(
            "--parameter-scan",
            "-P",
            metavar="VAR MIN MAX",
            help="Replace {VAR} with each whole number from MIN to MAX.",
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--command-name", "-n", metavar="NAME", help="Names, in the commands' order."),
    ] = None,
    stdin: Annotated[
        str, typer.Option("--input", metavar="FILE", help="Standard input for each run.")
    ] = "null",
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit with 4 if a command is slower than the first.")
    ] = False,
    json: Json = False,
    markdown: Annotated[
        str | None,
        typer.Option("--export-markdown", metavar="FILE", help="Also write the table there."),
    ] = None,
) -> None:
    """Time commands in this folder until it is known which is faster."""
    if setup and prepare:
        raise UsageError(
            "--setup and --prepare both run before each timed run, so give only one of them\n"
            "  -> what hyperfine's --setup would run once, run before `dispatcher compare`"
        )
    setup_flag = "--prepare" if prepare else "--setup"
    parameters = parameters_of(lists or (), scan or ())
    found = expanded(commands, parameters, names or (), setup or prepare or (), setup_flag)
    check_commands(found)
    auto = {"threshold": threshold, "max_trials": max_trials, "gate": gate}
    keys = {**stopping_keys(len(found), runs, auto), "warmup": warmup, **_metric_keys(metric or ())}
    # A subshell keeps what --prepare exports from the command.
    setups = [f"( {c.setup}\n)" if prepare else c.setup for c in found if c.setup is not None]
    check_markdown(markdown, json)
    _refuse_input()
    by_name, legend = _named(found, may_number=not json)
    with scratch_folder("compare") as folder:
        # A trial that holds every core runs alone, also beside another `compare`.
        site = {"experiment_filestore": str(folder), "runner_num_cpu_cores": slots_here(1)}
        loaded = experiment_of(by_name, setups, {**keys, **site}, _input_file(stdin, setups))
        _warn_of_too_few(loaded.experiment)
        for program in filter(None, () if setups else map(missing_program, by_name.values())):
            tell(f"error: {program}: command not found, or not executable\n  -> check its path")
            sys.exit(_FAILED)
        if legend and markdown != "-":
            show("\n".join([*legend, ""]))
        launch = start(loaded, Options(listed=False), tell)
        status = _until_a_failure(launch)
        _refuse_input()  # a pipe's writer may have been slow to start
        store, has_failed = launch.backend.entry.open(), status.trials.failed > 0
        data = load_run_data(launch.manifest, store, "stopped" if has_failed else status.state)
        analysis = analyse(replace(data, has_file=False))
        if json:
            show_json(analysis_json(analysis))
        if has_failed:
            tell_failures(store, setup_flag)
            sys.exit(_FAILED)
        if status.trials.done:
            show_results(analysis, legend, markdown, in_text=not json and markdown != "-")
        if status.state == "stopped":
            tell(f"error: {status.reason}")
        sys.exit(status.exit_status)


def _metric_keys(metrics: Sequence[str]) -> dict[str, object]:
    for name in (name for name in metrics if name not in BUILT_IN):
        raise UsageError(
            f"--metric: compare does not measure {quoted(name)}\n"
            f"  -> choose from {', '.join(BUILT_IN)}, or write a file with `measure`"
        )
    return {"metrics": {"wall_s": "ignore", **dict.fromkeys(metrics, "lower")}} if metrics else {}


def _named(commands: Sequence[Command], *, may_number: bool) -> tuple[dict[str, str], list[str]]:
    """The commands by name, and lines that say what any numbered names stand for."""
    # To shorten long ones would hide just the part in which they differ.
    is_numbered = may_number and any(
        not each.is_named and (len(each.name) > _WIDEST_NAME or not each.name.isprintable())
        for each in commands
    )
    names = names_of(
        [
            f"command {number}" if is_numbered and not each.is_named else each.name
            for number, each in enumerate(commands, 1)
        ]
    )
    pairs = list(zip(names, commands, strict=True))
    legend = [f"{name}: {each.name}" for name, each in pairs if is_numbered and not each.is_named]
    return {name: each.text for name, each in pairs}, legend


def _input_file(given: str, setups: Sequence[str]) -> str | None:
    if given in ("null", os.devnull):
        return None
    path = Path(given).absolute()
    if path.is_file() and os.access(path, os.R_OK):  # a pipe would serve only the first run
        return str(path.resolve())  # /dev/stdin and its like mean another file in a worker
    if setups and not path.exists():  # they may create it
        return str(path)
    raise UsageError(
        f"--input: {quoted(given)} is not a file that each run can read\n"
        "  -> check its path, or save the data in a file first"
    )


def _warn_of_too_few(experiment: Experiment) -> None:
    fewest = fewest_trials(experiment, Cells(experiment))
    if fewest and experiment.most_trials < fewest.each:
        flag = "--max-trials" if experiment.is_auto else "--runs"
        tell(f"warning: no verdict is possible unless {flag} is at least {fewest.each}")


def _refuse_input() -> None:
    waiting = array.array("i", [0])
    with contextlib.suppress(OSError):  # as from /dev/null
        fcntl.ioctl(0, termios.FIONREAD, waiting)
    if waiting[0] and not os.isatty(0):
        raise UsageError(
            "compare was given standard input, but the commands would not get it\n"
            "  -> use --input FILE, or write 'gzip < data', or add `< /dev/null`"
        )


def _until_a_failure(launch: Launch) -> Status:
    with stop_on_signals(partial(tell, "Stopping.")) as stop, progress(launch.backend) as draw:

        def on_status(status: Status) -> None:
            if status.trials.failed:
                stop.set()
            elif status.trials.done or status.cores_held_by or sys.stderr.isatty():
                draw(status)

        return complete(launch, stop, on_status)
