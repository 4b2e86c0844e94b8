"""The Mann-Whitney U test, Holm's correction and the Vargha-Delaney effect size.

They give scipy's values without loading `scipy.stats`, which takes longer than many a whole run.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, count
from math import comb, erfc, exp, lgamma, sqrt

from dispatcher.statistics.samples import Sample

ALPHA = 0.05

# The test is exact while the product of the two sample sizes is at most this.
EXACT_PAIRS = 30 * 30


def a12(a: Sample, b: Sample) -> float:
    """How often a value of `a` exceeds one of `b`, with a tie as half."""
    return _twice_u(a, b) / (2 * len(a) * len(b))


def p_values(pairs: Sequence[tuple[Sample, Sample]]) -> list[float]:
    """Test each pair of samples, two-sided."""
    return [_p_value(a, b) for a, b in pairs]


def normal_p(deviation: float, variance: float) -> float:
    """Two-sided, for a statistic that moves in whole steps."""
    return min(1.0, erfc((abs(deviation) - 0.5) / sqrt(2 * variance)))


def holm(p: Sequence[float], share: float = 1.0) -> list[float]:
    """Adjust a family of p-values, so that a false finding has at most this share of ALPHA."""
    adjusted = [1.0] * len(p)
    highest = 0.0
    for place, index in enumerate(sorted(range(len(p)), key=p.__getitem__)):
        highest = max(highest, min(1.0, (len(p) - place) * p[index] / share))
        adjusted[index] = highest
    return adjusted


@lru_cache(maxsize=1024)
def smallest_p(n: int, m: int) -> float:
    """The p-value when all `n` values of one side lie beyond all `m` of the other."""
    if n * m <= EXACT_PAIRS:
        return min(1.0, 2 / comb(n + m, n))
    return 2 * exp(lgamma(n + 1) + lgamma(m + 1) - lgamma(n + m + 1))


def trials_needed(family: float) -> int:
    """The fewest trials of each variant with which one of `family` tests can be significant."""
    return next(n for n in count(1) if family * smallest_p(n, n) < ALPHA)


def _p_value(a: Sample, b: Sample) -> float:
    n, m = len(a), len(b)
    if n == m == 1 or a[0] == a[-1] == b[0] == b[-1]:
        return 1.0  # every outcome is as extreme as this one
    if n * m > EXACT_PAIRS:
        tied = sum(size**3 - size for size in Counter([*a, *b]).values())
        variance = n * m / 12 * (n + m + 1 - tied / ((n + m) * (n + m - 1)))
        p_value = normal_p((_twice_u(a, b) - n * m) / 2, variance)
    elif len({*a, *b}) == n + m:
        u = _twice_u(a, b) // 2
        p_value = min(1.0, 2 * _deals_up_to_u(n, m)[min(u, n * m - u)] / comb(n + m, n))
    else:
        return _exact_with_ties(a, b)
    # With heavy ties the normal approximation can claim more than any outcome could show.
    return max(p_value, smallest_p(n, m))


@lru_cache(maxsize=256)
def _deals_up_to_u(n: int, m: int) -> list[int]:
    """Without ties, the deals with each U are the coefficients of a Gaussian binomial."""
    n, m = min(n, m), max(n, m)
    ways = [1] + [0] * (n * m // 2)
    for k in range(1, n + 1):
        for u in range(len(ways) - 1, m + k - 1, -1):
            ways[u] -= ways[u - m - k]
        for u in range(k, len(ways)):
            ways[u] += ways[u - k]
    return list(accumulate(ways))


def _twice_u(a: Sample, b: Sample) -> int:
    return sum([bisect_left(b, value) + bisect_right(b, value) for value in a])


def _exact_with_ties(a: Sample, b: Sample) -> float:
    """Twice the smaller tail, over every way to deal the same values to two such samples.

    scipy's exact method ignores ties, and its permutation method visits the deals one by one.
    """
    if len(a) > len(b):
        a, b = b, a
    ties = tuple(size for _, size in sorted(Counter([*a, *b]).items()))
    deals = _deals_by_twice_u(ties, len(a))
    observed = _twice_u(a, b)
    return min(1.0, 2 * min(sum(deals[: observed + 1]), sum(deals[observed:])) / sum(deals))


@lru_cache(maxsize=256)
def _deals_by_twice_u(ties: tuple[int, ...], n: int) -> list[int]:
    """Count the ways to give `n` values to one side, for each 2U. `ties` are the runs' lengths."""
    import numpy as np

    m = sum(ties) - n
    width = 2 * n * m + 1
    # ways[k, u]: k of the values so far went to this side, and 2U is u. C(60, 30) fits 63 bits.
    ways = np.zeros((n + 1, width), dtype=np.int64)
    ways[0, 0] = 1
    for size, below in zip(ties, accumulate(ties, initial=0), strict=False):
        grown = np.zeros_like(ways)
        for held in range(max(0, below - m), min(n, below) + 1):
            others = below - held
            reach = 2 * held * others + 1
            for taken in range(max(0, size - (m - others)), min(size, n - held) + 1):
                gain = taken * (2 * others + size - taken)
                grown[held + taken, gain : gain + reach] += comb(size, taken) * ways[held, :reach]
        ways = grown
    deals: list[int] = ways[n].tolist()
    return deals
