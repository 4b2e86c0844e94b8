"""A run's status for people: live on a terminal, and as plain lines in a pipe."""

import contextlib
import math
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TextIO

from msgspec.structs import replace
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from dispatcher.cli.fleet_view import FleetView, plain
from dispatcher.cli.live_list import ListLog, WithList, table_of
from dispatcher.cli.output import show, span, table, tell, wrapped
from dispatcher.cli.pools import sentence_of, time_of
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.names import short_commit
from dispatcher.planning.hosts import SSH
from dispatcher.reporting.text.prices import price_sources
from dispatcher.store import registry
from dispatcher.store.place import SlurmCluster, SshHosts
from dispatcher.store.status import ComparisonCounts, ScalingEvent, Status
from dispatcher.wording import counted, dollars
from measurer.shared.messages import CoreHolder

# In a pipe, the gap between lines grows with the time that the command has run.
_LEAST_GAP_S, _MOST_GAP_S, _GAP_SHARE = 5.0, 60.0, 0.25
_MOST_BUILDS = 5
_MOST_INSTANCES = 20

Draw = Callable[[Status], None]


@contextlib.contextmanager
def progress(backend: Backend) -> Iterator[Draw]:
    """For a command that is running the experiment. It writes to standard error."""
    said: set[str] = set()
    began = time.monotonic()

    def view(status: Status) -> RenderableType:
        top = _bar(status, backend, span(time.monotonic() - began))
        if _is_own(backend):
            return _with_list(Group(top, *map(plain, _workers(status).splitlines())), status)
        has_fleet = _has_fleet(status, backend)
        return _with_list(FleetView(top, status, _facts(status)) if has_fleet else top, status)

    with _display(sys.stderr, view, _plain_lines(backend, tell)) as draw:

        def on_status(status: Status) -> None:
            for note in status.notes:
                if note not in said:
                    said.add(note)
                    tell(f"warning: {note}")
            draw(status)

        yield on_status


def watching(backend: Backend) -> contextlib.AbstractContextManager[Draw]:
    """For `status --watch`. It writes to standard output."""

    def view(status: Status) -> RenderableType:
        if _is_own(backend) or not _has_fleet(status, backend):
            return _with_list(plain(describe(status, backend, with_list=False)), status)
        top = Group(plain(_title(status), "bold"), _bar(status, backend))
        return _with_list(FleetView(top, status, _facts(status)), status)

    return _display(sys.stdout, view, _plain_lines(backend, show))


def _with_list(top: RenderableType, status: Status) -> RenderableType:
    return WithList(top, status.comparisons) if status.comparisons else top


@contextlib.contextmanager
def _display(
    stream: TextIO, view: Callable[[Status], RenderableType], otherwise: Draw
) -> Iterator[Draw]:
    console, latest = Console(file=stream), None
    if not stream.isatty() or console.is_dumb_terminal:
        yield otherwise
        return

    def draw(status: Status) -> None:
        nonlocal latest
        is_first, latest = latest is None, status
        if is_first:
            live.refresh()

    # Drawn seldom, since it shares the machine with what is being measured.
    # The cursor rests on an empty line. After a full one, the echo of Ctrl-C would wrap, and the
    # display would then erase the wrong lines.
    with Live(
        console=console,
        get_renderable=lambda: Group(view(latest) if latest else "starting", ""),
        refresh_per_second=1,
        transient=True,
    ) as live:
        yield draw


def _plain_lines(backend: Backend, say: Callable[[str], None]) -> Draw:
    last, last_at, failure = None, -math.inf, None
    holders: set[CoreHolder] = set()
    events: tuple[ScalingEvent, ...] = ()
    log, began = ListLog(), time.monotonic()

    def draw(status: Status) -> None:
        nonlocal last, last_at, failure, events
        for event in status.scaling:
            if event not in events:
                say(f"{time_of(event)} {sentence_of(event)}")
        events = status.scaling
        counts = status.comparisons or ComparisonCounts()
        for line in log.news(counts):
            say(line)
        # These two change with the time alone.
        gist = headline(replace(status, estimated_spend_usd=None, time_left_s=None), backend)
        is_news = status.first_failure != failure
        gap_s = min(_MOST_GAP_S, max(_LEAST_GAP_S, _GAP_SHARE * (last_at - began)))
        if is_news or (gist != last and time.monotonic() - last_at >= gap_s):
            last, last_at, failure = gist, time.monotonic(), status.first_failure
            say(headline(status, backend) + _first_failure(status) * is_news)
            for line in log.still_open(counts):
                say(line)
        if not holders.issuperset(status.cores_held_by):
            holders.update(status.cores_held_by)
            say(_wait_for_cores(status))

    return draw


def _is_own(backend: Backend) -> bool:
    """The user's own machines have no pools and no prices to show."""
    return isinstance(backend.entry.place, SshHosts | SlurmCluster)


def _has_fleet(status: Status, backend: Backend) -> bool:
    return bool(status.pools or backend.describe_size(len(status.instances)))


def _bar(status: Status, backend: Backend, elapsed: str = "") -> Table:
    counts = status.trials
    if _has_fleet(status, backend):  # the spend has a line of its own
        status = replace(status, estimated_spend_usd=None)
    text = headline(status, backend) + _first_failure(status)
    line = Table.grid(Column(width=10), padding=(0, 1))
    line.add_row(
        ProgressBar(counts.total or None, counts.done + counts.failed),
        *([plain(elapsed.rjust(6), "progress.elapsed")] if elapsed else []),
        plain(". ".join(filter(None, (text, _wait_for_cores(status))))),
    )
    return line


def _facts(status: Status) -> list[str]:
    """The lines below the pools."""
    earlier = status.preemptions - sum(pool.preemptions for pool in status.pools)
    lines = [
        _spend(status) or "Spend so far: unknown, since a price is missing",
        _deadline(status),
        earlier and f"Also preempted, earlier in the run: {counted(earlier, 'VM')}",
        _building(status),
        status.reason and f"Fleet: {status.reason}",
    ]
    return [str(line) for line in lines if line]


def _title(status: Status) -> str:
    return f"{status.experiment}: {status.state}{' (emulated)' * status.emulated}"


def _spend(status: Status) -> str:
    if status.estimated_spend_usd is None:
        return ""
    budget = f" of ${status.budget_usd:g}" if status.budget_usd else ""
    return f"Spend so far (an estimate): {dollars(status.estimated_spend_usd)}{budget}"


def _deadline(status: Status) -> str:
    if not status.deadline_at or status.has_ended:
        return ""
    return f"Deadline: in {span(max(0.0, status.deadline_at - time.time()))}"


def _building(status: Status) -> str:
    builds = [short_commit(title) for title in status.builds_running]
    more = f"; and {n:,} more" if (n := len(builds) - _MOST_BUILDS) > 0 else ""
    return f"Building: {'; '.join(builds[:_MOST_BUILDS])}{more}" if builds else ""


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
        backend.pace.most_queued and _queue_reasons(status),
        status.estimated_spend_usd and f"about {dollars(status.estimated_spend_usd)}",
        status.time_left_s and f"about {span(status.time_left_s)} left",
        status.stage in ("starting", "ending") and status.stage,
    ]
    return ", ".join(str(part) for part in parts if part)


def _queue_reasons(status: Status) -> str:
    """Why nothing runs, if every job is waiting."""
    reasons = dict.fromkeys(each.reason for each in status.instances if each.is_queued)
    is_idle = all(each.state == "pending" for each in status.instances)
    return f"waiting ({'; '.join(reasons)})" if reasons and is_idle else ""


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
        counts.total and f"{counts.decided:,}/{counted(counts.total, 'comparison')} decided",
        counts.undecided and f"{counts.undecided:,} closed undecided",
        counts.widest_interval is not None and f"widest interval ±{counts.widest_interval:.1%}",
        counts.gate == "fail" and "the gate fails",
    ]
    return [str(part) for part in parts if part]


def describe(status: Status, backend: Backend, *, with_list: bool = True) -> str:
    counts, size = status.trials, backend.describe_size(len(status.instances))
    is_forecast = bool(status.comparisons and status.comparisons.open)
    lines = [
        _title(status),
        f"Trials: {'about ' * is_forecast}{counts.total:,} in all, {counts.done:,} done, "
        f"{counts.failed:,} failed, {counts.running:,} running, {counts.pending:,} pending",
    ]
    if status.trials_awaiting_measurement:
        lines[-1] += f" ({status.trials_awaiting_measurement:,} only await measuring)"
    if status.first_failure:
        lines.append(f"First failure: {status.first_failure}")
    if status.cores_held_by:
        lines.append(_wait_for_cores(status))
    if status.comparisons and (closing := _closing(status.comparisons)):
        lines.append(", ".join(closing))
    if status.builds_left or status.snapshots_unmeasured:
        builds, snapshots = status.builds_left, status.snapshots_unmeasured
        lines.append(f"Backlog: {counted(builds, 'build')}, {counted(snapshots, 'snapshot')}")
    if building := _building(status):
        lines.append(building)
    if status.lost_attempts or status.preemptions:
        attempts = counted(status.lost_attempts, "attempt")
        preempted = f"; {counted(status.preemptions, 'VM')} preempted"
        lines.append(f"Lost: {attempts}{'' if _is_own(backend) else preempted}")
    lines += filter(None, (_spend(status), price_sources(status.prices, emulated=status.emulated)))
    if status.time_left_s:
        lines.append(f"Time left: about {span(status.time_left_s)}")
    if deadline := _deadline(status):
        lines.append(deadline)
    if status.reason and (status.has_ended or size or not status.instances):
        lines.append(f"{'Why' if status.has_ended else 'Fleet'}: {status.reason}")
    lines += (f"Slowed by {note}" for note in status.notes)
    if is_large := len(status.instances) > _MOST_INSTANCES:
        lines.append(_workers(status))
    lines = [wrapped(line, sys.stdout) for line in lines]
    if with_list and status.comparisons and status.comparisons.listed:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        lines += ["", *(line.plain for line in table_of(status.comparisons, width))]
    if size and status.instances and not is_large:
        lines += ["", _workers(status)]
    return "\n".join(lines)


def _workers(status: Status) -> str:
    instances = status.instances
    if len(instances) > _MOST_INSTANCES:
        states = Counter(instance.state for instance in instances)
        listing = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
        return f"{len(instances):,} instances: {listing}"
    where = "host" if any(i.machine_type == SSH for i in instances) else "zone"
    rows = [(i.name, i.zone, i.state, str(i.running), i.reason) for i in instances]
    return table(("instance", where, "state", "busy", "reason"), rows, text_columns=5)
