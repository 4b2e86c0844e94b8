"""How far layout alone moves a metric, told from noise by the layouts that ran more than once."""

from bisect import insort
from collections.abc import Sequence
from math import fsum, inf, sqrt

_Z = 1.645  # 5% of a normal distribution lies below minus this


class LayoutSpread:
    """Works on the changes from one pair's difference to the next, which drift does not affect.

    Each spread is a standard deviation of the logarithm of one side's value.
    """

    def __init__(self) -> None:
        self._last: float | None = None
        self._between: list[float] = []  # the sizes of the changes to new layouts, sorted
        self._within: list[float] = []  # and of those in the same layouts

    def add(self, differences: Sequence[float]) -> None:
        """Those of the pairs that ran one layout of each side."""
        for index, difference in enumerate(differences):
            if self._last is not None:
                insort(self._within if index else self._between, abs(difference - self._last))
            self._last = difference

    def total(self) -> float:
        return self._spread(self._between)

    def noise(self) -> float:
        return self._spread(self._within)

    def bounds(self) -> tuple[float, float] | None:
        """Of layout alone: the total less the most noise that is likely, and the total."""
        if len(self._between) < 4:
            return None
        total, least = self.total(), 0.0
        if (repeats := len(self._within)) > 1:
            # Wilson and Hilferty's lower quantile of chi-squared, over its degrees of freedom.
            share = (1 - 2 / (9 * repeats) - _Z * sqrt(2 / (9 * repeats))) ** 3
            least = sqrt(max(0.0, total**2 - self.noise() ** 2 / share))
        return round(least, 4), round(total, 4)

    def _spread(self, changes: Sequence[float]) -> float:
        """A change holds four values. A stray run counts as much as the ninth decile, no more."""
        if not changes:
            return inf
        most = self._between[len(self._between) * 9 // 10 - 1] if self._between else inf
        return sqrt(fsum(min(each, most) ** 2 for each in changes) / len(changes) / 4)
