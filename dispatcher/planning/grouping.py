"""How many of a suite's benchmarks share a process, and how long that takes.

A larger group wastes less on start-ups. A smaller one pairs more closely, and spreads over more
slots. So a group is filled only until the start-up is small beside the measuring.
"""

import math
from collections.abc import Iterable, Sequence

MEASURING_PER_STARTUP = 5
MOST_IN_GROUP = 100  # their names are on a command line
_LEAST_STARTUP_S = 0.02


class GroupSizes:
    """Benchmarks are known by their indexes. Each has a *home*, which is its combination."""

    def __init__(
        self, homes: Sequence[int], startups_s: Sequence[float], hint_s: float | None
    ) -> None:
        self._homes = homes
        self._startups_s = [max(seconds, _LEAST_STARTUP_S) for seconds in startups_s]
        self._untimed_s = [math.inf] * len(startups_s)  # the least that a trial had, as for `setup`
        self._hint_s = hint_s
        self._seconds: dict[int, float] = {}
        self._total_s = 0.0
        self._apart: set[int] = set()
        self.typical = 1.0  # the size of the latest groups

    @property
    def is_known(self) -> bool:
        return bool(self._seconds or self._hint_s)

    def learn(self, group: Sequence[int], slot_s: float, wall_s: float) -> None:
        """Its benchmarks get equal shares. A slow one shrinks its group until it is found."""
        home = self._homes[group[0]]
        self.typical += (len(group) - self.typical) / (20 if self._seconds else 1)
        self._untimed_s[home] = min(self._untimed_s[home], max(0.0, slot_s - wall_s))
        each_s = max(slot_s - self._overhead_s(group[0]), slot_s / 10) / len(group)
        for index in group:
            self._total_s += each_s - self._seconds.get(index, 0.0)
            self._seconds[index] = each_s

    def keep_apart(self, group: Iterable[int]) -> None:
        """After a trial has failed as a whole, so that later failures are only the culprit's."""
        self._apart.update(group)

    def fill(self, first: int, others: Iterable[int]) -> list[int]:
        """Until any has ended, each runs alone: they may take minutes."""
        group, left_s = [first], self._full_s(first) - self._own_s(first)
        if first in self._apart or left_s <= 0 or not self.is_known:
            return group
        for index in others:
            if index not in self._apart and self._own_s(index) < self._full_s(first):
                group.append(index)
                left_s -= self._own_s(index)
                if left_s <= 0 or len(group) == MOST_IN_GROUP:
                    break
        return group

    def trial_s(self, group: Sequence[int]) -> float:
        return self._overhead_s(group[0]) + sum(map(self._own_s, group))

    def share(self, index: int) -> tuple[float, float]:
        """The part of a group that this benchmark takes up, and the seconds of such a group."""
        own_s = self._own_s(index)
        full_s = own_s if index in self._apart else max(own_s, self._full_s(index))
        full_s = min(full_s, own_s * MOST_IN_GROUP)
        return own_s / full_s, full_s + self._overhead_s(index)

    def _own_s(self, index: int) -> float:
        if seconds := self._seconds.get(index):
            return seconds
        return self._total_s / len(self._seconds) if self._seconds else self._hint_s or math.inf

    def _overhead_s(self, index: int) -> float:
        untimed_s = self._untimed_s[home := self._homes[index]]
        return self._startups_s[home] + (untimed_s if untimed_s < math.inf else 0.0)

    def _full_s(self, index: int) -> float:
        return MEASURING_PER_STARTUP * self._overhead_s(index)
