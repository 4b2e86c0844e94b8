"""`explain`."""

import contextlib
import shutil
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from dispatcher.analysis.profiles.explanations import Explanation
from dispatcher.analysis.profiles.subjects import (
    Subject,
    subjects_of,
    subjects_of_a_bisection,
    timing_of,
)
from dispatcher.analysis.result import analyse
from dispatcher.cli.output import show, show_json, table, tell, tell_wrapped, wrapped
from dispatcher.cli.parameters import (
    Hosts,
    Json,
    Name,
    Where,
    check_can_write,
    host_names,
    selection,
)
from dispatcher.cli.progress import progress
from dispatcher.config import Cells
from dispatcher.config.findings import closest
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.text import explanations as say
from dispatcher.reporting.wording import label
from dispatcher.run.complete import complete
from dispatcher.run.explaining.profile_run import experiment_for, on_hosts, profile_run
from dispatcher.run.explaining.reading import Reading
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.status_reader import StatusReader
from dispatcher.statistics.metric_keys import is_chosen
from dispatcher.statistics.sign_flips import LOOKS
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.registry import RunEntry, locate
from dispatcher.store.status import Status
from dispatcher.wording import counted, dollars, listed
from measurer.shared.results import Row
from measurer.shared.stored.profiles import PROFILERS

_MOST_SHOWN = 20
_WIDEST_NAME = 100
_GATE_S = 120.0  # the fewest pairs of a large pytest suite take over a minute on two cores
_INTERRUPTED = 128 + signal.SIGINT


class TooFewPairs(DispatcherError):
    pass


def explain(
    name: Name,
    variant: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The variant to set against the baseline.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="M", help="A time, or a benchmark of a suite.")
    ] = None,
    where: Where = None,
    profiler: Annotated[
        str | None, typer.Option(metavar="P", help="perf, py-spy, callgrind, or a command.")
    ] = None,
    hosts: Hosts = None,
    json: Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE.html", help="Also write a flame graph."),
    ] = None,
) -> None:
    """Profile a finished comparison, by default the worst, to name the functions that changed."""
    _check_output(output, json)
    _check_profiler(profiler)
    names, entry = None if hosts is None else host_names(hosts), locate(name)
    stored = Stored(entry)
    subject = _choose(stored, variant, metric, where)
    interrupted = threading.Event()

    def on_signal() -> None:
        interrupted.set()
        tell("Stopping: removing the workers.")

    with stop_on_signals(on_signal) as stop:
        try:
            found = stored.explain(subject, stop, profiler, names)
        except TooFewPairs:
            if not interrupted.is_set():
                raise
            tell("interrupted before there were enough pairs")
            sys.exit(_INTERRUPTED)
    if json:
        show_json(say.as_json(entry.name, found))
    else:
        show(as_text(found))
    if output:
        from dispatcher.reporting.page.flame_graph import render_explanation

        output.write_text(render_explanation(entry.name, found), encoding="utf-8")
        show(f"\n{output}")
    sys.exit(_INTERRUPTED if interrupted.is_set() else 0)


class Stored:
    """A run that has ended, and its comparisons that can be explained, the worst first."""

    def __init__(self, entry: RunEntry) -> None:
        store = entry.open()
        self.entry, self.manifest = entry, read_manifest(store)
        if not (status := StatusReader(entry).status(make_sure=True)).has_ended:
            raise UsageError(f"{entry.name} is running\n  -> wait for it to end, or stop it")
        experiment = self.manifest.experiment
        self._rows: Sequence[Row]
        if experiment.bisect_steps:
            self._rows = [result.row for result in read_results(store)]
            self.subjects = subjects_of_a_bisection(experiment, self._rows)
        else:
            data = load_run_data(self.manifest, store, status.state)
            self._rows, self.subjects = data.rows, subjects_of(experiment, analyse(data))

    def explain(
        self,
        subject: Subject,
        stop: threading.Event,
        profiler: str | None = None,
        hosts: list[str] | None = None,
    ) -> Explanation:
        """If `stop` is set early, it gives what the pairs so far show."""
        timing = timing_of(subject, self._rows)
        experiment = experiment_for(self.manifest.experiment, subject, timing, profiler)
        if hosts:
            if not {each.host for each in experiment.hosts}.issuperset(hosts):
                # Their speed is not the run's.
                timing = replace(timing, change_s=None, baseline_cpu_s=None)
            experiment = on_hosts(experiment, hosts)
        with profile_run(self.entry, self.manifest, experiment, tell_wrapped) as launch:
            backend, seen = launch.backend, 0
            reading = Reading(backend.entry.open(), subject, timing)
            tell_wrapped(f"Profiling {backend.describe(experiment, emulated=backend.is_emulated)}.")

            def on_status(status: Status) -> None:
                nonlocal seen
                if (ended := status.trials.done + status.trials.failed) > seen:
                    with contextlib.suppress(OSError):  # the next status tries again
                        reading.catch_up()
                        seen = ended
                if reading.is_over:
                    stop.set()
                else:
                    draw(_until_the_next_look(status))

            with progress(backend) as draw:
                status = complete(launch, stop, on_status)
            reading.catch_up()
        if status.estimated_spend_usd:
            tell(f"The profiles cost an estimated {dollars(status.estimated_spend_usd)}.")
        if status.emulated:
            tell("The VMs were emulated, so their timings and cost mean nothing.")
        if reading.problem:
            raise reading.problem
        if reading.explanation is None:
            pairs = (
                f"only {counted(len(reading.pairs), 'pair')} of the {LOOKS[0]} that it takes ran"
            )
            raise TooFewPairs(pairs if stop.is_set() else f"{pairs}: {status.reason}")
        return reading.explanation


def explain_failed_gate(entry: RunEntry) -> Explanation | None:
    """It takes a bounded time, and whatever goes wrong is only told."""
    try:
        stored = Stored(entry)
        if not (stored.subjects and (worst := stored.subjects[0]).fails_gate):
            return None
        tell_wrapped(f"\nLooking for the functions that changed, for up to {_GATE_S:g} s.")
        with stop_on_signals() as stop:
            (timer := threading.Timer(_GATE_S, stop.set)).start()
            try:
                return stored.explain(worst, stop)
            finally:
                timer.cancel()
    except Exception as error:  # noqa: BLE001 - nothing may change the verdict
        tell(f"No function is named: {error}")
        return None


def as_text(found: Explanation, most: int = _MOST_SHOWN) -> str:
    rows = [[label(name, _WIDEST_NAME), *rest] for name, *rest in say.rows_of(found.named[:most])]
    more = f"\nand {len(found.named) - most:,} more" if found.named[most:] else ""
    parts = [
        wrapped(say.heading(found.subject), sys.stdout),
        rows and table(say.HEADER, rows, text_columns=1) + more,
        wrapped(f"{say.finding(found)}\n{say.method(found)}", sys.stdout),
    ]
    return "\n\n".join(part for part in parts if part)


def _until_the_next_look(status: Status) -> Status:
    """The loop does not know how many pairs it will take."""
    trials = status.trials
    ended = trials.done + trials.failed
    total = next((2 * pairs for pairs in LOOKS if 2 * pairs > ended), trials.total)
    trials = replace(trials, total=total, pending=max(0, total - ended - trials.running))
    return replace(status, trials=trials, comparisons=None, time_left_s=None)


def _check_output(output: Path | None, json: bool) -> None:
    if json and output:
        raise UsageError("-o and --json exclude each other")
    if output and (output.suffix.lower() not in (".html", ".htm") or output.is_dir()):
        raise UsageError(f"-o {output}: the page is a FILE.html")
    if output:  # now, so that no profile is made in vain
        check_can_write(output)
        output.parent.mkdir(parents=True, exist_ok=True)


def _check_profiler(profiler: str | None) -> None:
    """Any other word is a command, so a misspelt name would fail only on the workers."""
    if profiler and profiler.replace("-", "").replace("_", "").isalpha():
        meant = closest(profiler, PROFILERS)
        if meant and meant != profiler and not shutil.which(profiler):
            raise UsageError(f"--profiler {profiler}: no such profiler\n  -> did you mean {meant}?")


def _choose(
    stored: Stored, variant: str | None, metric: str | None, where: list[str] | None
) -> Subject:
    if not (subjects := stored.subjects):
        raise UsageError(
            f"{stored.entry.name} has nothing to explain: {_why_none(stored.manifest)}"
        )
    cells = Cells(stored.manifest.experiment)
    is_wanted = selection(where, {axis: cells.values(axis) for axis in cells.axes})
    if not (subjects := [each for each in subjects if is_wanted(each.cells[1])]):
        raise UsageError("--where: no comparison with the baseline has these values\n  -> omit one")
    if variant is not None:
        known = [each.variant for each in subjects]
        is_commit = variant not in known and stored.manifest.experiment.bisect_steps
        fits = [
            s
            for s in subjects
            if s.variant == variant or (is_commit and s.variant.startswith(variant))
        ]
        why = (
            "it is the baseline, which the variants are set against"
            if variant == subjects[0].baseline
            else "the run compared no such variant with the baseline"
        )
        subjects = _or_refuse(fits, f"--variant {variant}: {why}", known)
    if metric is not None:
        fits = [each for each in subjects if metric in (each.metric, each.benchmark)]
        globs = [metric, metric.removesuffix(" ns/op")]
        fits = fits or [s for s in subjects if s.benchmark and is_chosen(s.benchmark, globs)]
        problem = f"--metric {metric}: it is not one of the times that the run compared"
        subjects = _or_refuse(fits, problem, [each.metric for each in subjects])
    return subjects[0]


def _or_refuse(subjects: list[Subject], problem: str, known: list[str]) -> list[Subject]:
    if subjects:
        return subjects
    choices = listed(
        [repr(label(each, _WIDEST_NAME)) for each in dict.fromkeys(known)], _MOST_SHOWN
    )
    raise UsageError(f"{problem}\n  -> choose from {choices}")


def _why_none(manifest: Manifest) -> str:
    experiment = manifest.experiment
    if experiment.harness and not experiment.suite:
        return (
            "with `harness`, the two sides run different numbers of iterations\n"
            "  -> use `suite`, or compare a command that does a fixed amount of work"
        )
    if experiment.max_total_time:
        return (
            "its trials take a fixed time\n  -> compare a command that does a fixed amount of work"
        )
    if experiment.bisect_steps:
        return "it has found no commit that made a time worse\n  -> finish the bisection first"
    return (
        "it compares no time between two variants that both ran\n"
        "  -> `dispatcher report` shows what it compares"
    )
