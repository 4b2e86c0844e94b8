"""The tasks that have yet to start: which is next in each lane, and how much they add up to."""

import heapq
import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.loop.tasks.backlogs import TaskBacklog
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.planning.pools import Lanes
from dispatcher.planning.views import Demand
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.messages import Lane
from measurer.shared.tasks import MAX_DEPTH

_BUILDS_FIRST = -MAX_DEPTH - 2
_DEMAND_SAMPLE = 2000


class Waiting:
    """A task waits in the backlog, or is offered, or is in a job. All of it can be rebuilt.

    No trial starts while a build is outstanding. Otherwise the variant that builds faster would
    run first, and no longer side by side with the others.
    """

    def __init__(
        self, tasks: Tasks, state: LedgerState, lanes: Lanes, backlog: TaskBacklog
    ) -> None:
        self.lanes = lanes
        self._tasks = tasks
        self._state = state
        self.backlog = backlog
        self._waiting: dict[Lane, dict[str, None]] = {lane: {} for lane in lanes}
        self._offered: dict[Lane, list[tuple[int, int, str]]] = {lane: [] for lane in lanes}
        self._job_of: dict[str, str] = {}
        self._sequence = itertools.count()

    def count(self, lane: Lane) -> int:
        return len(self._waiting[lane]) + (self.backlog.count if lane == self.lanes.main else 0)

    def demand(self, lane: Lane) -> Demand:
        waiting, unbuilt = self._waiting[lane], self._tasks.builds.outstanding
        tasks = [task for task in unbuilt if task in waiting] if unbuilt else waiting
        sample = [self._work_s(task) for task in itertools.islice(tasks, _DEMAND_SAMPLE)]
        known = [seconds for seconds in sample if seconds is not None]
        count, longest_s = len(tasks), max(known, default=0.0)
        work_s = sum(known) * count / max(len(known), 1) if len(known) == len(sample) else None
        if lane == self.lanes.main and not unbuilt:
            more = self.backlog.demand()
            work_s = None if work_s is None or more.work_s is None else work_s + more.work_s
            longest_s = max(longest_s, more.longest_s)
            return replace(more, tasks=count + more.tasks, work_s=work_s, longest_s=longest_s)
        return Demand(count, work_s, longest_s, behind_builds=self.count(lane) - count)

    def expected_s(self, task: str) -> float | None:
        whole_s = self.backlog.expected_s(task)
        checkpoint = self._state.history(task).checkpoint
        if whole_s is None or checkpoint is None or task in self._state.running:
            return whole_s
        return max(whole_s - checkpoint.time_s, whole_s / 100)

    def offer(self, task: str) -> None:
        self.remove(task)
        lane = self._lane_of(task)
        self._waiting[lane][task] = None
        heapq.heappush(self._offered[lane], (self._priority(task), next(self._sequence), task))

    def remove(self, task: str) -> bool:
        """Take a task out from wherever it waits, and say whether it did wait."""
        self._job_of.pop(task, None)
        for waiting in self._waiting.values():
            if task in waiting:
                del waiting[task]
                return True
        return self.backlog.strike(task)

    def follow_fallback(self) -> None:
        for task in [task for task in self._waiting[self.lanes.main] if self._falls_back(task)]:
            self.offer(task)

    def take(self, lane: Lane, job: str, most_slots: int = sys.maxsize) -> Sequence[str]:
        """Put what is next in this job. Each task waits until it starts, or is given back."""
        offered, unbuilt = self._offered[lane], self._tasks.builds.outstanding
        while offered and (not unbuilt or offered[0][0] == _BUILDS_FIRST):
            task = heapq.heappop(offered)[2]
            if task in self._waiting[lane] and task not in self._job_of:
                self._job_of[task] = job
                return [task]
        tasks = self.backlog.pop(most_slots) if lane == self.lanes.main and not unbuilt else ()
        for task in tasks:
            self._waiting[lane][task] = None
            self._job_of[task] = job
        return tasks

    def job_of(self, task: str) -> str | None:
        return self._job_of.get(task)

    def _lane_of(self, task: str) -> Lane:
        if self.lanes.fallback and self._state.on_fallback and self._falls_back(task):
            return self.lanes.fallback
        return self.lanes.main

    def _falls_back(self, task: str) -> bool:
        """What a trial waits for goes where the trial went, so that one VM is enough."""
        if task in self._state.on_fallback:
            return True
        match kind_of(task):
            case Kind.BUILD:
                children = (c for c in self._state.children if task in self._tasks.needs(c))
                return any(map(self._falls_back, children))
            case Kind.MEASUREMENT:
                return self._falls_back(self._tasks.measurements.trial_of(task))
            case Kind.CHILD:
                return self._falls_back(self._state.children[task].parent)
            case Kind.TRIAL | Kind.BLOCK:
                return False

    def _priority(self, task: str) -> int:
        # Deeper trials go first, since each has a frozen parent that holds memory.
        return _BUILDS_FIRST if kind_of(task) is Kind.BUILD else -self._tasks.trials.depth(task)

    def _work_s(self, task: str) -> float | None:
        seconds, measurements = self.expected_s(task), self._tasks.measurements
        if seconds is None or kind_of(task) is not Kind.MEASUREMENT:
            return seconds
        # Only a trial's first unmeasured snapshot is on offer, and the others follow it.
        return seconds * measurements.unmeasured(measurements.trial_of(task))
