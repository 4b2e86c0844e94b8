"""Time that passes only when it is told to."""

import heapq
import itertools
from collections.abc import Callable


class VirtualClock:
    """Events at the same instant happen in the order in which they were planned."""

    def __init__(self) -> None:
        self.wall_offset_s = 0.0
        self._now = 0.0
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return self._now + self.wall_offset_s

    def at(self, when: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (when, next(self._order), event))

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        self.at(self._now + seconds, event)

    def sleep(self, seconds: float) -> None:
        """The world goes on meanwhile, so an event may itself sleep."""
        if seconds > 0:
            self.run_until(lambda: False, self._now + seconds)

    def run_until(self, condition: Callable[[], object], limit: float) -> bool:
        while not condition():
            if not self._events or self._events[0][0] > limit:
                self._now = max(self._now, limit)
                return False
            when, _, event = heapq.heappop(self._events)
            self._now = max(self._now, when)
            event()
        return True
