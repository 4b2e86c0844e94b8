"""The Mann-Whitney U test, Holm's correction and the Vargha-Delaney effect size.

numpy and scipy are imported where they are needed: most of a second is too much for a run that
has nothing to test.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, count
from math import comb, exp, lgamma
from typing import Literal

from dispatcher.statistics.samples import Sample

ALPHA = 0.05

# The test is exact while the product of the two sample sizes is at most this.
EXACT_PAIRS = 30 * 30


def a12(a: Sample, b: Sample) -> float:
    """How often a value of `a` exceeds one of `b`, with a tie as half."""
    return _twice_u(a, b) / (2 * len(a) * len(b))


def p_values(pairs: Sequence[tuple[Sample, Sample]]) -> list[float]:
    """Test each pair of samples, two-sided. Pairs of one shape share a call to scipy."""
    results = [1.0] * len(pairs)
    batches: dict[tuple[Literal["exact", "asymptotic"], int, int], list[int]] = defaultdict(list)
    for index, (a, b) in enumerate(pairs):
        if len(a) == len(b) == 1 or a[0] == a[-1] == b[0] == b[-1]:
            continue  # every outcome is as extreme as this one
        if len(a) * len(b) > EXACT_PAIRS:
            batches["asymptotic", len(a), len(b)].append(index)
        elif len({*a, *b}) == len(a) + len(b):
            batches["exact", len(a), len(b)].append(index)
        else:
            results[index] = _exact_with_ties(a, b)
    for (method, n, m), indices in batches.items():
        from scipy.stats import mannwhitneyu

        firsts, seconds = zip(*(pairs[index] for index in indices), strict=True)
        tested = mannwhitneyu(firsts, seconds, method=method, axis=1)
        # With heavy ties the normal approximation can claim more than any outcome could show.
        for index, p_value in zip(indices, tested.pvalue.tolist(), strict=True):
            results[index] = max(p_value, smallest_p(n, m))
    return results


def holm(p: Sequence[float]) -> list[float]:
    """Adjust a family of p-values, so that the chance of any false finding is at most ALPHA."""
    adjusted = [1.0] * len(p)
    highest = 0.0
    for place, index in enumerate(sorted(range(len(p)), key=p.__getitem__)):
        highest = max(highest, min(1.0, (len(p) - place) * p[index]))
        adjusted[index] = highest
    return adjusted


@lru_cache(maxsize=1024)
def smallest_p(n: int, m: int) -> float:
    """The p-value when all `n` values of one side lie beyond all `m` of the other."""
    if n * m <= EXACT_PAIRS:
        return min(1.0, 2 / comb(n + m, n))
    return 2 * exp(lgamma(n + 1) + lgamma(m + 1) - lgamma(n + m + 1))


def trials_needed(family: int) -> int:
    """The fewest trials of each variant with which one of `family` tests can be significant."""
    return next(n for n in count(1) if family * smallest_p(n, n) < ALPHA)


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
