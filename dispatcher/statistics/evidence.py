"""Evidence that the differences lie beyond a point: a test martingale (arXiv 2009.03167).

If they are symmetric about the point, each factor has mean 1. By Ville's inequality the evidence
then ever reaches K with a chance of at most 1/K, however often it is read.
"""

from functools import lru_cache
from itertools import count
from math import atanh, inf, log, sqrt
from typing import Literal

from dispatcher.statistics.significance import ALPHA

# Small weights suit faint effects, and large ones clear effects. The evidence is their mean.
WEIGHTS = (0.04, 0.15, 0.35, 0.65, 0.95)

Side = Literal[1, -1]
ABOVE: Side = 1
BELOW: Side = -1


def evidence_needed(comparisons: int) -> float:
    """Each comparison of a run has two sides, and all of them share one error rate."""
    return 2 * comparisons / ALPHA


@lru_cache(maxsize=256)
def least_pairs(comparisons: int) -> int:
    """No verdict comes sooner, in a run of this many comparisons."""
    total = len(WEIGHTS) * evidence_needed(comparisons)
    return next(n for n in count(1) if sum((1 + weight) ** n for weight in WEIGHTS) >= total)


class Evidence:
    __slots__ = ("_count", "_point", "_products", "_side", "_squares", "_sum", "peak")

    def __init__(self, side: Side, point: float) -> None:
        self._side = side
        self._point = point
        self._products = [1.0] * len(WEIGHTS)
        self._count = 0
        self._sum = self._squares = 0.0
        self.peak = 1.0

    def add(self, difference: float, scale: float) -> None:
        score = self._side * (difference - self._point) / scale
        # NaN scores -1 on both sides, so a finding holds whatever the missing value was.
        score = 1.0 if score > 1 else score if score > -1 else -1.0
        self._products = [
            product * (1 + weight * score)
            for product, weight in zip(self._products, WEIGHTS, strict=True)
        ]
        self.peak = max(self.peak, sum(self._products) / len(WEIGHTS))
        self._count += 1
        self._sum += score
        self._squares += score * score

    def pairs_to_reach(self, needed: float, luck: float) -> float:
        """A forecast, if the scores to come are `luck` standard errors above those so far."""
        if self.peak >= needed:
            return 0.0
        # One made-up score of either sign: a few equal ones do not show that all will be.
        n = self._count + 1
        mean, square = self._sum / n, (self._squares + 1) / n
        size, deviation = sqrt(square), sqrt(square - mean * mean)
        soonest = inf
        for product, weight in zip(self._products, WEIGHTS, strict=True):
            if product < 1e-100:
                continue
            # Take each score to be +size or -size. Then k pairs add to the log of the product
            # k * growth + noise * sqrt(k + k * k / n), which is solved for k.
            gap = log(len(WEIGHTS) * needed / product)
            slope = atanh(weight * size) / size
            growth = log(1 - weight * weight * square) / 2 + slope * mean
            noise = luck * slope * deviation
            root = noise * noise + 4 * gap * growth + 4 * gap * gap / n
            if root < 0:
                continue
            divisor = 2 * gap * growth + noise * (noise + sqrt(root))
            if divisor > 0:
                soonest = min(soonest, max(2 * gap * gap / divisor, gap / log(1 + weight)))
        return soonest
