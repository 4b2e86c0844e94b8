"""The tasks that have yet to start: which is next, and how much they add up to."""

import heapq
import itertools
from collections.abc import Iterable, Sequence

from dispatcher.loop.catalog import Catalog
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates
from dispatcher.planning.views import Demand
from dispatcher.store.ledger.records import Built
from dispatcher.store.ledger.state import History, LedgerState
from measurer.shared.messages import Lane
from measurer.shared.tasks import MAX_DEPTH, BuildTask, MeasureTask, Task, TrialTask

LANES: tuple[Lane, ...] = ("fallback", "main")

_BUILDS_FIRST = -MAX_DEPTH - 2
_DEMAND_SAMPLE = 2000
_UNTRIED = History()


class Work:
    """A task waits in the backlog, or is offered, or is in a job. All of it can be rebuilt.

    No trial starts while a build is outstanding. Otherwise the variant that builds faster would
    run first, and no longer side by side with the others.
    """

    def __init__(
        self, catalog: Catalog, state: LedgerState, backlog: Backlog, estimates: Estimates
    ) -> None:
        self.measuring: dict[str, str] = {}  # the trial of each measurement that is due
        self.unbuilt: set[str] = set()
        self._catalog = catalog
        self._state = state
        self._backlog = backlog
        self._estimates = estimates
        self._waiting: dict[Lane, dict[str, None]] = {lane: {} for lane in LANES}
        self._offered: dict[Lane, list[tuple[int, int, str]]] = {lane: [] for lane in LANES}
        self._job_of: dict[str, str] = {}
        self._sequence = itertools.count()

    def is_trial(self, task: str) -> bool:
        return task not in self.measuring and task not in self._catalog.builds

    def count(self, lane: Lane) -> int:
        return len(self._waiting[lane]) + (self._backlog.count if lane == "main" else 0)

    def demand(self, lane: Lane) -> Demand:
        waiting = self._waiting[lane]
        tasks = [task for task in self.unbuilt if task in waiting] if self.unbuilt else waiting
        sample = [self._work_s(task) for task in itertools.islice(tasks, _DEMAND_SAMPLE)]
        known = [seconds for seconds in sample if seconds is not None]
        count, longest_s = len(tasks), max(known, default=0.0)
        work_s = sum(known) * count / max(len(known), 1) if len(known) == len(sample) else None
        if lane == "main" and not self.unbuilt:
            longest_s = max(longest_s, self._backlog.longest_s)
            count, more_s = count + self._backlog.count, self._backlog.work_s
            work_s = None if work_s is None or more_s is None else work_s + more_s
            return Demand(count, work_s, longest_s, unranked=self._backlog.unranked)
        return Demand(count, work_s, longest_s, behind_builds=self.count(lane) - count)

    def watch(self, running: Iterable[tuple[str, float]]) -> None:
        """Learn from how long these tasks have run so far."""
        located = ((self._catalog.locate(task), task, seconds) for task, seconds in running)
        self._backlog.watch((at[0] if at else _kind(task), s) for at, task, s in located)

    def expected_s(self, task: str) -> float | None:
        if place := self._catalog.locate(task):
            whole_s = self._estimates.of_cell(place[0])
        else:
            whole_s = self._estimates.of_kind(_kind(task))
        checkpoint = self._state.histories.get(task, _UNTRIED).checkpoint
        if whole_s is None or checkpoint is None or task in self._state.running:
            return whole_s
        return max(whole_s - checkpoint.time_s, whole_s / 100)

    def learn(self, task: str, seconds: float) -> None:
        if place := self._catalog.locate(task):
            self._backlog.learn(place[0], seconds)
        else:
            self._estimates.learn_kind(_kind(task), seconds)

    def lane_of(self, task: str) -> Lane:
        """What a trial waits for goes where the trial went, so that one VM is enough."""
        if task in self._catalog.builds and self._state.on_fallback:
            children = (child for child in self._state.children if task in self._needs(child))
            if any(self.lane_of(child) == "fallback" for child in children):
                return "fallback"
        while task not in self._state.on_fallback:
            if task in self.measuring:
                task = self.measuring[task]
            elif task in self._state.children:
                task = self._state.children[task].parent
            else:
                return "main"
        return "fallback"

    def offer(self, task: str) -> None:
        self.remove(task)
        lane = self.lane_of(task)
        self._waiting[lane][task] = None
        heapq.heappush(self._offered[lane], (self._priority(task), next(self._sequence), task))

    def remove(self, task: str) -> bool:
        """Take a task out from wherever it waits, and say whether it did wait."""
        self._job_of.pop(task, None)
        for waiting in self._waiting.values():
            if task in waiting:
                del waiting[task]
                return True
        place = self._catalog.locate(task)
        return place is not None and self._backlog.strike(*place)

    def follow_fallback(self) -> None:
        for task in [task for task in self._waiting["main"] if self.lane_of(task) != "main"]:
            self.offer(task)

    def take(self, lane: Lane, job: str) -> str | None:
        """Put the next task in this job. It waits until it starts, or is given back."""
        offered = self._offered[lane]
        while offered and (not self.unbuilt or offered[0][0] == _BUILDS_FIRST):
            task = heapq.heappop(offered)[2]
            if task in self._waiting[lane] and task not in self._job_of:
                self._job_of[task] = job
                return task
        if lane != "main" or self.unbuilt or (place := self._backlog.pop()) is None:
            return None
        task = self._catalog.trial_id(*place)
        self._waiting[lane][task] = None
        self._job_of[task] = job
        return task

    def job_of(self, task: str) -> str | None:
        return self._job_of.get(task)

    def identity(self, trial: str) -> tuple[dict[str, str], int]:
        """A trial's axes and repetition."""
        if child := self._state.children.get(trial):
            return child.params, child.repetition
        place = self._catalog.locate(trial)
        assert place is not None, trial
        return self._catalog.cells[place[0]], place[1]

    def builds_of(self, task: str) -> list[Built]:
        """Those that the task needs, as far as they have ended."""
        return [self._state.built[need] for need in self._needs(task) if need in self._state.built]

    def awaits_build(self, task: str) -> bool:
        return bool(self.unbuilt) and not self.unbuilt.isdisjoint(self._needs(task))

    def archives_of(self, task: str) -> tuple[str, ...]:
        return tuple(b.outcome.archive for b in self.builds_of(task) if b.outcome.archive)

    def describe(self, task: str) -> Task:
        history = self._state.histories.get(task, _UNTRIED)
        number, builds = history.attempts + 1, self.archives_of(task)
        if build := self._catalog.builds.get(task):
            return BuildTask(
                id=task, number=number, params=build.params, builds=builds, step=build.step
            )
        trial = self.measuring.get(task, task)
        params, repetition = self.identity(trial)
        seed = self._catalog.seed(repetition)
        if trial == task:
            return TrialTask(
                id=task,
                number=number,
                params=params,
                builds=builds,
                repetition=repetition,
                seed=seed,
                depth=self.depth_of(task),
                restore=history.checkpoint,
            )
        history = self._state.histories[trial]
        earlier = (s.outcome for s in reversed(history.snapshots[: history.measured]))
        return MeasureTask(
            id=task,
            number=number,
            params=params,
            builds=builds,
            trial=trial,
            repetition=repetition,
            seed=seed,
            snapshot=history.snapshots[history.measured].archive,
            state=next((o.archive for o in earlier if o and not o.failure), None),
        )

    def depth_of(self, task: str) -> int:
        return self._state.children[task].depth if task in self._state.children else 0

    def _needs(self, task: str) -> Sequence[str]:
        if not self._catalog.builds:
            return ()
        if build := self._catalog.builds.get(task):
            return build.needs
        return self._catalog.builds_for(self.identity(self.measuring.get(task, task))[0])

    def _priority(self, task: str) -> int:
        # Deeper trials go first, since each has a frozen parent that holds memory.
        return _BUILDS_FIRST if task in self._catalog.builds else -self.depth_of(task)

    def _work_s(self, task: str) -> float | None:
        seconds = self.expected_s(task)
        if seconds is None or task not in self.measuring:
            return seconds
        # Only a trial's first unmeasured snapshot is on offer, and the others follow it.
        history = self._state.histories[self.measuring[task]]
        return seconds * (len(history.snapshots) - history.measured)


def _kind(task: str) -> str:
    return task.partition("-")[0]
