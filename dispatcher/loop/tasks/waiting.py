"""The tasks that have yet to start: which is next in each lane, and how much they add up to."""

import heapq
import itertools
import sys
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dispatcher.loop.tasks.backlogs import TaskBacklog
from dispatcher.loop.tasks.catalog import Part
from dispatcher.loop.tasks.held import HeldCombinations
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.routing import Routing
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.planning.pools import is_fallback
from dispatcher.planning.views import Demand
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.messages import Lane
from measurer.shared.tasks import MAX_DEPTH

_BUILDS_FIRST = -MAX_DEPTH - 2
_DEMAND_SAMPLE = 2000


class Waiting:
    """A task waits in the backlog, or for builds, or is offered, or is in a job.

    All of it can be rebuilt.
    """

    def __init__(self, tasks: Tasks, state: LedgerState, backlog: TaskBacklog) -> None:
        self.lanes = lanes = tasks.catalog.lanes
        self.routing = Routing(tasks, state)
        self.backlog = backlog
        self._tasks = tasks
        self._state = state
        self._held = HeldCombinations(tasks.catalog, frozenset())
        self._behind_builds: dict[Lane, dict[str, None]] = {lane: {} for lane in lanes}
        self._waiting: dict[Lane, dict[str, None]] = {lane: {} for lane in lanes}
        self._offered: dict[Lane, list[tuple[int, int, str]]] = {lane: [] for lane in lanes}
        self._job_of: dict[str, str] = {}
        self._sequence = itertools.count()
        self.outlasted_s: dict[str, float] = {}  # by tasks that a job's time limit cut short

    def is_measured(self, lane: Lane) -> bool:
        """True only if the length of no trial that waits here is a guess."""
        return not is_fallback(lane) and self.backlog.is_measured(lane)

    def share(self, lane: Lane, slots: int) -> int:
        """The most for one job: ever fewer, so that the last tasks spread over every slot."""
        unpacked = min(len(self._offered[lane]), len(self._waiting[lane]))
        unpacked += 0 if is_fallback(lane) else self.backlog.count(lane)
        # A job of guessed lengths may turn out far longer than the others.
        return 1 + unpacked // ((2 if self.is_measured(lane) else 4) * slots)

    def demand(self, lane: Lane) -> Demand:
        waiting = self._waiting[lane]
        sample = [
            (self._work_s(task), self.routing.width_of(task))
            for task in itertools.islice(waiting, _DEMAND_SAMPLE)
        ]
        known = [(seconds, width) for seconds, width in sample if seconds is not None]
        count, sampled = len(waiting), max(len(sample), 1)
        more = Demand() if is_fallback(lane) else self.backlog.demand(lane)
        work_s = None
        if more.work_s is not None and len(known) == len(sample):
            work_s = sum(s * width for s, width in known) * count / sampled + more.work_s
        return replace(
            more,
            tasks=sum(width for _, width in sample) * count // sampled + more.tasks,
            work_s=work_s,
            longest_s=max([more.longest_s, *(seconds for seconds, _ in known)]),
            widest=max((width for _, width in sample), default=1),
            behind_builds=len(self._behind_builds[lane]) + more.behind_builds,
        )

    def expected_s(self, task: str) -> float | None:
        whole_s = self.backlog.expected_s(task)
        checkpoint = self._state.history(task).checkpoint
        if whole_s is None or checkpoint is None or task in self._state.running:
            return whole_s
        return max(whole_s - checkpoint.time_s, whole_s / 100)

    def needed_s(self, task: str) -> float:
        """The time that a worker should have left for it. It doubles when it was too little."""
        return max(self.expected_s(task) or 0.0, 2 * self.outlasted_s.get(task, 0.0))

    def hold_for_builds(self) -> None:
        """Once, when the outstanding builds are known, and before anything is offered."""
        self._held = HeldCombinations(self._tasks.catalog, self._tasks.builds.outstanding)
        self.backlog.hold(self._held.parts)

    def note_built(self, build: str) -> None:
        self._release(self._held.note_ended(build))

    def note_stranded(self, lanes: frozenset[Lane]) -> None:
        """Their builds move to another lane that needs them, or else hold up no other lane."""
        if lanes == self.routing.stranded:
            return
        self.routing.stranded = lanes
        builds = sorted(self._tasks.builds.outstanding)
        self.reroute(builds)
        stuck = (build for build in builds if self.routing.lane_of(build) in lanes)
        self._release([part for build in stuck for part in self._held.note_stranded(build)])

    def _release(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self.backlog.release(part)
        for behind in self._behind_builds.values():
            for task in [task for task in behind if not self._is_behind_builds(task)]:
                self.offer(task)

    def offer(self, task: str) -> None:
        self.remove(task)
        lane = self.routing.lane_of(task)
        if self._is_behind_builds(task):
            self._behind_builds[lane][task] = None
            return
        self._waiting[lane][task] = None
        heapq.heappush(self._offered[lane], (self._priority(task), next(self._sequence), task))

    def remove(self, task: str) -> bool:
        """Take a task out from wherever it waits, and say whether it did wait."""
        self._job_of.pop(task, None)
        for waiting in itertools.chain(self._waiting.values(), self._behind_builds.values()):
            if task in waiting:
                del waiting[task]
                return True
        return self.backlog.strike(task)

    def reroute(self, tasks: Iterable[str] | None = None) -> None:
        """Move those of these, or of all, that now belong in another lane."""
        for lane, waiting in self._waiting.items():
            here = list(waiting) if tasks is None else [task for task in tasks if task in waiting]
            for task in here:
                if self.routing.lane_of(task) != lane:
                    self.offer(task)

    def take(self, lane: Lane, job: str, most_slots: int = sys.maxsize) -> Sequence[str]:
        """Put what is next in this job. Each task waits until it starts, or is given back."""
        offered = self._offered[lane]
        while offered:
            task = heapq.heappop(offered)[2]
            if task in self._waiting[lane] and task not in self._job_of and self._are_built([task]):
                self._job_of[task] = job
                return [task]
        tasks = () if is_fallback(lane) else self.backlog.pop(lane, most_slots)
        tasks = self._are_built(tasks)
        for task in tasks:
            self._waiting[lane][task] = None
            self._job_of[task] = job
        return tasks

    def job_of(self, task: str) -> str | None:
        return self._job_of.get(task)

    def _are_built(self, tasks: Sequence[str]) -> Sequence[str]:
        """The others go back to wait: a damaged build is being made again."""
        if not self._tasks.builds.outstanding:
            return tasks
        unbuilt = [task for task in tasks if self._tasks.awaits_build(task)]
        for task in unbuilt:
            self.offer(task)
        return [task for task in tasks if task not in unbuilt] if unbuilt else tasks

    def _is_behind_builds(self, task: str) -> bool:
        if not self._tasks.builds.outstanding:
            return False
        place = self._tasks.catalog.locate(task.removeprefix("block-"))
        return bool(place and self._held.holds(place[0])) or self._tasks.awaits_build(task)

    def _priority(self, task: str) -> int:
        # Deeper trials go first, since each has a frozen parent that holds memory.
        return _BUILDS_FIRST if kind_of(task) is Kind.BUILD else -self._tasks.trials.depth(task)

    def _work_s(self, task: str) -> float | None:
        seconds, measurements = self.expected_s(task), self._tasks.measurements
        if seconds is None or kind_of(task) is not Kind.MEASUREMENT:
            return seconds
        # Only a trial's first unmeasured snapshot is on offer, and the others follow it.
        return seconds * measurements.unmeasured(measurements.trial_of(task))
