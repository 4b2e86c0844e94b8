"""A run's status for people: live on a terminal, and as plain lines in a pipe."""

import contextlib
import math
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from dispatcher.cli.output import dollars, printable, span, table, tell
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.reporting.text.prices import price_sources
from dispatcher.store import registry
from dispatcher.store.status import ComparisonCounts, Status
from dispatcher.wording import counted
from measurer.shared.messages import CoreHolder

_LINE_GAP_S = 5.0
_MOST_BUILDS = 5
_MOST_INSTANCES = 20


@contextlib.contextmanager
def progress(backend: Backend) -> Iterator[Callable[[Status], None]]:
    said: set[str] = set()
    with _live_bar(backend) if sys.stderr.isatty() else _plain_lines(backend) as draw:

        def on_status(status: Status) -> None:
            for note in status.notes:
                if note not in said:
                    said.add(note)
                    tell(f"warning: {note}")
            draw(status)

        yield on_status


@contextlib.contextmanager
def _plain_lines(backend: Backend) -> Iterator[Callable[[Status], None]]:
    last, last_at, failure = None, -math.inf, None
    holders: set[CoreHolder] = set()

    def draw(status: Status) -> None:
        nonlocal last, last_at, failure
        gist = (status.state, status.trials, len(status.instances))
        is_news = status.first_failure != failure
        if is_news or (gist != last and time.monotonic() - last_at >= _LINE_GAP_S):
            last, last_at, failure = gist, time.monotonic(), status.first_failure
            tell(headline(status, backend) + _first_failure(status) * is_news)
        if not holders.issuperset(status.cores_held_by):
            holders.update(status.cores_held_by)
            tell(_wait_for_cores(status))

    yield draw


@contextlib.contextmanager
def _live_bar(backend: Backend) -> Iterator[Callable[[Status], None]]:
    columns = (
        BarColumn(10),
        TimeElapsedColumn(Column(min_width=7)),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
    )
    # Drawn seldom, since it shares the machine with what is being measured.
    with Progress(
        *columns, console=Console(stderr=True), refresh_per_second=1, transient=True
    ) as bar:
        task = bar.add_task("starting", total=None)

        def draw(status: Status) -> None:
            counts = status.trials
            text = headline(status, backend) + _first_failure(status)
            text = printable(". ".join(filter(None, (text, _wait_for_cores(status)))))
            bar.update(
                task, total=counts.total, completed=counts.done + counts.failed, description=text
            )

        yield draw


def headline(status: Status, backend: Backend) -> str:
    counts = status.trials
    parts = [
        status.state == "paused" and "paused",
        *(_closing(status.comparisons) if status.comparisons else ()),
        f"{counted(counts.done, 'trial')} done"
        if status.comparisons
        else f"{counts.done:,}/{counts.total:,} done",
        counts.failed and f"{counts.failed:,} failed",
        counts.running and f"{counts.running:,} running",
        status.builds_left and f"{counted(status.builds_left, 'build')} left",
        status.snapshots_unmeasured and f"{status.snapshots_unmeasured:,} to measure",
        backend.describe_size(len(status.instances)),
        status.estimated_spend_usd and f"about {dollars(status.estimated_spend_usd)}",
        status.time_left_s and f"about {span(status.time_left_s)} left",
        status.stage in ("starting", "ending") and status.stage,
    ]
    return ", ".join(str(part) for part in parts if part)


def _first_failure(status: Status) -> str:
    return f"; first failure: {status.first_failure}" if status.first_failure else ""


def _wait_for_cores(status: Status) -> str:
    holders = " and by ".join(map(_holder, status.cores_held_by))
    return holders and f"Waiting for cores, held by {holders}"


def _holder(holder: CoreHolder) -> str:
    if holder.experiment is None or holder.filestore is None:
        return f"process {holder.pid} (another user's or suspended, or a `remeasure` or `replay`)"
    known = None
    with contextlib.suppress(OSError, DispatcherError):
        known = registry.find(holder.experiment)
    # Each job of a CI system may have a DISPATCHER_HOME of its own.
    name = holder.experiment if known and known.filestore == holder.filestore else holder.filestore
    orphan = ", whose dispatcher is gone" * holder.is_orphan
    remedy = f"`dispatcher stop {shlex.quote(name)}` ends it"
    return f"the experiment {holder.experiment} (process {holder.pid}{orphan}; {remedy})"


def _closing(counts: ComparisonCounts) -> list[str]:
    parts = [
        f"{counts.decided:,}/{counted(counts.total, 'comparison')} decided",
        counts.undecided and f"{counts.undecided:,} closed undecided",
        counts.widest_interval is not None and f"widest interval ±{counts.widest_interval:.1%}",
        counts.gate == "fail" and "the gate fails",
    ]
    return [str(part) for part in parts if part]


def describe(status: Status, backend: Backend) -> str:
    counts, size = status.trials, backend.describe_size(len(status.instances))
    is_forecast = bool(status.comparisons and status.comparisons.open)
    lines = [
        f"{status.experiment}: {status.state}{' (emulated)' * status.emulated}",
        f"Trials: {'about ' * is_forecast}{counts.total:,} in all, {counts.done:,} done, "
        f"{counts.failed:,} failed, {counts.running:,} running, {counts.pending:,} pending",
    ]
    if status.trials_awaiting_measurement:
        lines[-1] += f" ({status.trials_awaiting_measurement:,} only await measuring)"
    if status.first_failure:
        lines.append(f"First failure: {status.first_failure}")
    if status.cores_held_by:
        lines.append(_wait_for_cores(status))
    if status.comparisons:
        lines.append(", ".join(_closing(status.comparisons)))
    if status.builds_left or status.snapshots_unmeasured:
        builds, snapshots = status.builds_left, status.snapshots_unmeasured
        lines.append(f"Backlog: {counted(builds, 'build')}, {counted(snapshots, 'snapshot')}")
    if building := status.builds_running:
        more = f"; and {n:,} more" if (n := len(building) - _MOST_BUILDS) > 0 else ""
        lines.append(f"Building: {'; '.join(building[:_MOST_BUILDS])}{more}")
    if status.lost_attempts or status.preemptions:
        attempts = counted(status.lost_attempts, "attempt")
        lines.append(f"Lost: {attempts}; {counted(status.preemptions, 'VM')} preempted")
    if status.estimated_spend_usd is not None:
        budget = f" of ${status.budget_usd:g}" if status.budget_usd else ""
        lines.append(f"Spend so far (an estimate): {dollars(status.estimated_spend_usd)}{budget}")
    if sources := price_sources(status.prices):
        lines.append(sources)
    if status.time_left_s:
        lines.append(f"Time left: about {span(status.time_left_s)}")
    if status.deadline_at and not status.has_ended:
        lines.append(f"Deadline: in {span(max(0.0, status.deadline_at - time.time()))}")
    if status.reason and (status.has_ended or size or not status.instances):
        lines.append(f"{'Why' if status.has_ended else 'Fleet'}: {status.reason}")
    lines += (f"Slowed by {note}" for note in status.notes)
    if len(status.instances) > _MOST_INSTANCES:
        states = Counter(instance.state for instance in status.instances)
        listing = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
        lines.append(f"{len(status.instances):,} instances: {listing}")
    elif size:
        rows = [(i.name, i.zone, i.state, str(i.running), i.reason) for i in status.instances]
        lines += ["", table(("instance", "zone", "state", "busy", "reason"), rows, text_columns=5)]
    return "\n".join(lines)
