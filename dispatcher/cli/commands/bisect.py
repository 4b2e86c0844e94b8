"""`bisect`."""

import functools
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Sequence
from typing import Annotated

import typer
from msgspec.structs import replace

from dispatcher.analysis.profiles.subjects import can_explain
from dispatcher.cli.launching import load
from dispatcher.cli.output import show, show_json, tell
from dispatcher.cli.parameters import (
    Emulate,
    File,
    Here,
    Hosts,
    Json,
    Local,
    NewName,
    Overrides,
    Where,
    selection,
    target_of,
    with_hosts,
)
from dispatcher.cli.progress import progress
from dispatcher.cli.summary import tell_failures
from dispatcher.config import Cells
from dispatcher.config.repository import AXIS
from dispatcher.config.secret_values import from_shell, without_notify
from dispatcher.errors import UsageError
from dispatcher.names import readable
from dispatcher.planning.bisection import Question
from dispatcher.reporting.stored.failures import Failures
from dispatcher.reporting.text.bisections import Finding
from dispatcher.reporting.text.explanations import pointer
from dispatcher.reporting.wording import label
from dispatcher.revisions.between import Line, line_between
from dispatcher.revisions.git import Repository
from dispatcher.run.bisect import Bisecting, NoCheckout, Unfinished, check_can_bisect
from dispatcher.run.complete import complete
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options
from dispatcher.statistics.metric_keys import unmatched
from dispatcher.statistics.sequential.bisect_steps import BisectTest, Confirming
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.status import Status, read_status
from dispatcher.wording import counted, dollars, listed

_NO_CULPRIT = 5
_INTERRUPTED = 128 + signal.SIGINT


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
    hosts: Hosts = None,
    local: Local = False,
    emulate: Emulate = False,
    here: Here = False,
) -> None:
    """Find the commit behind a regression, or continue that search."""
    began_at = time.time()
    loaded = load(file, name, with_hosts(overrides, hosts), target_of(local, emulate))
    check_can_bisect(loaded, metric)
    cells = Cells(loaded.experiment)
    axes = [axis for axis in cells.axes if axis != AXIS]
    chosen = selection(where, {axis: cells.values(axis) for axis in axes})
    found = dict.fromkeys(tuple(cell[axis] for axis in axes) for cell in filter(chosen, cells))
    if not found:
        raise UsageError("--where: no cell has all of these values\n  -> leave one out")
    combinations = [dict(zip(axes, values, strict=True)) for values in found]
    options = Options(emulate=emulate, here=here)
    assert loaded.experiment.repository
    from_shell(without_notify(loaded.experiment))
    repository = Repository(loaded.experiment.repository, os.environ)
    line = line_between(repository, good, bad)
    # Each step is a launch, with the same warnings.
    run = Bisecting(
        loaded, options, repository, line, combinations, metric, functools.cache(tell), began_at
    )
    tell(f"{run.name}: {counted(len(line.commits) - 1, 'commit')} after {good}, up to {bad}")
    exit_status = _search(run, line)
    finding = Finding(run.name, run.search, line, combinations, run.programs_as_built())
    if json:
        show_json(finding.as_json())
    else:
        show("\n".join(finding.lines()))
    whole = run.search.whole
    if finding.culprit and whole and can_explain(loaded.experiment, whole.metric.name):
        (tell if json else show)(pointer(run.name))
    if exit_status is None:
        _tell_ending(run, has_culprit=finding.culprit is not None)
        exit_status = 0 if finding.culprit else _NO_CULPRIT
    sys.exit(exit_status)


def _search(run: Bisecting, line: Line) -> int | None:
    """The exit status, if it is cut short."""
    stops: list[threading.Event] = []

    def attend(launch: Launch) -> Status:
        announce = functools.partial(tell, "Stopping: removing the workers.")
        # A loop elsewhere outlives a closed terminal, and ends with its step.
        signals = stop_on_signals(announce, only_ctrl_c=not launch.backend.needs_this_machine)
        with signals as stop, progress(launch.backend) as draw:
            stops.append(stop)
            return complete(launch, stop, lambda status: draw(replace(status, comparisons=None)))

    try:
        while question := run.search.question:
            if stops and stops[-1].is_set():  # just as its step finished
                raise KeyboardInterrupt
            tell(_describe(question, line, is_check=run.search.last_left is not None))
            try:
                steps = run.answer(question, attend)
            except NoCheckout as error:
                tell(f"  stepping past it: {error}")
                run.search.skip()
                continue
            _check_metric(question, steps)
            run.search.take(steps)
            if question.plan.kind == "halve" and question.commits[1] in run.search.skipped:
                reason = steps[0].blocks[-1][1].reason or f"it gives no {question.plan.metric}"
                tell(f"  stepping past it: {label(reason, 200)}")
    except Unfinished as unfinished:
        tell(unfinished.status.reason)
        return unfinished.status.exit_status
    except KeyboardInterrupt:
        tell("interrupted; run again to continue")
        return _INTERRUPTED
    return None


def _describe(question: Question, line: Line, *, is_check: bool) -> str:
    low, tried, *_ = (line.commits[at] for at in question.commits)
    name = f"{tried.commit[:12]} ({label(tried.subject)})"
    if is_check:
        return f"Checking that the change is still there in {name}"
    if question.plan.kind == "halve":
        return f"{question.commits[2] - question.commits[0]:,} commits left: trying {name}"
    verb = "Confirming" if question.plan.kind == "confirm" else "Measuring afresh"
    return f"{verb}: {name} against {low.commit[:12]}"


def _check_metric(question: Question, steps: Sequence[BisectTest]) -> None:
    found = {name: None for step in steps if isinstance(step, Confirming) for name in step.found}
    if found and question.plan.metric and unmatched([question.plan.metric], found):
        raise UsageError(
            f"--metric: no trial gave {question.plan.metric!r}\n"
            f"  -> they gave {listed([repr(name) for name in readable(found).values()], 30)}"
        )


def _tell_ending(run: Bisecting, *, has_culprit: bool) -> None:
    if not has_culprit:
        failures = Failures(run.store)
        failed = [each for each in read_results(run.store) if each.row.state == "failed"]
        for result in failed:
            failures.add(result)
        tell_failures(failures.commonest_first(), len(failed))
    if status := read_status(run.store):
        spend = status.estimated_spend_usd
        took = counted(status.trials.done + status.trials.failed, "trial")
        took += f" and an estimated {dollars(spend)}" if spend else ""
        tell(f"\nIt took {took}. They are kept until `dispatcher rm {shlex.quote(run.name)}`.")
        if not run.has_launched:
            tell("No trial ran now: this is the stored answer. Remove it to search afresh.")
        if status.emulated:
            tell("The VMs were emulated, so their timings and cost mean nothing.")
