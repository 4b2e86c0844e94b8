"""How far layout alone moves a metric, told from noise by the layouts that ran more than once."""

from bisect import bisect_right, insort
from collections.abc import Sequence
from math import fsum, sqrt

_Z = 1.645  # 5% of a normal distribution lies below minus this
_FEWEST = 4
_CLEAR = 3.0  # in standard errors. A suite has many benchmarks, and its table shows the extremes.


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
        """Of layout alone. The true spread lies between them about nine times in ten."""
        if len(self._between) < _FEWEST:
            return None
        # Successive changes share a pair, so they are worth fewer independent ones.
        total, freedom, least = self._variance(self._between), len(self._between) * 2 / 3, 0.0
        if len(self._within) > 1 and self._layouts_matter():
            noise = self._variance(self._within) / _share(len(self._within), -_Z)
            least = max(0.0, total / _share(freedom, _Z) - noise)
        return round(sqrt(least), 4), round(sqrt(total / _share(freedom, -_Z)), 4)

    def _layouts_matter(self) -> bool:
        """By ranks, since a few repeats can easily miss noise that comes in bursts."""
        n, m = len(self._between), len(self._within)
        larger = sum(n - bisect_right(self._between, each) for each in self._within)
        return larger - n * m / 2 >= _CLEAR * sqrt(n * m * (n + m + 1) / 12)

    def _variance(self, changes: Sequence[float]) -> float:
        """A change holds four values. Stray runs are capped at the 95th percentile."""
        most = self._between[len(self._between) * 19 // 20]
        return fsum(min(each, most) ** 2 for each in changes) / len(changes) / 4


def _share(freedom: float, z: float) -> float:
    """Wilson and Hilferty's quantile of chi-squared, over its degrees of freedom."""
    return (1 - 2 / (9 * freedom) + z * sqrt(2 / (9 * freedom))) ** 3
