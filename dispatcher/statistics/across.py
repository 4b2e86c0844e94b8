"""Tests across combinations, each of which counts once (Demšar, JMLR 7, 2006).

scipy is imported where it is needed, since `scipy.stats` takes most of a second.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import exp, fsum, inf, log, sqrt
from typing import NamedTuple, TypeVar

from dispatcher.statistics.ratios import LARGEST_LOG, Ratio
from dispatcher.statistics.sequential.differences import LEAST_SCALE
from dispatcher.statistics.significance import ALPHA, normal_p

# Up to this many differences the signed-rank test is exact, as scipy's is without ties.
EXACT_DIFFERENCES = 50

_Ordered = TypeVar("_Ordered", float, tuple[float, float])


class SignedRank(NamedTuple):
    p_value: float
    above: bool  # the differences lean above 0


def combinations_needed(family: float) -> int:
    """The fewest with which one of `family` signed-rank tests can be significant."""
    return next(n for n in count(1) if family * 2 / 2**n < ALPHA)


def mid_ranks(values: Sequence[_Ordered]) -> list[float]:
    """From 1 for the smallest, with ties sharing their places."""
    ordered = sorted(values)
    return [(bisect_left(ordered, each) + bisect_right(ordered, each) + 1) / 2 for each in values]


def signed_rank(differences: Sequence[float]) -> SignedRank:
    """Wilcoxon's test, two-sided. Zeros are left out, and infinite differences rank highest."""
    kept = [difference for difference in differences if abs(difference) > LEAST_SCALE]
    ranks = mid_ranks([abs(difference) for difference in kept])
    signed = [rank if each > 0 else -rank for rank, each in zip(ranks, kept, strict=True)]
    if len(ranks) <= EXACT_DIFFERENCES:
        return SignedRank(_exact(signed), sum(signed) > 0)
    variance = fsum(rank * rank for rank in ranks) / 4
    return SignedRank(normal_p(sum(signed) / 2, variance), sum(signed) > 0)


def geometric_mean(ratios: Sequence[float]) -> Ratio | None:
    """With Student's interval over the logs, so it covers the choice of combinations too."""
    if not ratios or not 0 < min(ratios) <= max(ratios) < inf:
        return None
    logs, n = [log(ratio) for ratio in ratios], len(ratios)
    mean = fsum(logs) / n
    if abs(mean) > LARGEST_LOG:
        return None
    if n < 2:
        return Ratio(exp(mean))
    error = sqrt(fsum((each - mean) ** 2 for each in logs) / (n - 1) / n)
    from scipy.special import stdtrit

    reach = float(stdtrit(n - 1, 1 - ALPHA / 2)) * error
    if abs(mean) + reach > LARGEST_LOG:
        return Ratio(exp(mean))
    return Ratio(exp(mean), (exp(mean - reach), exp(mean + reach)))


def friedman(ranks: Sequence[Sequence[float]]) -> float:
    """The p-value of three or more variants all ranking alike. Give each combination's ranks."""
    if all(min(each) == max(each) for each in ranks):
        return 1.0
    from scipy.stats import friedmanchisquare

    return float(friedmanchisquare(*zip(*ranks, strict=True)).pvalue)


@lru_cache(maxsize=64)
def critical_difference(variants: int, combinations: int) -> float:
    """Nemenyi's: by chance, any two mean ranks differ by more only ALPHA of the time."""
    from scipy.stats import studentized_range

    widest = float(studentized_range.ppf(1 - ALPHA, variants, inf))
    return widest * sqrt(variants * (variants + 1) / (12 * combinations))


def _exact(signed: Sequence[float]) -> float:
    """Twice the smaller tail, over every choice of signs.

    scipy's exact method ignores ties, and its permutation method visits the choices one by one.
    """
    ways = _choices_by_sum(tuple(sorted(round(2 * abs(rank)) for rank in signed)))
    observed = round(2 * sum(rank for rank in signed if rank > 0))
    return min(1.0, 2 * min(sum(ways[: observed + 1]), sum(ways[observed:])) / sum(ways))


@lru_cache(maxsize=64)
def _choices_by_sum(numbers: tuple[int, ...]) -> list[int]:
    ways = [1]
    for number in numbers:
        step = [0] * number
        ways = [a + b for a, b in zip(ways + step, step + ways, strict=True)]
    return ways
