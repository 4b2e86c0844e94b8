"""The tasks that the file asks for, made only when their turn comes: trials, or blocks."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from dispatcher.config import Experiment
from dispatcher.loop.tasks.blocks import Blocks
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates, Subject
from dispatcher.planning.views import Demand


class TaskBacklog(Protocol):
    @property
    def count(self) -> int:
        """Those that could start now."""

    @property
    def total(self) -> int:
        """With those that were handed out."""

    def demand(self) -> Demand: ...

    def pop(self, most_slots: int) -> Sequence[str]:
        """The next task; or several that are to share one slot, if that will not delay the end."""

    def strike(self, task: str) -> bool:
        """Take a task out, and say whether it was here."""

    # These three know tasks of every kind.

    def expected_s(self, task: str) -> float | None: ...

    def learn(self, task: str, seconds: float) -> None: ...

    def watch(self, running: Iterable[tuple[str, float]]) -> None: ...


def _hint_s(experiment: Experiment) -> float | None:
    return experiment.expected_duration or experiment.max_total_time


class FixedTrials:
    def __init__(self, experiment: Experiment, catalog: Catalog, seed: int) -> None:
        cells, trials = catalog.cells, experiment.most_trials
        self.total = len(cells) * trials
        self._catalog = catalog
        self._estimates = Estimates(len(cells), _hint_s(experiment))
        self._backlog = Backlog(cells.combinations, len(cells), trials, seed, self._estimates)

    @property
    def count(self) -> int:
        return self._backlog.count

    def demand(self) -> Demand:
        backlog = self._backlog
        return Demand(backlog.count, backlog.work_s, backlog.longest_s, backlog.unranked)

    def pop(self, most_slots: int) -> Sequence[str]:
        return [self._catalog.trial_id(*place) for place in self._backlog.pop(most_slots)]

    def strike(self, task: str) -> bool:
        place = self._catalog.locate(task)
        return place is not None and self._backlog.strike(*place)

    def expected_s(self, task: str) -> float | None:
        place = self._catalog.locate(task)
        return (
            self._estimates.of_cell(place[0]) if place else self._estimates.of_kind(kind_of(task))
        )

    def learn(self, task: str, seconds: float) -> None:
        if place := self._catalog.locate(task):
            self._backlog.learn(place[0], seconds)
        else:
            self._estimates.learn_kind(kind_of(task), seconds)

    def watch(self, running: Iterable[tuple[str, float]]) -> None:
        located = ((self._catalog.locate(task), task, seconds) for task, seconds in running)
        self._backlog.watch((at[0] if at else kind_of(task), s) for at, task, s in located)


class OpenBlocks:
    """Its estimates are of a combination's mean trial, since blocks shrink as variants leave."""

    def __init__(self, experiment: Experiment, blocks: Blocks) -> None:
        self._blocks, self._backlog = blocks, blocks.backlog
        self._combinations = blocks.comparisons.combinations
        self._estimates = Estimates(len(self._combinations), _hint_s(experiment))

    @property
    def count(self) -> int:
        return self._backlog.count

    @property
    def total(self) -> int:
        return self._backlog.count + self._backlog.taken

    def demand(self) -> Demand:
        work_s = later_s = longest_s = 0.0
        for index, combination in enumerate(self._combinations):
            if not combination.open:
                continue
            if (block_s := self._block_s(index)) is None:
                return Demand(self.count, None if self.count else 0.0)
            later_s += (combination.need.likely - combination.need.surely) * block_s
            if count := self._backlog.waiting(index):
                work_s, longest_s = work_s + count * block_s, max(longest_s, block_s)
        return Demand(self.count, work_s, longest_s, later_s=later_s)

    def pop(self, most_slots: int) -> Sequence[str]:
        place = self._backlog.pop()
        return [self._blocks.id_of(*place)] if place else []

    def strike(self, task: str) -> bool:
        place = self._blocks.locate(task) if kind_of(task) is Kind.BLOCK else None
        return place is not None and self._backlog.strike(*place) and self._blocks.is_needed(task)

    def expected_s(self, task: str) -> float | None:
        place = self._blocks.locate(task)
        return self._block_s(place[0]) if place else self._estimates.of_kind(kind_of(task))

    def learn(self, task: str, seconds: float) -> None:
        if place := self._blocks.locate(task):
            self._estimates.learn_cell(place[0], seconds)
        else:
            self._estimates.learn_kind(kind_of(task), seconds)

    def watch(self, running: Iterable[tuple[str, float]]) -> None:
        self._estimates.watch(self._per_trial(task, seconds) for task, seconds in running)

    def _per_trial(self, task: str, seconds: float) -> tuple[Subject, float]:
        place = self._blocks.locate(task)
        return (place[0], seconds / self._size(place[0])) if place else (kind_of(task), seconds)

    def _size(self, index: int) -> int:
        return 1 + len(self._combinations[index].open)

    def _block_s(self, index: int) -> float | None:
        trial_s = self._estimates.of_cell(index)
        return trial_s and trial_s * self._size(index)
