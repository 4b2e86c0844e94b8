"""Under `trials: auto` a block is one task: it has one slot, and counts whole or not at all."""

import functools
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from random import Random

from msgspec.structs import replace

from dispatcher.loop.tasks.builds import Builds
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.loop.tasks.trials import Trials
from dispatcher.planning.block_backlog import BlockBacklog
from dispatcher.store.ledger.records import Began, Built, Decided, Result
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.results import Outcome
from measurer.shared.tasks import BlockTask, attempt_folder


class Blocks:
    """A block's id is `block-` and that of its baseline's trial. Its number is the repetition."""

    def __init__(
        self,
        catalog: Catalog,
        state: LedgerState,
        builds: Builds,
        trials: Trials,
        comparisons: Comparisons,
        seed: int,
    ) -> None:
        self.comparisons = comparisons
        self._catalog = catalog
        self._state = state
        self._builds = builds
        self._trials = trials
        self._seed = seed
        # Every plan asks again about every running block.
        self.locate = functools.lru_cache(maxsize=2**15)(self._locate)
        self._combination_of = array("I", bytes(4 * len(catalog.cells)))
        for index, cells in enumerate(catalog.cells.combinations):
            for cell in cells:
                self._combination_of[cell] = index
        self._open_windows()

    def _open_windows(self) -> None:
        combinations = self.comparisons.combinations
        lanes = [self._catalog.machines_of(each.baseline).main for each in combinations]
        self.backlog = BlockBacklog(lanes, self._seed)
        for index, each in enumerate(combinations):
            self.backlog.allow(index, each.need.surely)

    def id_of(self, index: int, number: int) -> str:
        baseline = self.comparisons.combinations[index].baseline
        return f"block-{self._catalog.trial_id(baseline, number)}"

    def _locate(self, task: str) -> tuple[int, int] | None:
        """The combination and number of a block, or of one of its trials."""
        place = self._catalog.locate(task.removeprefix("block-"))
        return place and (self._combination_of[place[0]], place[1])

    def is_needed(self, task: str) -> bool:
        place = self.locate(task)
        return place is not None and bool(self.comparisons.combinations[place[0]].open)

    def needs(self, task: str) -> Sequence[str]:
        if not self._catalog.builds:
            return ()
        return [build for trial in self._members(task) for build in self._trials.needs(trial)]

    def can_run(self, task: str) -> bool:
        return not all(map(self._broken_build, self._members(task)))

    def describe(self, task: str, number: int) -> BlockTask:
        trials = [
            self._trials.describe(t, number)
            for t in self._members(task)
            if not self._broken_build(t)
        ]
        # The test rests on this: every attempt has an order of its own, which nothing else affects.
        Random(f"{self._seed} {task} {number}").shuffle(trials)
        width = max((trial.width for trial in trials), default=1)
        return BlockTask(id=task, number=number, params={}, width=width, trials=tuple(trials))

    def results(self, task: str, began: Began | None, outcome: Outcome) -> Iterator[Result]:
        """One for each trial. A failure of the block as a whole is that of every one."""
        history, ran = self._state.history(task), began.trials if began else ()
        at = began.at if began else 0.0
        for trial in ran:
            assert began is not None
            end, folder = outcome.trials.get(trial, outcome), attempt_folder(trial, began.attempt)
            result = self._trials.result(trial, replace(began, at=at), end, folder)
            row = replace(
                result.row,
                attempts=history.attempts,
                lost_attempts=history.lost,
                retried_failures=history.failed_trials.count(trial),
            )
            yield replace(result, row=row)
            at += end.slot_s or 0.0
        for trial in self._members(task):
            if trial not in ran and (broken := self._broken_build(trial)):
                yield self._trials.result(trial, None, broken.outcome, broken.folder)

    def read(self, results: Sequence[Result]) -> tuple[list[Decided], list[str]]:
        """Take in one block. Returns what it decides, and the blocks that it makes needless."""
        index, _ = self._place(results[0].row.trial)
        decided, combination = self._read(index, results), self.comparisons.combinations[index]
        out = [] if combination.open else self.backlog.taken_after(index, combination.read)
        return decided, [self.id_of(index, each) for each in out]

    def replay(self, results: Iterable[Result]) -> Iterator[Decided]:
        """Take in the stored results. Yields what they decide that the ledger does not hold."""
        for _, block in itertools.groupby(results, lambda each: self.locate(each.row.trial)):
            yield from self.read(list(block))[0]

    def _read(self, index: int, results: Sequence[Result]) -> list[Decided]:
        combination, number = self.comparisons.combinations[index], results[0].row.repetition
        self.backlog.strike(index, number)
        rows = (result.row for result in results)
        cells = {place[0]: row for row in rows if (place := self._catalog.locate(row.trial))}
        decided = self.comparisons.add(combination, number, cells)
        self.backlog.allow(
            index, combination.read + combination.need.surely if combination.open else 0
        )
        if not combination.open:
            combination.unread.clear()
        return decided

    def _place(self, task: str) -> tuple[int, int]:
        place = self.locate(task)
        assert place is not None, task
        return place

    def _members(self, task: str) -> list[str]:
        index, number = self._place(task)
        cells = self.comparisons.members(self.comparisons.combinations[index], number)
        return [self._catalog.trial_id(cell, number) for cell in cells]

    def _broken_build(self, trial: str) -> Built | None:
        return self._builds.failure(self._trials.needs(trial))
