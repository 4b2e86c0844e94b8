"""The comparisons of a run with a fixed number of trials."""

from collections.abc import Iterable, Sequence
from itertools import combinations as every_pair

from dispatcher.analysis.cautions.checker import Cautions
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.comparisons import Comparison, Outcome
from dispatcher.analysis.data import RunData
from dispatcher.statistics.fewest import too_many_pairs
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.samples import Sample, median
from dispatcher.statistics.significance import ALPHA, a12, holm, p_values, smallest_p, trials_needed


def compares_only_the_first(data: RunData, combinations: Sequence[Combination]) -> bool:
    return data.baseline is None and too_many_pairs([len(each.cells) for each in combinations])


def compare(
    data: RunData, metric: Metric, combinations: Sequence[Combination], cautions: Cautions
) -> list[Comparison]:
    """All of one metric's tests, over every pair and combination, are one family for Holm."""
    only_first = compares_only_the_first(data, combinations)
    pairs = [
        (each, a, b, _scores(each, a, b, metric))
        for each in combinations
        for a, b in _pairs(list(each.cells), data.baseline, only_first)
    ]
    testable = [scores for *_, scores in pairs if scores]
    raw = p_values(testable)
    # Holm is monotone, so the best that each test could give bounds what any outcome could give.
    best_case = holm([smallest_p(len(first), len(second)) for first, second in testable])
    results = zip(raw, holm(raw), best_case, strict=True)
    needed = trials_needed(len(pairs))

    comparisons = []
    for each, a, b, scores in pairs:
        p_value = p_adjusted = effect = None
        verdict: Outcome = "too few trials"
        if scores:
            p_value, p_adjusted, lowest_possible = next(results)
            effect = a12(*scores)
            if p_adjusted < ALPHA:
                verdict = "better" if (effect > 0.5) == (metric.better == "higher") else "worse"
            elif lowest_possible < ALPHA:
                verdict = "no difference found"
        first, second = each.sample(a, metric.name), each.sample(b, metric.name)
        ratio = ratio_of_medians([(first, second)]) if first and second else None
        sides = cautions.conditions(each.cells[a]), cautions.conditions(each.cells[b])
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
                failed_a=each.cells[a].own_failures,
                failed_b=each.cells[b].own_failures,
                cautions=(
                    *cautions.on(metric, sides, (first, second)),
                    *cautions.on_finding(p_adjusted),
                ),
            )
        )
    return comparisons


def _scores(each: Combination, a: str, b: str, metric: Metric) -> tuple[Sample, Sample] | None:
    """None if a side has nothing to rank, or both have only failures."""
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
