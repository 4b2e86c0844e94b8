"""What is known of one comparison on one metric, for the tests of cautions."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import log, log1p
from typing import NamedTuple

from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cells import place_of
from dispatcher.analysis.changes import often_failed
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import COST, RunData
from dispatcher.statistics.metrics import BUILT_IN, Metric
from dispatcher.statistics.samples import Sample
from dispatcher.statistics.sequential.differences import relative_difference
from dispatcher.statistics.sequential.summaries import Effect
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED, Row

_TIMED = {
    *("s", "ms", "us", "ns", "sec", "secs", "seconds", "millis", "micros", "nanos", "time"),
    *("runtime", "duration", "elapsed", "latency", "throughput", "speed", "qps", "rps", "fps"),
}
_EXACT = {
    *("size", "bytes", "kb", "kib", "mb", "mib", "gb", "gib", "ratio", "count", "percent"),
    *("share", "coverage", "accuracy", "score", "loss", "error", "objective"),
}


class Evidence(NamedTuple):
    comparison: Comparison  # as the statistical test left it
    metric: Metric
    sides: Sides
    samples: tuple[Sample, Sample]
    effect: Effect | None  # only under `trials: auto`

    @property
    def data(self) -> RunData:
        return self.sides.data

    def favours(self) -> tuple[bool, bool]:
        """For `a` and for `b`: whether the verdict would be wrong if that side really did worse."""
        test = self.comparison
        if self.rests_on_failures():
            return False, False
        is_tie = test.verdict in ("within threshold", "no difference found")
        return (
            is_tie or test.verdict == "better" or test.gate == "pass",
            is_tie or test.verdict == "worse" or test.gate == "fail",
        )

    def rests_on_failures(self) -> bool:
        """The side that lost failed often, or its values alone would not have lost."""
        test = self.comparison
        if test.verdict == "worse" or test.gate == "fail":
            failed, values, sign = test.failed_a, test.n_a, 1
        elif test.verdict == "better":
            failed, values, sign = test.failed_b, test.n_b, -1
        else:
            return False
        return failed > 0 and (often_failed(failed, values) or sign * (self.harm() or 0) <= 0)

    def harm(self) -> float | None:
        """About the log of the ratio, above 0 where `a` did worse. None if a side has no value."""
        test = self.comparison
        if test.median_a is None or test.median_b is None:
            return None
        size = log(test.ratio) if test.ratio else relative_difference(test.median_a, test.median_b)
        return size if self.metric.better == "lower" else -size

    def yields_to(self, factor: float) -> bool:
        """Whether a bias of this factor, for either side, could have made the verdict."""
        test, harm = self.comparison, self.harm()
        if harm is None or not any(self.favours()):
            return False
        margin = log1p(self.data.threshold_of(self.metric.name))
        if test.gate == "pass" and test.verdict != "better":
            return log(factor) > margin - harm
        if test.verdict == "within threshold":
            return log(factor) > margin - abs(harm)
        return test.verdict != "no difference found" and log(factor) >= abs(harm)

    def depends_on_speed(self) -> bool:
        is_exact = self._is_constant() and not is_timed(self.metric.name)
        return self.data.fixed_time or (
            may_depend_on_speed(self.data, self.metric) and not is_exact
        )

    def is_a_timing(self) -> bool:
        name = self.metric.name
        return is_timed(name) or (name == COST and self.data.compares_cost)

    def lacks_values(self) -> bool:
        done = sum(row.state == "done" for row in (*self.sides.a, *self.sides.b))
        return done > sum(map(len, self.samples))

    def repeats_one_measurement(self) -> bool:
        """Each side has one value throughout, whose name or fraction suggests a measurement."""
        name, (a, b) = self.metric.name, self.samples
        if not self._is_constant() or name in BUILT_IN or a[0] == b[0]:
            return False
        has_fraction = not (float(a[0]).is_integer() and float(b[0]).is_integer())
        return is_timed(name) or (has_fraction and _EXACT.isdisjoint(_words(name)))

    def may_be_a_namesake(self) -> bool:
        """Benchmarks of one name are told apart by their order, which a further one can shift."""
        if not self.data.harness:
            return False
        a, b = (
            _namesakes(self.data, rows, self.metric.name) for rows in (self.sides.a, self.sides.b)
        )
        return bool(a and b) and a != b

    def _is_constant(self) -> bool:
        return all(len(sample) > 1 and sample[0] == sample[-1] for sample in self.samples)


def may_depend_on_speed(data: RunData, metric: Metric) -> bool:
    """Under `max_total_time` every metric does, since a slower trial gets less done."""
    name = metric.name
    is_a_size = not is_timed(name) and _words(name)[-1] in ("size", "bytes")
    return data.fixed_time or not (is_a_size or name == "instructions")


def _namesakes(data: RunData, rows: Sequence[Row], metric: str) -> int | None:
    """How many benchmarks have this one's name. All but the first have ` #2` and so on added."""
    if (row := next((row for row in rows if row.state == "done"), None)) is None:
        return None
    benchmark, unit = benchmark_and_unit(metric)
    name, number = re.sub(r" #\d+$", "", benchmark), 1
    endings = unit, "ns/op", BENCHMARK_ERROR, BENCHMARK_SKIPPED
    listed = data.benchmarks.get(place_of(data, row.params), ())  # a suite's row has only some
    while f"{name} #{number + 1}" in listed or any(
        f"{name} #{number + 1} {ending}" in row.metrics for ending in endings
    ):
        number += 1
    return number


def is_timed(name: str) -> bool:
    return not _TIMED.isdisjoint(_words(name))


@lru_cache(maxsize=1024)
def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]
