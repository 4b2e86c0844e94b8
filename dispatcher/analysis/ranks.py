"""Ranks the variants in each combination, and over all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf, isinf
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from dispatcher.analysis.cells import Combination
from dispatcher.statistics.across import (
    combinations_needed,
    critical_difference,
    friedman,
    mid_ranks,
)
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import median


class Score(NamedTuple):
    """How a variant did in one combination. The smaller is the better."""

    value: float  # infinite if the median trial failed
    failing: float = 0.0  # in that case, the share of the trials that failed


class Rank(Struct, frozen=True, kw_only=True):
    metric: str
    variant: str
    mean_rank: float  # 1 is best
    combinations: int  # how many it is the mean of


class Friedman(Struct, frozen=True, kw_only=True):
    metric: str
    p_value: float  # of all variants ranking alike
    critical_difference: float  # of mean ranks
    combinations: int


def scores_in(metric: Metric, combination: Combination) -> dict[str, Score]:
    """Score each variant by its median, with failures last, if any trial gave the metric."""
    if not any(combination.sample(variant, metric.name) for variant in combination.cells):
        return {}
    sign = 1 if metric.better == "lower" else -1
    found = {}
    for variant, cell in combination.cells.items():
        if scores := combination.scores(variant, metric):
            score = sign * median(scores)
            if metric.name in cell.found and score < inf:  # many a median is just "not found"
                score = fmean(combination.sample(variant, metric.name))
            found[variant] = Score(score, cell.own_failures / len(scores) if score == inf else 0)
    return found


def rank(metric: Metric, places: Sequence[Mapping[str, Score]]) -> list[Rank]:
    complete = _complete(places)
    totals: dict[str, float] = defaultdict(float)
    sums: dict[str, float] = defaultdict(float)  # orders variants with the same mean rank
    for place in complete:
        for variant, value in _ranks(place).items():
            totals[variant] += value
            sums[variant] += 0 if isinf(place[variant].value) else place[variant].value
    return [
        Rank(
            metric=metric.name,
            variant=variant,
            mean_rank=total / len(complete),
            combinations=len(complete),
        )
        for variant, total in sorted(totals.items(), key=lambda item: (item[1], sums[item[0]]))
    ]


def friedman_of(metric: Metric, places: Sequence[Mapping[str, Score]]) -> Friedman | None:
    """The test needs three variants, and enough combinations for its approximation."""
    complete = _complete(places)
    if len(complete) < combinations_needed(1) or len(complete[0]) < 3:
        return None
    table = [[value for _, value in sorted(_ranks(place).items())] for place in complete]
    return Friedman(
        metric=metric.name,
        p_value=friedman(table),
        critical_difference=critical_difference(len(table[0]), len(table)),
        combinations=len(table),
    )


def _complete(places: Sequence[Mapping[str, Score]]) -> list[Mapping[str, Score]]:
    """A combination that lacks a variant is left out, since it would flatter the others."""
    entrants = {variant for place in places for variant in place}
    return [place for place in places if len(place) == len(entrants) > 1]


def _ranks(place: Mapping[str, Score]) -> dict[str, float]:
    return dict(zip(place, mid_ranks(list(place.values())), strict=True))
