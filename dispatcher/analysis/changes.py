"""How far a variant is from the baseline, as a number that no failure flatters."""

from collections.abc import Iterable, Sequence
from math import exp, fsum, log

from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio, ratio_of_medians
from dispatcher.statistics.samples import median

# A side that failed more often than once in so many trials gets no number.
ONE_FAILURE_IN = 10

_FAILED = 3.0  # above any `distance`


def distance(a: float, b: float) -> float:
    """A number from 0 to 2 that orders changes as their ratios do, and allows values below 0."""
    return abs(a - b) / max(abs(a), abs(b)) if a != b else 0.0


def largest_changes(
    metrics: Iterable[Metric], combinations: Sequence[Combination], baseline: str
) -> dict[str, float]:
    """The greatest `distance` between medians, with no test."""
    largest = {metric.name: 0.0 for metric in metrics}
    for each in (each for each in combinations if baseline in each.cells):
        for name in largest.keys() & each.cells[baseline].samples.keys():
            b = median(each.sample(baseline, name))
            others = (each.sample(variant, name) for variant in each.cells if variant != baseline)
            largest[name] = max([largest[name], *(distance(median(a), b) for a in others if a)])
    return largest


def often_failed(failed: int, values: int) -> bool:
    return failed * ONE_FAILURE_IN > failed + values


def has_many_failures(test: Comparison) -> bool:
    return often_failed(test.failed_a, test.n_a) or often_failed(test.failed_b, test.n_b)


def both_only_failed(test: Comparison) -> bool:
    return bool(test.failed_a and test.failed_b) and not (test.n_a or test.n_b)


def is_lost(test: Comparison) -> bool:
    """Whether the variant's trials succeed, but lack a value that the baseline gives."""
    is_missing = CautionKind.MISSING_VALUES in test.cautions
    return is_missing and test.median_a is None and test.median_b is not None


def size_of(test: Comparison) -> float:
    """What "largest change first" sorts by. A failure of one side is the largest."""
    if has_many_failures(test):
        return 0.0 if both_only_failed(test) else _FAILED
    if is_lost(test):
        return _FAILED
    if test.ratio:
        return distance(test.ratio, 1)
    if test.median_a is None or test.median_b is None:
        return 0.0
    return distance(test.median_a, test.median_b)


def spans_no_change(ratio: Ratio) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= 1 <= ratio.interval[1]


def with_failures_last(test: Comparison, metric: Metric, combination: Combination) -> Comparison:
    """Each of a few failures takes the worst value seen. A paired ratio counts them already."""
    if test.pairs is not None or not (test.failed_a or test.failed_b) or has_many_failures(test):
        return test
    if test.found:  # so does a restricted mean
        return test
    samples = [combination.sample(variant, metric.name) for variant in (test.a, test.b)]
    # The counts differ if the test left out the trials from before both variants ran.
    if not all(samples) or list(map(len, samples)) != [test.n_a, test.n_b]:
        return test
    worst = (max if metric.better == "lower" else min)([*samples[0], *samples[1]])
    a = sorted([*samples[0], *[worst] * test.failed_a])
    b = sorted([*samples[1], *[worst] * test.failed_b])
    test = replace(test, median_a=median(a), median_b=median(b))
    return test.with_ratio(ratio_of_medians([(a, b)]))


def mean_of_intervals(tests: Sequence[Comparison]) -> Ratio | None:
    """The geometric mean of the ratios. Its interval joins the means of their ends.

    That holds even if the ratios share their noise, as the metrics of one trial do.
    """

    def mean(values: Sequence[float]) -> float:
        if min(values) <= 0 or max(values) >= UNBOUNDED:
            return 0.0 if min(values) <= 0 else UNBOUNDED
        return values[0] if len(values) == 1 else exp(fsum(map(log, values)) / len(values))

    ratios = [test.ratio for test in tests if test.ratio]
    if not ratios or len(ratios) < len(tests):
        return None
    intervals = [test.ratio_ci for test in tests if test.ratio_ci]
    if len(intervals) < len(tests):
        return Ratio(mean(ratios))
    lows, highs = zip(*intervals, strict=True)
    bounds = mean(lows), mean(highs)
    return Ratio(mean(ratios), None if bounds == (0, UNBOUNDED) else bounds)
