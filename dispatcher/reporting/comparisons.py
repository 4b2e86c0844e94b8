"""Compares and ranks the variants on one metric."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations as every_pair
from math import comb
from typing import Literal

from msgspec import Struct

from dispatcher.reporting.cells import Combination
from dispatcher.reporting.metrics import Metric
from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.samples import median
from dispatcher.statistics.significance import ALPHA, a12, holm, p_values, smallest_p, trials_needed

Outcome = Literal["better", "worse", "no difference found", "too few trials"]

# Past this many pairs for one metric, each variant is compared with the first one only.
MOST_PAIRS = 10_000


class Comparison(Struct, frozen=True, kw_only=True, gc=False):
    """`a` against `b` in one combination. Where a side has no value, the statistics are None."""

    metric: str
    where: dict[str, str]
    a: str
    b: str
    verdict: Outcome  # what `a` is
    p_value: float | None
    p_adjusted: float | None
    a12: float | None
    n_a: int
    n_b: int
    median_a: float | None
    median_b: float | None
    ratio: float | None  # median_a / median_b
    ratio_ci: tuple[float, float] | None
    trials_needed: int | None  # of each variant, where there were too few


class Rank(Struct, frozen=True, kw_only=True):
    metric: str
    variant: str
    mean_rank: float  # 1 is best
    combinations: int  # how many it is the mean of


def too_many_pairs(combinations: Sequence[Combination]) -> bool:
    sizes = [len(combination.cells) for combination in combinations]
    return max(sizes, default=0) > 10 and sum(comb(size, 2) for size in sizes) > MOST_PAIRS


def compare(metric: Metric, combinations: Sequence[Combination]) -> list[Comparison]:
    """All of one metric's tests, over every pair and combination, are one family for Holm."""
    only_first = too_many_pairs(combinations)
    pairs = [
        (each, a, b, each.sample(a, metric.name), each.sample(b, metric.name))
        for each in combinations
        for a, b in _pairs(list(each.cells), only_first)
    ]
    testable = [(first, second) for *_, first, second in pairs if first and second]
    raw = p_values(testable)
    # Holm is monotone, so the best that each test could give bounds what any outcome could give.
    best_case = holm([smallest_p(len(first), len(second)) for first, second in testable])
    results = zip(raw, holm(raw), best_case, strict=True)
    needed = trials_needed(len(pairs))

    comparisons = []
    for each, a, b, first, second in pairs:
        p_value = p_adjusted = effect = ratio = None
        verdict: Outcome = "too few trials"
        if first and second:
            p_value, p_adjusted, lowest_possible = next(results)
            effect = a12(first, second)
            ratio = ratio_of_medians([(first, second)])
            if p_adjusted < ALPHA:
                verdict = "better" if (effect > 0.5) == (metric.better == "higher") else "worse"
            elif lowest_possible < ALPHA:
                verdict = "no difference found"
        comparisons.append(
            Comparison(
                metric=metric.name,
                where=dict(each.where),
                a=a,
                b=b,
                verdict=verdict,
                p_value=p_value,
                p_adjusted=p_adjusted,
                a12=effect,
                n_a=len(first),
                n_b=len(second),
                median_a=median(first) if first else None,
                median_b=median(second) if second else None,
                ratio=ratio.value if ratio else None,
                ratio_ci=ratio.interval if ratio else None,
                trials_needed=needed if verdict == "too few trials" else None,
            )
        )
    return comparisons


def rank(metric: Metric, combinations: Sequence[Combination]) -> list[Rank]:
    """Rank by median in each combination, with ties sharing their places, and take the mean.

    A combination that lacks a variant is left out, since it would flatter the others.
    """
    sign = 1 if metric.better == "lower" else -1
    scores = [
        {
            variant: sign * median(sample)
            for variant in each.cells
            if (sample := each.sample(variant, metric.name))
        }
        for each in combinations
    ]
    entrants = {variant for score in scores for variant in score}
    complete = [score for score in scores if len(score) == len(entrants) > 1]
    totals: dict[str, float] = defaultdict(float)
    sums: dict[str, float] = defaultdict(float)  # orders variants with the same mean rank
    for score in complete:
        ordered = sorted(score.values())
        for variant, value in score.items():
            sums[variant] += value
            totals[variant] += (bisect_left(ordered, value) + bisect_right(ordered, value) + 1) / 2
    return [
        Rank(
            metric=metric.name,
            variant=variant,
            mean_rank=total / len(complete),
            combinations=len(complete),
        )
        for variant, total in sorted(totals.items(), key=lambda item: (item[1], sums[item[0]]))
    ]


def _pairs(variants: Sequence[str], only_first: bool) -> Iterable[tuple[str, str]]:
    if only_first:
        return [(variants[0], other) for other in variants[1:]]
    return every_pair(variants, 2)
