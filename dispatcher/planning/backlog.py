"""With a fixed `trials`: those that have not been handed out, in the order in which to run them.

The first block of every combination comes first, and then the longest blocks. Combinations that
are known to be equally long take turns. One whose first block is still running keeps its turn: its
trials then share VMs, which fall idle together however long they turn out.

A slow core or VM must not favour a variant. So a block stays on one slot where that does not delay
the end, and variants take turns at each place in a block.
"""

import heapq
import random
from array import array
from collections.abc import Iterable, Sequence

from dispatcher.planning.estimates import Estimates, Subject, length_class

# A combination's priority is twice its class of length, and one more until a trial has ended.
_UNKNOWN_PRIORITY = 1001
_BLOCK_SAMPLE = 500
# A larger block is only shuffled: taking turns would keep each variant near one place in it.
_MOST_BALANCED = 8


class Backlog:
    def __init__(
        self,
        combinations: Sequence[Sequence[int]],
        cells: int,
        trials: int,
        seed: int,
        known: Estimates,
        widths: Sequence[int] | None = None,  # the slots that a trial of each cell takes
        *,
        never_splits: bool = False,  # even if slots would then be idle
    ) -> None:
        self._never_splits = never_splits
        self._widths = widths or array("I", [1]) * cells
        self.count = cells * trials  # those that could start now
        self.slots = sum(self._widths) * trials  # that they would take
        self.held = 0  # further ones, which wait for builds
        self._held_by_cell: dict[int, int] = {}
        self._combinations = combinations
        self._trials = trials
        self._estimates = known
        self._seed = seed
        self._random = random.Random(seed)
        self._taken = bytearray(self.count)
        self._left = array("I", [trials]) * cells
        self._seen_work_s = 0.0
        self._unseen = self.slots
        self._combination_of = array("I", bytes(4 * cells))
        for combination, members in enumerate(combinations):
            for cell in members:
                self._combination_of[cell] = combination
        self._unbegun = array("I", range(len(combinations)))
        self._next_repetition = array("I", [1]) * len(combinations)
        self._combination_s = array("d", bytes(8 * len(combinations)))
        self._combination_seen = array("I", bytes(4 * len(combinations)))
        self._suspected_s: dict[int, float] = {}  # by combination
        self._priority = array("h", [_UNKNOWN_PRIORITY]) * len(combinations)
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
                work_s += self._slots_of(cell) * (seconds - (guess_s if seen_s is None else seen_s))
        return max(0.0, work_s)

    @property
    def begun(self) -> float:
        return 1 - (self.count + self.held) / len(self._taken)

    @property
    def is_measured(self) -> bool:
        """Whether a trial has ended of each cell that is here."""
        return not self._unseen

    @property
    def unranked(self) -> int:
        """The trials whose place in the order depends on a first repetition that has not ended."""
        return self._unseen if self._trials > 1 and len(self._priority) > 1 else 0

    @property
    def longest_s(self) -> float:
        """The longest trial of the block under way and of the longest block, as far as is known."""
        if not self.count:
            return 0.0
        cells = [cell for cell, _ in self._block[-_BLOCK_SAMPLE:]]
        self._drop_outdated()
        if self._heap:
            cells += self._combinations[self._heap[0][2]][:_BLOCK_SAMPLE]
        lengths_s = (self._estimates.of_cell(cell) or 0.0 for cell in cells if self._left[cell])
        return max(lengths_s, default=0.0)

    def strike(self, cell: int, repetition: int) -> bool:
        """Take one trial out, and say whether it was here."""
        index = cell * self._trials + repetition - 1
        if self._taken[index]:
            return False
        self._taken[index] = 1
        if cell in self._held_by_cell:
            self._held_by_cell[cell] -= 1
            self.held -= 1
        else:
            self._add(cell, -1)
        return True

    def hold(self, cells: Iterable[int]) -> None:
        """Set whole combinations aside, before any trial is handed out."""
        held = set()
        for cell in cells:
            left = self._held_by_cell[cell] = self._left[cell]
            self.held += left
            self._add(cell, -left)
            held.add(self._combination_of[cell])
        if held:
            self._unbegun = array("I", (each for each in self._unbegun if each not in held))

    def release(self, cell: int) -> None:
        """With the rest of its combination."""
        if cell in self._held_by_cell:
            self._unbegun.append(combination := self._combination_of[cell])
            for member in self._combinations[combination]:
                left = self._held_by_cell.pop(member)
                self.held -= left
                self._add(member, left)

    def pop(self, most_slots: int) -> list[tuple[int, int]]:
        """The cell and repetition of the next trial, or of each in a block that keeps one slot."""
        while self.count:
            size = 1
            if not self._block:
                self._block = self._next_block()
                size = len(self._block) if self._stays_together(most_slots) else 1
            trials = [self._block.pop() for _ in range(size)]
            if trials := [trial for trial in trials if self.strike(*trial)]:
                return trials
        return []

    def learn(self, cell: int, seconds: float) -> None:
        combination, before = self._combination_of[cell], self._estimates.seen(cell)
        self._estimates.learn_cell(cell, seconds)
        change_s = (self._estimates.seen(cell) or 0.0) - (before or 0.0)
        self._seen_work_s += self._slots_of(cell) * change_s
        self._combination_s[combination] += change_s
        if before is None:
            self._unseen -= self._slots_of(cell)
            self._combination_seen[combination] += 1
            self._suspected_s.pop(combination, None)
        self._measure(combination)

    def watch(self, running: Iterable[tuple[Subject, float]]) -> None:
        """Take in how long each running task has run."""
        self._estimates.watch(running)
        before, self._suspected_s = self._suspected_s, {}
        for cell, seconds in self._estimates.suspected.items():
            if self._left[cell]:
                combination = self._combination_of[cell]
                self._suspected_s[combination] = max(
                    seconds, self._suspected_s.get(combination, 0.0)
                )
        for combination in before | self._suspected_s:
            self._measure(combination)

    def _slots_of(self, cell: int) -> int:
        return self._left[cell] * self._widths[cell]

    def _add(self, cell: int, trials: int) -> None:
        slots = trials * self._widths[cell]
        self._left[cell] += trials
        self.count += trials
        self.slots += slots
        if (seconds := self._estimates.seen(cell)) is None:
            self._unseen += slots
        else:
            self._seen_work_s += slots * seconds

    def _next_block(self) -> list[tuple[int, int]]:
        combination = self._next_combination()
        repetition = self._next_repetition[combination]
        self._next_repetition[combination] += 1
        self._offer(combination)
        block = [(cell, repetition) for cell in self._combinations[combination]]
        if len(block) == 1:
            return block
        if len(block) > _MOST_BALANCED:
            self._random.shuffle(block)
            return block
        cycle, turn = divmod(repetition - 1, len(block))
        random.Random(f"{self._seed} {combination} {cycle}").shuffle(block)
        return block[turn:] + block[:turn]

    def _stays_together(self, most_slots: int) -> bool:
        """Whether the other slots have enough to do for as long as the new block takes."""
        size = len(self._block)
        if not 1 < size <= _MOST_BALANCED:
            return False
        if self._never_splits:
            return True
        if self.count < size * most_slots:
            return False
        if len(self._combinations) == 1:
            return True
        seen_s = [self._estimates.seen(cell) for cell, _ in self._block]
        return None not in seen_s and most_slots * sum(filter(None, seen_s)) <= self._seen_work_s

    def _next_combination(self) -> int:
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

    def _measure(self, combination: int) -> None:
        seen, seconds = self._combination_seen[combination], self._suspected_s.get(combination)
        if seen:
            seconds = max(self._combination_s[combination] / seen, seconds or 0.0)
        priority = _UNKNOWN_PRIORITY if seconds is None else 2 * length_class(seconds) + (not seen)
        if priority != self._priority[combination]:
            self._priority[combination] = priority
            self._offer(combination)

    def _offer(self, combination: int) -> None:
        if 1 < self._next_repetition[combination] <= self._trials:
            heapq.heappush(self._heap, self._rank(combination))

    def _rank(self, combination: int) -> tuple[int, int, int]:
        priority, repetition = self._priority[combination], self._next_repetition[combination]
        return (-priority, -repetition if priority % 2 else repetition, combination)
