"""What the tests of a run find: within combinations, across them, and in ranks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as copy_with
from functools import partial
from math import exp, inf, isnan

from msgspec.structs import replace

from dispatcher.analysis.cautions.checker import cautions_across
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.evidence import may_be_chance, may_depend_on_speed
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination, Where, gather, grouped
from dispatcher.analysis.changes import mean_of_intervals
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import RunData
from dispatcher.analysis.fixed import compare, pairs_in
from dispatcher.analysis.overall import Contest, Overall, judge
from dispatcher.analysis.ranks import Friedman, Rank, Score, friedman_of, rank, scores_in
from dispatcher.analysis.sequential import Reading, comparisons_of
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import LARGEST_LOG, Ratio, ratio_of_medians
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.differences import relative_difference
from dispatcher.statistics.sequential.evidence import least_pairs
from dispatcher.statistics.sequential.summaries import Summary


@dataclass
class Findings:
    comparisons: list[Comparison] = field(default_factory=list)
    overall: list[Overall] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)  # for each metric, the best first
    friedman: list[Friedman] = field(default_factory=list)


def of_fixed_trials(
    data: RunData,
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    untested: Collection[str] = (),
) -> Findings:
    found, pairs = Findings(), pairs_in(data, combinations, len(metrics))
    by_place = {each.where: each for each in combinations}
    for metric in metrics:
        if metric.name in untested:
            continue
        comparisons = compare(metric, pairs)
        places = {each.where: scores_in(metric, each) for each in combinations}
        contests = [
            _fixed_contest(data, metric, tests, by_place, places) for tests in _by_pair(comparisons)
        ]
        found.comparisons += comparisons
        for each in judge(contests, partial(_ratio_of_medians, by_place), is_auto=False):
            kinds: list[CautionKind] = [
                kind for kind in each.cautions if kind != CautionKind.MANY_METRICS
            ]
            kinds += [CautionKind.MANY_METRICS] * may_be_chance(data, each.p_adjusted, len(metrics))
            found.overall.append(replace(each, cautions=tuple(kinds)))
        withheld = {test.place for test in comparisons if test.why_withheld}
        fair = [scores for where, scores in places.items() if where not in withheld]
        found.ranks += rank(metric, fair)
        if test := friedman_of(metric, fair):
            found.friedman.append(test)
    return found


def of_auto_trials(
    data: RunData, metrics: Sequence[Metric], readings: Sequence[Reading]
) -> Findings:
    found = Findings()
    order = {metric.name: place for place, metric in enumerate(metrics)}
    tests = list(comparisons_of(data, readings, metrics))
    found.comparisons = sorted(tests, key=lambda test: order[test.metric])
    summaries = {
        (summary.metric.name, each.where, each.variant): summary
        for each in readings
        for summary in each.summaries
    }
    first = first_blocks(data)
    assert first is not None
    # Later blocks lack the variants that were decided.
    _, opening = gather(copy_with(data, rows=[row for row in data.rows if row.repetition <= first]))
    whole = [each for each in opening if all(len(c.rows) == first for c in each.cells.values())]
    withheld = {(test.metric, test.place) for test in tests if test.why_withheld}
    for metric in metrics:
        fair = [each for each in whole if (metric.name, each.where) not in withheld]
        found.ranks += rank(metric, [scores_in(metric, each) for each in fair])
    contests = [_auto_contest(tests, summaries, first) for tests in _by_pair(found.comparisons)]
    found.overall += judge(contests, mean_of_intervals, is_auto=True)
    return found


def first_blocks(data: RunData) -> int | None:
    """Under `trials: auto`, how many blocks run with every variant, whatever they show."""
    return min(data.rule.max_pairs, least_pairs(1)) if data.rule else None


def _by_pair(comparisons: Iterable[Comparison]) -> Iterable[list[Comparison]]:
    return grouped(comparisons, lambda test: (test.metric, test.a, test.b)).values()


def _fixed_contest(
    data: RunData,
    metric: Metric,
    tests: Sequence[Comparison],
    combinations: Mapping[Where, Combination],
    places: Mapping[Where, Mapping[str, Score]],
) -> Contest:
    tested = [test for test in tests if test.p_value is not None]
    differences, ratios, sides = [], [], []
    for test in tested:
        cells, scores = combinations[test.place].cells, places[test.place]
        a, b = cells[test.a].rows, cells[test.b].rows
        # Quick trials end first, so the side that is behind would be judged by its quickest.
        if test.why_withheld or (data.state != "finished" and len(a) != len(b)):
            continue
        differences.append(_difference(metric, scores[test.a], scores[test.b]))
        sides.append(Sides(data, a, b))
        if test.n_a and test.n_b:
            ratios.append(test.ratio or 0.0)
    return Contest(
        comparisons=tested or tests,
        differences=differences,
        ratios=ratios,
        cautions=cautions_across(sides, depends_on_speed=may_depend_on_speed(data, metric)),
    )


def _difference(metric: Metric, a: Score, b: Score) -> float:
    if inf in (a.value, b.value):
        return 0.0 if a == b else inf if a > b else -inf
    if metric.better == "lower":
        return relative_difference(a.value, b.value)
    return relative_difference(-b.value, -a.value)


def _ratio_of_medians(
    combinations: Mapping[Where, Combination], tests: Sequence[Comparison]
) -> Ratio | None:
    samples = []
    for test in tests:
        if test.n_a and test.n_b:
            each = combinations[test.place]
            samples.append((each.sample(test.a, test.metric), each.sample(test.b, test.metric)))
    return ratio_of_medians(samples)


def _auto_contest(
    tests: Sequence[Comparison], summaries: Mapping[tuple[str, Where, str], Summary], first: int
) -> Contest:
    """Only the `first` pairs count, which run whatever they show, and only once all have ended.

    Later pairs exist or not according to the earlier ones. A gate stops soonest where a variant
    did well by chance, so over many combinations a variant would beat itself.
    """
    differences, ratios = [], []
    for test in (each for each in tests if not each.why_withheld):
        summary = summaries.get((test.metric, test.place, test.a))
        if summary is None or (typical := _typical(summary.differences[:first])) is None:
            continue
        differences.append(typical)
        if abs(typical) < LARGEST_LOG:
            sign = 1 if summary.metric.better == "lower" else -1
            ratios.append(exp(sign * typical) if summary.ratio else 0.0)
    # A verdict that every combination shares rests on more pairs, and knows the threshold.
    verdicts = {test.verdict for test in tests}
    is_shared = len(verdicts) == 1 and "undecided" not in verdicts
    return Contest(
        comparisons=tests,
        differences=differences,
        ratios=ratios,
        may_be_tested=not is_shared and all((test.pairs or 0) >= first for test in tests),
    )


def _typical(differences: Sequence[float]) -> float | None:
    known = sorted(difference for difference in differences if not isnan(difference))
    if not known:
        return None
    return 0.0 if isnan(middle := median(known)) else middle  # each side failed in half
