"""Under `trials: auto`: the blocks that are worth running now, and have not been handed out.

A combination's blocks are read in the order of their numbers, so each has a window: the next few
after the last that was read. The lowest number of all goes first. While slots are scarce, a
combination thus has few blocks out at a time, and few are under way when it closes.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from measurer.shared.messages import Lane


class _Window:
    __slots__ = ("ahead", "end", "held", "lane", "next", "queued", "turn", "waiting")

    def __init__(self, turn: float, lane: Lane) -> None:
        self.lane = lane
        self.held = False  # until its builds have ended
        self.turn = turn  # among equal numbers
        self.next = 1  # the lowest number that has not been taken
        self.ahead: set[int] = set()  # higher ones that have, by an earlier dispatcher
        self.end = 0
        self.waiting = 0
        self.queued = False

    @property
    def untaken(self) -> int:
        return max(0, self.end + 1 - self.next - sum(number <= self.end for number in self.ahead))


class BlockBacklog:
    def __init__(self, lanes: Sequence[Lane], seed: int) -> None:
        """`lanes` has the lane of each combination."""
        self.count: Counter[Lane] = Counter()
        self.taken: Counter[Lane] = Counter()
        self.changed: set[int] = set()  # combinations, until whoever sums them up clears it
        random = Random(seed)
        self._windows = [_Window(random.random(), lane) for lane in lanes]
        self._heaps: dict[Lane, list[tuple[int, float, int]]] = defaultdict(list)

    def waiting(self, combination: int) -> int:
        return self._windows[combination].waiting

    def held(self, combination: int) -> int:
        """Those that wait for builds."""
        window = self._windows[combination]
        return window.untaken if window.held else 0

    def hold(self, combination: int, *, held: bool) -> None:
        self._windows[combination].held = held
        self._recount(combination)

    def taken_after(self, combination: int, number: int) -> list[int]:
        window = self._windows[combination]
        return [*range(number + 1, window.next), *sorted(window.ahead)]

    def is_next(self, combination: int, number: int, beyond: int) -> bool:
        """Whether it is the first that was not taken, and at most so far beyond an open window."""
        window = self._windows[combination]
        return number == window.next and window.end > 0 and number <= window.end + beyond

    def allow(self, combination: int, up_to: int) -> None:
        self._windows[combination].end = up_to
        self._recount(combination)

    def strike(self, combination: int, number: int) -> bool:
        """Take one block out, and say whether it had not been taken."""
        window = self._windows[combination]
        if number < window.next or number in window.ahead:
            return False
        self.taken[window.lane] += 1
        window.ahead.add(number)
        while window.next in window.ahead:
            window.ahead.remove(window.next)
            window.next += 1
        self._recount(combination)
        return True

    def pop(self, lane: Lane) -> tuple[int, int] | None:
        """The next block's combination and number."""
        while self._heaps[lane]:
            number, _, combination = heapq.heappop(self._heaps[lane])
            window = self._windows[combination]
            window.queued = False
            if window.waiting and number == window.next:
                self.strike(combination, number)
                return combination, number
            self._recount(combination)
        return None

    def _recount(self, combination: int) -> None:
        window = self._windows[combination]
        self.changed.add(combination)
        waiting = 0 if window.held else window.untaken
        self.count[window.lane] += waiting - window.waiting
        window.waiting = waiting
        if waiting and not window.queued:
            window.queued = True
            heapq.heappush(self._heaps[window.lane], (window.next, window.turn, combination))
