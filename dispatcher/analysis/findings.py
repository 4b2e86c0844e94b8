"""What the tests of a run find: within combinations, across them, and in ranks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as copy_with
from functools import partial
from math import exp, inf, isnan

from dispatcher.analysis.cautions.checker import cautions_across
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.evidence import may_depend_on_speed
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination, Where, gather, grouped
from dispatcher.analysis.changes import largest_changes, mean_of_intervals
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import RunData
from dispatcher.analysis.fixed import FixedTests
from dispatcher.analysis.overall import Contest, Overall, judge
from dispatcher.analysis.ranks import Friedman, Rank, Score, friedman_of, rank, scores_in
from dispatcher.analysis.repeats import Repeats, repeats_of
from dispatcher.analysis.sequential import Reading, comparisons_of
from dispatcher.analysis.suites import whole_repetitions
from dispatcher.statistics.across import signed_rank
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import LARGEST_LOG, Ratio, ratio_of_medians
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.differences import relative_difference
from dispatcher.statistics.sequential.evidence import least_pairs
from dispatcher.statistics.sequential.summaries import Summary
from dispatcher.statistics.significance import ALPHA

_Scorer = Callable[[Combination], Mapping[str, Score]]
_Sources = Mapping[int, Combination]  # the trials behind each comparison, by its `id`


@dataclass
class Findings:
    comparisons: list[Comparison] = field(default_factory=list)
    overall: list[Overall] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)  # for each metric, the best first
    friedman: list[Friedman] = field(default_factory=list)
    left_out: dict[str, float] = field(default_factory=dict)  # metrics, with their largest change


def of_fixed_trials(
    data: RunData,
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    most_metrics: int | None = None,
) -> Findings:
    """`most_metrics` keeps only so many: those with a difference, and then the largest changes."""
    found, tests = Findings(), FixedTests(data, metrics, combinations)
    if most_metrics is not None and len(metrics) > most_metrics and tests.design.contests:
        baseline = tests.pairs[metrics[0].name][0].a if data.baseline is None else data.baseline
        sizes = largest_changes(metrics, combinations, baseline)
        order = sorted(metrics, key=lambda m: (not _may_differ(m, tests), -sizes[m.name]))
        found.left_out = {metric.name: sizes[metric.name] for metric in order[most_metrics:]}
    contests: list[Contest] = []
    sources: dict[int, Combination] = {}
    for metric in (each for each in metrics if each.name not in found.left_out):
        comparisons, pairs = list(tests.comparisons(metric)), tests.pairs[metric.name]
        found.comparisons += comparisons
        for test, pair in zip(comparisons, pairs, strict=True):
            sources[id(test)] = pair.combination
        score, repeats = _scorer(metric), repeats_of(data, [metric.name], combinations)
        contests += (
            _fixed_contest(data, metric, t, sources, score, repeats) for t in _by_pair(comparisons)
        )
        # Ranks are of all trials, so they leave out a combination in which only some are compared.
        unfair = {where for _, where in _unranked(comparisons)}
        unfair.update(pair.combination.where for pair in pairs if pair.is_partial)
        fair = repeats.once((c.where, score(c)) for c in combinations if c.where not in unfair)
        found.ranks += rank(metric, fair)
        if friedman := friedman_of(metric, fair):
            found.friedman.append(friedman)
    left_out = tests.design.contests - len(contests)
    mean_ratio = partial(_ratio_of_medians, sources)
    found.overall += judge(contests, mean_ratio, False, tests.shares.across, left_out)
    return found


def _scorer(metric: Metric) -> _Scorer:
    """`scores_in`, worked out once for each combination, however many pairs it has."""
    known: dict[int, Mapping[str, Score]] = {}

    def score(combination: Combination) -> Mapping[str, Score]:
        if id(combination) not in known:
            known[id(combination)] = scores_in(metric, combination)
        return known[id(combination)]

    return score


def _may_differ(metric: Metric, tests: FixedTests) -> bool:
    """Whether a test within or across the combinations finds a difference, cautions aside."""
    if metric.name in tests.differing:
        return True
    score, level = _scorer(metric), ALPHA * tests.shares.across / tests.design.contests
    for (a, b), pairs in grouped(tests.pairs[metric.name], lambda pair: (pair.a, pair.b)).items():
        scores = (score(pair.combination) for pair in pairs)
        differences = [_difference(metric, s[a], s[b]) for s in scores if a in s and b in s]
        if signed_rank(differences).p_value < level:
            return True
    return False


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
    data = copy_with(data, rows=[row for row in data.rows if row.repetition <= first])
    _, opening = whole_repetitions(data, gather(data)[1])
    whole = [each for each in opening if all(len(c.rows) == first for c in each.cells.values())]
    withheld = _unranked(tests)
    repeats = {metric.name: repeats_of(data, [metric.name], opening) for metric in metrics}
    for metric in metrics:
        fair = [each for each in whole if (metric.name, each.where) not in withheld]
        found.ranks += rank(
            metric, repeats[metric.name].once((c.where, scores_in(metric, c)) for c in fair)
        )
    contests = [
        _auto_contest(
            metrics[order[tests[0].metric]], tests, summaries, first, repeats[tests[0].metric]
        )
        for tests in _by_pair(found.comparisons)
    ]
    found.overall += judge(contests, mean_of_intervals, is_auto=True)
    return found


def first_blocks(data: RunData) -> int | None:
    """Under `trials: auto`, how many blocks run with every variant, whatever they show."""
    return min(data.rule.max_pairs, least_pairs(1)) if data.rule else None


def _unranked(tests: Sequence[Comparison]) -> set[tuple[str, Where]]:
    """Where variants disagree, the other combinations would rank one first that only guesses."""
    unranked = {test.metric for test in tests if test.why_withheld is CautionKind.DISAGREEMENT}
    return {(t.metric, t.place) for t in tests if t.why_withheld or t.metric in unranked}


def _by_pair(comparisons: Iterable[Comparison]) -> Iterable[list[Comparison]]:
    return grouped(comparisons, lambda test: (test.metric, test.a, test.b)).values()


def _fixed_contest(
    data: RunData,
    metric: Metric,
    tests: Sequence[Comparison],
    sources: _Sources,
    score: _Scorer,
    repeats: Repeats,
) -> Contest:
    tested = [test for test in tests if test.p_value is not None]
    differences, ratios, sides = {}, {}, []
    for test in tested:
        cells, scores = sources[id(test)].cells, score(sources[id(test)])
        a, b = cells[test.a].rows, cells[test.b].rows
        # Quick trials end first, so the side that is behind would be judged by its quickest.
        if test.why_withheld or (data.state != "finished" and len(a) != len(b)):
            continue
        differences[test.place] = _difference(metric, scores[test.a], scores[test.b])
        sides.append(Sides(data, a, b))
        if test.n_a and test.n_b:
            ratios[test.place] = test.ratio or 0.0
    contest = Contest(
        metric=metric,
        comparisons=[test for test in tests if test.p_value is not None or test.why_withheld]
        or tests,
        differences=differences,
        ratios=ratios,
        cautions=cautions_across(sides, depends_on_speed=may_depend_on_speed(data, metric)),
    )
    return contest.without(repeats.among(differences))


def _difference(metric: Metric, a: Score, b: Score) -> float:
    if inf in (a.value, b.value):
        return 0.0 if a == b else inf if a > b else -inf
    if metric.better == "lower":
        return relative_difference(a.value, b.value)
    return relative_difference(-b.value, -a.value)


def _ratio_of_medians(sources: _Sources, tests: Sequence[Comparison]) -> Ratio | None:
    if any(test.found for test in tests):  # their ratios are of restricted means
        return mean_of_intervals(tests)
    samples = []
    for test in tests:
        if test.n_a and test.n_b:
            each = sources[id(test)]
            samples.append((each.sample(test.a, test.metric), each.sample(test.b, test.metric)))
    return ratio_of_medians(samples)


def _auto_contest(
    metric: Metric,
    tests: Sequence[Comparison],
    summaries: Mapping[tuple[str, Where, str], Summary],
    first: int,
    repeats: Repeats,
) -> Contest:
    """Only the `first` pairs count, which run whatever they show, and only once all have ended.

    Later pairs exist or not according to the earlier ones. A gate stops soonest where a variant
    did well by chance, so over many combinations a variant would beat itself.
    """
    differences, ratios = {}, {}
    for test in (each for each in tests if not each.why_withheld):
        summary = summaries.get((test.metric, test.place, test.a))
        if summary is None or (typical := _typical(summary.differences[:first])) is None:
            continue
        differences[test.place] = typical
        if abs(typical) < LARGEST_LOG:
            sign = 1 if summary.metric.better == "lower" else -1
            ratios[test.place] = exp(sign * typical) if summary.ratio else 0.0
    # A verdict that every combination shares rests on more pairs, and knows the threshold.
    verdicts = {test.verdict for test in tests}
    is_shared = len(verdicts) == 1 and "undecided" not in verdicts
    contest = Contest(
        metric=metric,
        comparisons=tests,
        differences=differences,
        ratios=ratios,
        may_be_tested=not is_shared and all((test.pairs or 0) >= first for test in tests),
    )
    return contest.without(repeats.among(differences))


def _typical(differences: Sequence[float]) -> float | None:
    known = sorted(difference for difference in differences if not isnan(difference))
    if not known:
        return None
    return 0.0 if isnan(middle := median(known)) else middle  # each side failed in half
