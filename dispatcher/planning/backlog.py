"""The trials that have not been handed out, in the order in which they should run.

A block is every value of `compare`, shuffled, for one repetition of one group of cells. The first
repetition of every group comes first, and then the longest blocks.
"""

import heapq
import math
import random
from array import array
from collections.abc import Sequence

from dispatcher.planning.estimates import Estimates

# Groups within this ratio of each other count as equally long, and so take turns.
_LENGTH_STEP = 1.25
# A first repetition that has not ended has outlasted those that have.
_UNKNOWN_LENGTH = 1000


class Backlog:
    def __init__(
        self, groups: Sequence[Sequence[int]], cells: int, trials: int, seed: int, known: Estimates
    ) -> None:
        self.count = cells * trials
        self._groups = groups
        self._trials = trials
        self._estimates = known
        self._random = random.Random(seed)
        self._taken = bytearray(self.count)
        self._left = array("I", [trials]) * cells
        self._seen_work_s = 0.0
        self._unseen = self.count
        self._group_of = array("I", bytes(4 * cells))
        for group, members in enumerate(groups):
            for cell in members:
                self._group_of[cell] = group
        self._unbegun = array("I", range(len(groups)))
        self._next_repetition = array("I", [1]) * len(groups)
        self._group_s = array("d", bytes(8 * len(groups)))
        self._group_seen = array("I", bytes(4 * len(groups)))
        self._heap: list[tuple[int, int, int]] = []
        self._block: list[tuple[int, int]] = []

    @property
    def work_s(self) -> float | None:
        guess_s = self._estimates.of_unseen_cell() if self._unseen else 0.0
        return None if guess_s is None else max(0.0, self._seen_work_s) + self._unseen * guess_s

    def strike(self, cell: int, repetition: int) -> bool:
        """Take one trial out, and say whether it was here."""
        index = cell * self._trials + repetition - 1
        if self._taken[index]:
            return False
        self._taken[index] = 1
        self._left[cell] -= 1
        self.count -= 1
        if (seconds := self._estimates.seen(cell)) is None:
            self._unseen -= 1
        else:
            self._seen_work_s -= seconds
        return True

    def pop(self) -> tuple[int, int] | None:
        """The next trial's cell and repetition."""
        while self.count:
            if not self._block:
                self._block = self._next_block()
            trial = self._block.pop()
            if self.strike(*trial):
                return trial
        return None

    def learn(self, cell: int, seconds: float) -> None:
        group = self._group_of[cell]
        rank, before = self._rank(group), self._estimates.seen(cell)
        self._estimates.learn_cell(cell, seconds)
        change_s = (self._estimates.seen(cell) or 0.0) - (before or 0.0)
        self._seen_work_s += self._left[cell] * change_s
        self._group_s[group] += change_s
        if before is None:
            self._unseen -= self._left[cell]
            self._group_seen[group] += 1
        if self._rank(group) != rank:
            self._offer(group)

    def _next_block(self) -> list[tuple[int, int]]:
        group = self._next_group()
        repetition = self._next_repetition[group]
        self._next_repetition[group] += 1
        self._offer(group)
        block = [(cell, repetition) for cell in self._groups[group]]
        self._random.shuffle(block)
        return block

    def _next_group(self) -> int:
        if unbegun := self._unbegun:
            index = self._random.randrange(len(unbegun))
            unbegun[index], unbegun[-1] = unbegun[-1], unbegun[index]
            return unbegun.pop()
        while True:
            # An entry is never updated: it is outdated by a newer one, and skipped here.
            entry = heapq.heappop(self._heap)
            if entry == self._rank(entry[2]):
                return entry[2]

    def _offer(self, group: int) -> None:
        if 1 < self._next_repetition[group] <= self._trials:
            heapq.heappush(self._heap, self._rank(group))

    def _rank(self, group: int) -> tuple[int, int, int]:
        length = _UNKNOWN_LENGTH
        if seen := self._group_seen[group]:
            length = round(math.log(max(self._group_s[group] / seen, 0.01), _LENGTH_STEP))
        return (-length, self._next_repetition[group], group)
