"""The trials that have not been handed out, in the order in which they should run.

A block is every value of `compare`, shuffled, for one repetition of one group of cells. The first
repetition of every group comes first, and then the longest blocks.

Groups that are known to be equally long take turns. One whose first repetition is still running
keeps its turn: its trials then share VMs, which fall idle together however long they turn out.
"""

import heapq
import random
from array import array
from collections.abc import Iterable, Sequence

from dispatcher.planning.estimates import Estimates, Subject, length_class

# A group's standing is twice its class of length, and one more if none of its trials has ended.
_UNKNOWN_STANDING = 1001
_BLOCK_SAMPLE = 500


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
        self._suspected_s: dict[int, float] = {}  # by group
        self._standing = array("h", [_UNKNOWN_STANDING]) * len(groups)
        self._heap: list[tuple[int, int, int]] = []
        self._block: list[tuple[int, int]] = []

    @property
    def work_s(self) -> float | None:
        known = self._estimates
        guess_s = known.of_unseen_cell() if self._unseen else 0.0
        if guess_s is None:
            return None
        work_s = self._seen_work_s + self._unseen * guess_s
        for cell, seconds in known.suspected.items():
            if self._left[cell]:
                seen_s = known.seen(cell)
                work_s += self._left[cell] * (seconds - (guess_s if seen_s is None else seen_s))
        return max(0.0, work_s)

    @property
    def unranked(self) -> int:
        """The trials whose place in the order depends on a first repetition that has not ended."""
        return self._unseen if self._trials > 1 and len(self._standing) > 1 else 0

    @property
    def longest_s(self) -> float:
        """The longest trial of the block under way and of the longest block, as far as is known."""
        if not self.count:
            return 0.0
        cells = [cell for cell, _ in self._block[-_BLOCK_SAMPLE:]]
        self._drop_outdated()
        if self._heap:
            cells += self._groups[self._heap[0][2]][:_BLOCK_SAMPLE]
        lengths_s = (self._estimates.of_cell(cell) or 0.0 for cell in cells if self._left[cell])
        return max(lengths_s, default=0.0)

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
        group, before = self._group_of[cell], self._estimates.seen(cell)
        self._estimates.learn_cell(cell, seconds)
        change_s = (self._estimates.seen(cell) or 0.0) - (before or 0.0)
        self._seen_work_s += self._left[cell] * change_s
        self._group_s[group] += change_s
        if before is None:
            self._unseen -= self._left[cell]
            self._group_seen[group] += 1
            self._suspected_s.pop(group, None)
        self._measure(group)

    def watch(self, running: Iterable[tuple[Subject, float]]) -> None:
        """Take in how long each running task has run."""
        self._estimates.watch(running)
        before, self._suspected_s = self._suspected_s, {}
        for cell, seconds in self._estimates.suspected.items():
            if self._left[cell]:
                group = self._group_of[cell]
                self._suspected_s[group] = max(seconds, self._suspected_s.get(group, 0.0))
        for group in before | self._suspected_s:
            self._measure(group)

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
        self._drop_outdated()
        return heapq.heappop(self._heap)[2]

    def _drop_outdated(self) -> None:
        # An entry is never updated: it is outdated by a newer one.
        while self._heap and self._heap[0] != self._rank(self._heap[0][2]):
            heapq.heappop(self._heap)

    def _measure(self, group: int) -> None:
        seen, seconds = self._group_seen[group], self._suspected_s.get(group)
        if seen:
            seconds = max(self._group_s[group] / seen, seconds or 0.0)
        standing = _UNKNOWN_STANDING if seconds is None else 2 * length_class(seconds) + (not seen)
        if standing != self._standing[group]:
            self._standing[group] = standing
            self._offer(group)

    def _offer(self, group: int) -> None:
        if 1 < self._next_repetition[group] <= self._trials:
            heapq.heappush(self._heap, self._rank(group))

    def _rank(self, group: int) -> tuple[int, int, int]:
        standing, repetition = self._standing[group], self._next_repetition[group]
        return (-standing, -repetition if standing % 2 else repetition, group)
