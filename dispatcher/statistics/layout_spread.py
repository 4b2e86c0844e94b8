"""How far layout alone moves a metric, told from noise by the layouts that ran more than once."""

from bisect import insort
from collections.abc import Sequence
from math import fsum, sqrt

_Z = 1.645  # 5% of a normal distribution lies below minus this
_FEWEST = 4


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

    def bounds(self) -> tuple[float, float] | None:
        """Of layout alone: a low total less a high noise, and the total as measured."""
        if len(self._between) < _FEWEST:
            return None
        total, least = self._variance(self._between), 0.0
        if len(self._within) > 1:
            noise = self._variance(self._within) / _share(len(self._within), -_Z)
            least = max(0.0, total / _share(len(self._between), _Z) - noise)
        return round(sqrt(least), 4), round(sqrt(total), 4)

    def _variance(self, changes: Sequence[float]) -> float:
        """A change holds four values. A stray run counts as much as the ninth decile, no more."""
        most = self._between[len(self._between) * 9 // 10]
        return fsum(min(each, most) ** 2 for each in changes) / len(changes) / 4


def _share(freedom: int, z: float) -> float:
    """Wilson and Hilferty's quantile of chi-squared, over its degrees of freedom."""
    return (1 - 2 / (9 * freedom) + z * sqrt(2 / (9 * freedom))) ** 3
