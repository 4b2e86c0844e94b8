"""The comparisons of a run with a fixed number of trials."""

from collections.abc import Iterable, Sequence
from itertools import combinations as every_pair

from dispatcher.analysis.cautions.checker import Checker
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cells import Combination, compares_only_the_first
from dispatcher.analysis.comparisons import Comparison, Outcome
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.samples import Sample
from dispatcher.statistics.significance import ALPHA, a12, holm, p_values, smallest_p, trials_needed

Pair = tuple[Combination, str, str, Checker]


def pairs_in(data: RunData, combinations: Sequence[Combination], metrics: int) -> list[Pair]:
    """The variants that are compared with each other, on each of so many `metrics`."""
    only_first = compares_only_the_first(data, combinations)
    return [
        (each, a, b, Checker(Sides(data, each.cells[a].rows, each.cells[b].rows), metrics))
        for each in combinations
        for a, b in _pairs(list(each.cells), data.baseline, only_first)
    ]


def compare(metric: Metric, pairs: Sequence[Pair]) -> list[Comparison]:
    """All of one metric's tests, over every pair and combination, are one family for Holm."""
    scored = [_scores(each, a, b, metric) for each, a, b, _ in pairs]
    testable = [scores for scores in scored if scores]
    raw = p_values(testable)
    # Holm is monotone, so the best that each test could give bounds what any outcome could give.
    best_case = holm([smallest_p(len(first), len(second)) for first, second in testable])
    results = zip(raw, holm(raw), best_case, strict=True)
    needed = trials_needed(len(pairs))

    comparisons = []
    for (each, a, b, checker), scores in zip(pairs, scored, strict=True):
        p_value = p_adjusted = effect = None
        verdict: Outcome = "too few trials"
        if scores:
            p_value, p_adjusted, lowest_possible = next(results)
            effect = a12(*scores)
            if p_adjusted < ALPHA:
                verdict = "better" if (effect > 0.5) == (metric.better == "higher") else "worse"
            elif lowest_possible < ALPHA:
                verdict = "no difference found"
        test = Comparison(
            metric=metric.name,
            where=dict(each.where),
            a=a,
            b=b,
            verdict=verdict,
            p_value=p_value,
            p_adjusted=p_adjusted,
            a12=effect,
            trials_needed=needed if verdict == "too few trials" else None,
            failed_a=each.cells[a].own_failures,
            failed_b=each.cells[b].own_failures,
        )
        samples = each.sample(a, metric.name), each.sample(b, metric.name)
        ratio = ratio_of_medians([samples]) if all(samples) else None
        comparisons.append(checker.checked(test.with_ratio(ratio), metric, samples))
    return comparisons


def _scores(each: Combination, a: str, b: str, metric: Metric) -> tuple[Sample, Sample] | None:
    """Return None if a side has nothing to rank, or if both have only failures."""
    first, second = each.scores(a, metric), each.scores(b, metric)
    has_value = each.sample(a, metric.name) or each.sample(b, metric.name)
    return (first, second) if first and second and has_value else None


def _pairs(
    variants: Sequence[str], baseline: str | None, only_first: bool
) -> Iterable[tuple[str, str]]:
    if baseline is not None:
        others = [variant for variant in variants if variant != baseline]
        return [(other, baseline) for other in others] if baseline in variants else []
    if only_first:
        return [(variants[0], other) for other in variants[1:]]
    return every_pair(variants, 2)
