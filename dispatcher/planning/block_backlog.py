"""Under `trials: auto`: the blocks that are worth running now, and have not been handed out.

A combination's blocks are read in the order of their numbers, so each has a window: the next few
after the last that was read. The lowest number of all goes first. While slots are scarce, a
combination thus has few blocks out at a time, and few are under way when it closes.
"""

import heapq
from random import Random


class _Window:
    __slots__ = ("ahead", "end", "next", "queued", "turn", "waiting")

    def __init__(self, turn: float) -> None:
        self.turn = turn  # among equal numbers
        self.next = 1  # the lowest number that has not been taken
        self.ahead: set[int] = set()  # higher ones that have, by an earlier dispatcher
        self.end = 0
        self.waiting = 0
        self.queued = False


class BlockBacklog:
    def __init__(self, combinations: int, seed: int) -> None:
        self.count = 0
        self.taken = 0
        random = Random(seed)
        self._windows = [_Window(random.random()) for _ in range(combinations)]
        self._heap: list[tuple[int, float, int]] = []

    def waiting(self, combination: int) -> int:
        return self._windows[combination].waiting

    def taken_after(self, combination: int, number: int) -> list[int]:
        window = self._windows[combination]
        return [*range(number + 1, window.next), *sorted(window.ahead)]

    def allow(self, combination: int, up_to: int) -> None:
        self._windows[combination].end = up_to
        self._recount(combination)

    def strike(self, combination: int, number: int) -> bool:
        """Take one block out, and say whether it had not been taken."""
        window = self._windows[combination]
        if number < window.next or number in window.ahead:
            return False
        self.taken += 1
        window.ahead.add(number)
        while window.next in window.ahead:
            window.ahead.remove(window.next)
            window.next += 1
        self._recount(combination)
        return True

    def pop(self) -> tuple[int, int] | None:
        """The next block's combination and number."""
        while self._heap:
            number, _, combination = heapq.heappop(self._heap)
            window = self._windows[combination]
            window.queued = False
            if window.waiting and number == window.next:
                self.strike(combination, number)
                return combination, number
            self._recount(combination)
        return None

    def _recount(self, combination: int) -> None:
        window = self._windows[combination]
        taken = sum(number <= window.end for number in window.ahead)
        waiting = max(0, window.end + 1 - window.next - taken)
        self.count += waiting - window.waiting
        window.waiting = waiting
        if waiting and not window.queued:
            window.queued = True
            heapq.heappush(self._heap, (window.next, window.turn, combination))
