"""Evidence that the differences lie beyond a point: a test martingale (arXiv 2009.03167).

If they are symmetric about the point, each factor has mean 1. By Ville's inequality the evidence
then ever reaches K with a chance of at most 1/K, however often it is read.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from math import atanh, inf, log, sqrt
from typing import Literal

from dispatcher.statistics.significance import ALPHA

# Small weights suit faint effects, and large ones clear effects. The evidence is their mean.
WEIGHTS = (0.04, 0.15, 0.35, 0.65, 0.95)
# Each with the most that one pair adds to the log of its product.
_FASTEST = tuple((weight, log(1 + weight)) for weight in reversed(WEIGHTS))

# A run passes its gate only if every comparison does, so passing needs no correction for their
# number (an intersection-union test).
EVIDENCE_TO_PASS = 1 / ALPHA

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


@lru_cache(maxsize=4096)
def most_contrary(pairs: int, comparisons: int) -> int:
    """How many of these pairs may go clearly the other way, with the rest still a verdict."""
    total = len(WEIGHTS) * evidence_needed(comparisons)
    return next(
        k - 1
        for k in count(1)
        if sum((1 + w) ** (pairs - k) * (1 - w) ** k for w in WEIGHTS) < total
    )


def ever_reaches(
    needed: float, side: Side, point: float, stretches: Iterable[Iterable[tuple[float, float]]]
) -> bool:
    """What `Evidence` says of these differences and scales, written out: an interval asks often.

    It is levelled before each stretch.
    """
    w1, w2, w3, w4, w5 = WEIGHTS
    sign, mean = float(side), 1.0
    for scaled in stretches:
        p1 = p2 = p3 = p4 = p5 = mean
        for difference, scale in scaled:
            score = sign * (difference - point) / scale
            score = 1.0 if score > 1.0 else score if score > -1.0 else -1.0
            p1 *= 1.0 + w1 * score
            p2 *= 1.0 + w2 * score
            p3 *= 1.0 + w3 * score
            p4 *= 1.0 + w4 * score
            p5 *= 1.0 + w5 * score
            if (mean := (p1 + p2 + p3 + p4 + p5) / 5.0) >= needed:
                return True
    return False


class Evidence:
    __slots__ = ("_count", "_point", "_products", "_side", "_squares", "_sum", "_won", "peak")

    def __init__(self, side: Side, point: float, *, counts_failures: bool = True) -> None:
        self._side = side
        self._won = 1.0 if counts_failures else 0.0  # the score if the other side failed
        self._point = point
        self._products = [1.0] * len(WEIGHTS)
        self._count = 0
        self._sum = self._squares = 0.0
        self.peak = 1.0

    def add(self, difference: float, scale: float) -> None:
        score = self._side * (difference - self._point) / scale
        # NaN scores -1 on both sides, so a finding holds whatever the missing value was.
        score = self._won if score == inf else min(score, 1.0) if score > -1 else -1.0
        self._products = [
            product * (1 + weight * score)
            for product, weight in zip(self._products, WEIGHTS, strict=True)
        ]
        self.peak = max(self.peak, sum(self._products) / len(WEIGHTS))
        self._count += 1
        self._sum += score
        self._squares += score * score

    def level(self) -> None:
        """Give each weight an equal share again, for clearer differences. The evidence stays."""
        self._products = [sum(self._products) / len(WEIGHTS)] * len(WEIGHTS)
        self._count, self._sum, self._squares = 0, 0.0, 0.0

    def pairs_to_reach(self, needed: float, margins: Sequence[float]) -> list[float]:
        """Forecast the further pairs for each margin. Give the smallest margin last.

        A margin is the number of standard errors by which future scores exceed those so far.
        """
        if self.peak >= needed:
            return [0.0] * len(margins)
        # One made-up score of either sign: a few equal ones do not show that all will be.
        n = self._count + 1
        mean, square = self._sum / n, (self._squares + 1) / n
        size, deviation = sqrt(square), sqrt(square - mean * mean)
        soonest, total = [inf] * len(margins), len(WEIGHTS) * needed
        for product, (weight, most_growth) in zip(reversed(self._products), _FASTEST, strict=True):
            if product < 1e-100:
                continue
            gap = log(total / product)
            if (fewest := gap / most_growth) >= soonest[-1]:
                continue
            # Take each score to be +size or -size. Then k pairs add to the log of the product
            # k * growth + noise * sqrt(k + k * k / n), which is solved for k.
            slope = atanh(weight * size) / size
            gain = gap * (log(1 - weight * weight * square) + 2 * slope * mean)
            for index, margin in enumerate(margins):
                noise = margin * slope * deviation
                root = noise * noise + 2 * gain + 4 * gap * gap / n
                if root >= 0 and (divisor := gain + noise * (noise + sqrt(root))) > 0:
                    pairs = 2 * gap * gap / divisor
                    if pairs < soonest[index] > fewest:
                        soonest[index] = pairs if pairs > fewest else fewest
        return soonest
