"""The tasks that the file asks for, made only when their turn comes: trials, or blocks."""

import math
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import mul
from typing import Protocol

from dispatcher.config import Experiment
from dispatcher.loop.tasks.blocks import Blocks
from dispatcher.loop.tasks.catalog import Catalog, Part
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates, Subject
from dispatcher.planning.views import Demand
from measurer.shared.messages import Lane


class TaskBacklog(Protocol):
    """Its tasks are in the main lanes."""

    @property
    def total(self) -> int:
        """In all lanes, with those that were handed out."""

    def count(self, lane: Lane) -> int:
        """Those that could start now."""

    def is_measured(self, lane: Lane) -> bool:
        """True only if the length of none of them is a guess."""

    def unmeasured_cell(self, task: str) -> int | None:
        """The cell of a trial, if its length is guessed from other cells."""

    def demand(self, lane: Lane) -> Demand: ...

    def pop(self, lane: Lane, most_slots: int) -> Sequence[str]:
        """The next task; or several that are to share one slot, if that will not delay the end."""

    def hold(self, parts: Collection[Part]) -> None:
        """Until each is released."""

    def release(self, part: Part) -> None: ...

    def strike(self, task: str) -> bool:
        """Take a task out, and say whether it was here."""

    # These three know tasks of every kind.

    def expected_s(self, task: str) -> float | None: ...

    def learn(self, task: str, seconds: float) -> None: ...

    def watch(self, running: Sequence[tuple[str, float]]) -> Iterable[float | None]:
        """Take in how long each has run, and give what is then expected of each."""


def _hint_s(experiment: Experiment) -> float | None:
    return experiment.expected_duration or experiment.max_total_time


class _LaneTrials:
    """A lane numbers its own cells, and has its own estimates, as its machines have their speed."""

    def __init__(
        self,
        experiment: Experiment,
        catalog: Catalog,
        cells: Sequence[int],
        combinations: Sequence[Sequence[int]],
        seed: int,
    ) -> None:
        self.cells = cells
        self.estimates = Estimates(len(cells), _hint_s(experiment))
        widths = None if catalog.lanes.has_one_width else [catalog.width_of(c) for c in cells]
        trials = experiment.most_trials
        # Hosts may differ greatly in speed. But trials of a fixed length are often few and very
        # long, and keeping them together would multiply the time of the run.
        together = experiment.spans_own_machines and experiment.max_total_time is None
        self.backlog = Backlog(
            combinations, len(cells), trials, seed, self.estimates, widths, never_splits=together
        )


class FixedTrials:
    def __init__(self, experiment: Experiment, catalog: Catalog, seed: int) -> None:
        cells, (first, *others) = catalog.cells, catalog.lanes.machines
        self.total = len(cells) * experiment.most_trials
        self._catalog = catalog
        self._kinds = Estimates(0, None)
        self._number_in_lane: Sequence[int] = range(len(cells))
        parts: _Parts = {first.main: (range(len(cells)), cells.combinations)}
        if others:
            self._number_in_lane, parts = _split_by_lane(catalog)
        self._lanes = {
            lane: _LaneTrials(experiment, catalog, *part, seed) for lane, part in parts.items()
        }
        self._lane_of = [self._lanes[catalog.machines_of(c).main] for c in range(len(cells))]

    def count(self, lane: Lane) -> int:
        return self._lanes[lane].backlog.count

    def is_measured(self, lane: Lane) -> bool:
        return self._lanes[lane].backlog.is_measured

    def unmeasured_cell(self, task: str) -> int | None:
        if (place := self._catalog.locate(task)) is None:
            return None
        own, cell = self._find(place[0])
        return place[0] if own.estimates.is_borrowed(cell) else None

    def demand(self, lane: Lane) -> Demand:
        own = self._lanes[lane].backlog
        return Demand(own.slots, own.work_s, own.longest_s, own.unranked, own.held, begun=own.begun)

    def pop(self, lane: Lane, most_slots: int) -> Sequence[str]:
        own = self._lanes[lane]
        trials = own.backlog.pop(most_slots)
        return [self._catalog.trial_id(own.cells[cell], number) for cell, number in trials]

    def hold(self, parts: Collection[Part]) -> None:
        held: dict[_LaneTrials, list[int]] = {}
        for part in parts:
            for own, cell in map(self._find, self._catalog.cells_in(part)):
                held.setdefault(own, []).append(cell)
        for own, cells in held.items():
            own.backlog.hold(cells)

    def release(self, part: Part) -> None:
        for own, cell in map(self._find, self._catalog.cells_in(part)):
            own.backlog.release(cell)

    def strike(self, task: str) -> bool:
        if (place := self._catalog.locate(task)) is None:
            return False
        own, cell = self._find(place[0])
        return own.backlog.strike(cell, place[1])

    def expected_s(self, task: str) -> float | None:
        if (place := self._catalog.locate(task)) is None:
            return self._kinds.of_kind(kind_of(task))
        return self._lane_of[place[0]].estimates.of_cell(self._number_in_lane[place[0]])

    def learn(self, task: str, seconds: float) -> None:
        if place := self._catalog.locate(task):
            own, cell = self._find(place[0])
            own.backlog.learn(cell, seconds)
        else:
            self._kinds.learn_kind(kind_of(task), seconds)

    def watch(self, running: Sequence[tuple[str, float]]) -> Iterable[float | None]:
        trials: dict[_LaneTrials, list[tuple[int, float]]] = {o: [] for o in self._lanes.values()}
        others = []
        for task, seconds in running:
            if place := self._catalog.locate(task):
                trials[self._lane_of[place[0]]].append((self._number_in_lane[place[0]], seconds))
            else:
                others.append((kind_of(task), seconds))
        self._kinds.watch(others)
        for own, in_lane in trials.items():
            own.backlog.watch(in_lane)
        return [self.expected_s(task) for task, _ in running]

    def _find(self, cell: int) -> tuple[_LaneTrials, int]:
        return self._lane_of[cell], self._number_in_lane[cell]


# A lane's cells, and its part of each combination by its own numbers.
_Parts = Mapping[Lane, tuple[Sequence[int], Sequence[Sequence[int]]]]


def _split_by_lane(catalog: Catalog) -> tuple[Sequence[int], _Parts]:
    """With each cell's number in its lane."""
    numbers = array("I", bytes(4 * len(catalog.cells)))
    parts: dict[Lane, tuple[list[int], list[list[int]]]] = {
        machines.main: ([], []) for machines in catalog.lanes.machines
    }
    for combination in catalog.cells.combinations:
        members: dict[Lane, list[int]] = {}
        for cell in combination:
            cells, _ = parts[lane := catalog.machines_of(cell).main]
            numbers[cell] = len(cells)
            cells.append(cell)
            members.setdefault(lane, []).append(numbers[cell])
        for lane, part in members.items():
            parts[lane][1].append(part)
    return numbers, parts


class _Shares:
    """Each combination's part in a lane's demand, in columns that are quick to sum."""

    def __init__(self, combinations: int) -> None:
        self.slots = [0] * combinations
        self.held = [0] * combinations
        # These count trials, and so become seconds when multiplied by a trial's length.
        self.work = [0] * combinations
        self.later = [0] * combinations
        self.longest = [0] * combinations


class OpenBlocks:
    """Its estimates are of a combination's mean trial, since blocks shrink as variants leave."""

    def __init__(self, experiment: Experiment, catalog: Catalog, blocks: Blocks) -> None:
        self._catalog, self._blocks, self._backlog = catalog, blocks, blocks.backlog
        self._combinations = blocks.comparisons.combinations
        self._estimates = Estimates(len(self._combinations), _hint_s(experiment))
        self._shares = {m.main: _Shares(len(self._combinations)) for m in catalog.lanes.machines}
        self._sizes = [1] * len(self._combinations)  # of a block, in trials

    @property
    def total(self) -> int:
        return self._backlog.count.total() + self._backlog.taken.total()

    def count(self, lane: Lane) -> int:
        return self._backlog.count[lane]

    def is_measured(self, lane: Lane) -> bool:
        return False

    def unmeasured_cell(self, task: str) -> int | None:
        return None

    def demand(self, lane: Lane) -> Demand:
        self._update_shares()
        shares, trial_s = self._shares[lane], self._estimates.of_all_cells()
        slots, held = sum(shares.slots), sum(shares.held)
        work_s, later_s = sum(map(mul, shares.work, trial_s)), sum(map(mul, shares.later, trial_s))
        longest_s = max(map(mul, shares.longest, trial_s))
        if math.isnan(later_s):
            return Demand(slots, None if slots else 0.0, behind_builds=held)
        taken = self._backlog.taken[lane]
        begun = taken / max(1, taken + self.count(lane))
        return Demand(slots, work_s, longest_s, behind_builds=held, later_s=later_s, begun=begun)

    def pop(self, lane: Lane, most_slots: int) -> Sequence[str]:
        place = self._backlog.pop(lane)
        return [self._blocks.id_of(*place)] if place else []

    def hold(self, parts: Collection[Part]) -> None:
        for part in parts:
            self._backlog.hold(part.combination, held=True)

    def release(self, part: Part) -> None:
        self._backlog.hold(part.combination, held=False)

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

    def watch(self, running: Sequence[tuple[str, float]]) -> Iterable[float | None]:
        self._update_shares()
        estimates, locate, sizes = self._estimates, self._blocks.locate, self._sizes
        trials: list[tuple[Subject, float]] = [
            (place[0], seconds / sizes[place[0]])
            if (place := locate(task))
            else (kind_of(task), seconds)
            for task, seconds in running
        ]
        estimates.watch(trials)
        return [
            estimates.of_kind(subject)
            if isinstance(subject, str)
            else (trial_s := estimates.of_cell(subject)) and trial_s * sizes[subject]
            for subject, _ in trials
        ]

    def _update_shares(self) -> None:
        backlog = self._backlog
        for index in backlog.changed:
            combination, width = self._combinations[index], self._catalog.width_of_block(index)
            shares = self._shares[self._catalog.machines_of(combination.baseline).main]
            size = self._sizes[index] = self._size(index)
            slots = shares.slots[index] = backlog.waiting(index) * width
            shares.held[index] = backlog.held(index)
            shares.work[index] = slots * size
            shares.later[index] = (combination.need.likely - combination.need.surely) * width * size
            shares.longest[index] = size if slots else 0
        backlog.changed.clear()

    def _size(self, index: int) -> int:
        return 1 + len(self._combinations[index].open)

    def _block_s(self, index: int) -> float | None:
        trial_s = self._estimates.of_cell(index)
        return trial_s and trial_s * self._size(index)
