"""The paired sequential test of one metric. It stays valid however often it is read."""

from collections.abc import Iterable, Sequence
from math import inf, log, log1p, nan, sqrt

from msgspec import Struct

from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.sequential.decisions import Gate, Rule, Verdict
from dispatcher.statistics.sequential.differences import (
    LEAST_SCALE,
    Differences,
    relative_difference,
)
from dispatcher.statistics.sequential.evidence import (
    ABOVE,
    BELOW,
    Evidence,
    evidence_needed,
    least_pairs,
    most_contrary,
)

# Failures are lopsided while one side has more of them than the other by over one in this many
# pairs. A stray one thus delays a verdict, and a habit prevents it.
PAIRS_PER_FAILURE = 50

# Up to this many pairs, a few outliers can hold an interval far wider than its scale suggests.
_FEW_PAIRS = 64


class Counts(Struct, frozen=True, kw_only=True):
    """Of the rows that were read. `a` is the variant and `b` the baseline."""

    pairs: int = 0
    failed_a: int = 0  # by its own doing
    failed_b: int = 0
    retried_a: int = 0  # it succeeded only after it had failed
    retried_b: int = 0
    lost: int = 0  # pairs that a machine spoiled


class PairedTest:
    """Its differences are above 0 where the variant did worse, whichever way is better."""

    def __init__(self, metric: Metric, rule: Rule, comparisons: int) -> None:
        self.metric = metric
        self.comparisons = comparisons  # may be raised at any time
        self.counts = Counts()
        self.missing_a = self.missing_b = 0  # it succeeded, and only the other side gave a value
        self.differences = Differences()
        self.measured: list[tuple[float, float]] = []
        self._gated = rule.gate
        threshold = rule.threshold_of(metric.name)
        # Even under a threshold of 0, identical values are within it.
        margin = max(log1p(threshold), 4 * LEAST_SCALE)
        half = log1p(threshold / 2)
        self._worse, self._better = Evidence(ABOVE, 0.0), Evidence(BELOW, 0.0)
        self._not_much_worse = Evidence(BELOW, margin)
        self._not_much_better = Evidence(ABOVE, -margin)
        self._regressed, self._improved = Evidence(ABOVE, half), Evidence(BELOW, -half)
        self._evidence = [self._worse, self._better, self._not_much_worse, self._not_much_better]
        if rule.gate:
            self._evidence.append(self._regressed)
            if metric.assumed:
                self._evidence.append(self._improved)

    def add(self, a: float | None, b: float | None, failed_a: bool, failed_b: bool) -> None:
        """A side that failed has no value. A pair with no value at all says nothing."""
        if a is not None and b is not None:
            self.measured.append((a, b))
            lower = self.metric.better == "lower"
            difference = relative_difference(a, b) if lower else relative_difference(b, a)
        elif a is None and b is None:
            return
        elif failed_a or failed_b:
            difference = inf if failed_a else -inf
        else:
            self.missing_a += a is None
            self.missing_b += b is None
            difference = nan
        for evidence in self._evidence:
            evidence.add(difference, self.differences.next_scale)
        self.differences.add(difference)

    @property
    def has_data(self) -> bool:
        return len(self.differences.values) > self.missing_a + self.missing_b

    @property
    def lopsided(self) -> bool:
        return self._pairs_until_even(1) > 0 or self._pairs_until_even(-1) > 0

    @property
    def p_value(self) -> float:
        """Of there being no difference; before the correction for the number of comparisons."""
        return min(1.0, 2 / max(self._worse.peak, self._better.peak))

    @property
    def verdict(self) -> Verdict:
        worse, better = self._shows(self._worse), self._shows(self._better)
        if worse and better:
            return "undecided"  # the effect changed
        close = self._shows(self._not_much_worse) and self._shows(self._not_much_better)
        if close and not self.lopsided:
            return "within threshold"
        return "worse" if worse else "better" if better else "undecided"

    @property
    def gate(self) -> Gate | None:
        if not self._gated:
            return None
        if self._shows(self._regressed):
            return "fail"
        if self._shows(self._worse) and self._shows(self._better):
            return "undecided"
        # If nobody said which way is better, an improvement may well be a regression.
        if self.metric.assumed and not self._shows(self._not_much_better):
            return "undecided"
        passes = self._shows(self._not_much_worse) and self._pairs_until_even(1) <= 0
        return "pass" if passes else "undecided"

    @property
    def is_decided(self) -> bool:
        if self._gated:
            return self.gate != "undecided" or self._shows(self._improved)
        return self.verdict != "undecided"

    def pairs_to_decide(self, margins: Sequence[float]) -> Iterable[float]:
        """A forecast of the further pairs for each margin. A larger margin gives fewer pairs."""
        needed = evidence_needed(self.comparisons)

        def until(evidence: Evidence) -> list[float]:
            return evidence.pairs_to_reach(needed, margins)

        def until_even(pairs: int) -> list[float]:
            """A failure on the other side may even things out sooner."""
            return [pairs / (1 + margin) for margin in margins]

        close: Iterable[float] = until(self._not_much_worse)
        if not self._gated:
            uneven = max(self._pairs_until_even(1), self._pairs_until_even(-1))
            close = map(max, close, until(self._not_much_better), until_even(uneven))
            return map(min, close, until(self._worse), until(self._better))
        close = map(max, close, until_even(self._pairs_until_even(1)))
        if self._shows(self._worse) and self._shows(self._better):
            close = [inf] * len(margins)
        if self.metric.assumed:
            close = map(min, map(max, close, until(self._not_much_better)), until(self._improved))
        return map(min, close, until(self._regressed))

    def rough_width(self) -> float:
        """About the log of the interval's upper end over its lower, without the bisection."""
        n, least = len(self.differences.finite), least_pairs(self.comparisons)
        if n < least:
            return inf
        spreads = sqrt(log(evidence_needed(self.comparisons)) / (n - least * 0.6))
        width = 5.5 * spreads * self.differences.next_scale
        if n > _FEW_PAIRS:
            return width
        ordered, beyond = sorted(self.differences.finite), most_contrary(n, self.comparisons)
        return max(width, ordered[-1 - beyond] - ordered[beyond])

    def _shows(self, evidence: Evidence) -> bool:
        return evidence.peak >= evidence_needed(self.comparisons)

    def _pairs_until_even(self, side: int) -> int:
        """Above 0 while failures, retries or missing values lean against `a` (1) or `b` (-1)."""
        counts = self.counts
        failed = side * (counts.failed_a + counts.retried_a - counts.failed_b - counts.retried_b)
        missing = side * (self.missing_a - self.missing_b)
        return max(failed, missing, failed + missing) * PAIRS_PER_FAILURE - counts.pairs
