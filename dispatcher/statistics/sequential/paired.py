"""The paired sequential test of one metric. It stays valid however often it is read."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from math import inf, isfinite, log, log1p, nan, sqrt

from msgspec import Struct

from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.sequential.decisions import Gate, Rule, Verdict
from dispatcher.statistics.sequential.differences import LEAST_SCALE, Differences
from dispatcher.statistics.sequential.evidence import (
    ABOVE,
    BELOW,
    EVIDENCE_TO_PASS,
    Evidence,
    ever_reaches,
    evidence_needed,
    least_pairs,
    most_contrary,
)
from dispatcher.statistics.sequential.intervals import centre, interval, is_centred_above
from dispatcher.statistics.sequential.layouts import Layout, LayoutValues, Value, value_of
from dispatcher.statistics.sequential.order import CLEAR, Order, carry_over
from dispatcher.statistics.sequential.totals import Excess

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
    """Its differences are above 0 where the variant did worse, whichever way is better.

    The evidence comes from values: one for each pair or, where layouts vary, for several pairs.
    Failures, far pairs, totals and carry-over go by single pairs, so that no value hides them.
    """

    def __init__(
        self, metric: Metric, rule: Rule, comparisons: int, *, counts_rare_runs: bool = True
    ) -> None:
        self.metric = metric
        self.comparisons = comparisons  # may be raised at any time
        self.counts = Counts()
        self.missing_a = self.missing_b = 0  # it succeeded, and only the other side gave a value
        self.measured: list[tuple[float, float]] = []  # of the pairs
        self.compared: list[tuple[float, float]] = []  # of the values
        self._rule, self._gated = rule, rule.gate
        threshold = rule.threshold_of(metric.name)
        # Even under a threshold of 0, identical values are within it.
        self._margin = margin = max(log1p(threshold), 4 * LEAST_SCALE)
        # A pair that is over twice apart counts towards lopsided failures, like one that was lost.
        self.of_pairs = Differences(max(log(2), 2 * margin) if counts_rare_runs else inf)
        self.differences = self.of_pairs  # of the values
        self.over_layouts = LayoutValues(metric.better, margin)
        self._excess = {side: Excess(threshold if counts_rare_runs else inf) for side in (1, -1)}
        half = log1p(threshold / 2)
        self._worse, self._better = Evidence(ABOVE, 0.0), Evidence(BELOW, 0.0)
        self._not_much_worse = Evidence(BELOW, margin)
        self._not_much_better = Evidence(ABOVE, -margin)
        self._regressed, self._improved = Evidence(ABOVE, half), Evidence(BELOW, -half)
        # That the baseline failed does not show that the variant has not regressed.
        self._passing = Evidence(BELOW, margin, counts_failures=False)
        self._evidence = [self._worse, self._better, self._not_much_worse, self._not_much_better]
        if rule.gate:
            self._evidence += self._regressed, self._passing
            if metric.assumed:
                self._evidence.append(self._improved)

    def add(
        self,
        a: float | None,
        b: float | None,
        failed_a: bool,
        failed_b: bool,
        order: Order = 0,
        layout: Layout | None = None,
    ) -> None:
        """A side that failed has no value. A pair with no value at all says nothing."""
        if a is not None and b is not None:
            self.measured.append((a, b))
            pair = value_of(a, b, self.metric.better, order)
            costs = (a, b) if self.metric.better == "lower" else (b, a)
            for side, excess in self._excess.items():
                excess.add(*costs[::side])
        elif a is None and b is None:
            return
        elif failed_a or failed_b:
            pair = Value(inf if failed_a else -inf, order=order)
        else:
            self.missing_a += a is None
            self.missing_b += b is None
            pair = Value(nan, order=order)
        if layout and self.differences is self.of_pairs:
            self.differences = deepcopy(self.of_pairs)
        self.of_pairs.add(pair.difference, order)
        for value in self.over_layouts.add(pair, layout) if layout else (pair,):
            if value.sides:
                self.compared.append(value.sides)
            if value.scale and len(self.differences.starts) == 1:  # the first mean
                self.differences.starts.append(len(self.differences.values))
                for evidence in self._evidence:
                    evidence.level()
            if self.differences is not self.of_pairs:
                self.differences.next_scale = value.scale or self.differences.next_scale
                self.differences.add(value.difference, value.order)
            for evidence in self._evidence:
                evidence.add(self.differences.values[-1], self.differences.scales[-1])

    @property
    def most_pairs(self) -> int:
        """`max_trials` bounds the values, so this rises with each pair that is merged into one."""
        return self._rule.max_pairs + self.over_layouts.merged

    @property
    def has_data(self) -> bool:
        return len(self.of_pairs.values) > self.missing_a + self.missing_b

    @property
    def lopsided(self) -> bool:
        return self._pairs_until_even(1) > 0 or self._pairs_until_even(-1) > 0

    @property
    def lacks_a_baseline(self) -> bool:
        """It failed in most pairs, and the variant did not. That closes a gate as undecided."""
        return self._baseline_mostly_fails() and self.counts.pairs >= self._fewest_to_pass()

    @property
    def is_held_back(self) -> bool:
        """It is lopsided, and not only by the far pairs of a metric that is too noisy to judge."""
        has_evidence = max(each.peak for each in self._evidence) >= EVIDENCE_TO_PASS
        has_failures = self._lead_in_failures() != 0 or self.missing_a != self.missing_b
        return self.lopsided and (has_evidence or has_failures)

    @property
    def is_held_back_by_totals(self) -> bool:
        """The typical pair speaks for a side that does worse in total."""
        for_a = self._not_much_worse.peak >= EVIDENCE_TO_PASS or self._shows(self._better)
        for_b = not self._gated and (self._shows(self._not_much_better) or self._shows(self._worse))
        return (for_a and self._loses_in_total(1)) or (for_b and self._loses_in_total(-1))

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
        if close and not (self.lopsided or self._loses_in_total(1) or self._loses_in_total(-1)):
            return "within threshold"
        # No side wins while it has more failures. A gate still has to say that a variant is slow.
        if worse and (self._gated or self._pairs_until_a_win(-1) <= 0):
            return "worse"
        return "better" if better and self._pairs_until_a_win(1) <= 0 else "undecided"

    @property
    def gate(self) -> Gate | None:
        if not self._gated:
            return None
        if self._shows(self._regressed) and self._has_reached_the_threshold():
            return "fail"
        if self.lacks_a_baseline or (self._shows(self._worse) and self._shows(self._better)):
            return "undecided"
        # If nobody said which way is better, an improvement may well be a regression.
        if self.metric.assumed and self._not_much_better.peak < EVIDENCE_TO_PASS:
            return "undecided"
        passes = (
            self._passing.peak >= EVIDENCE_TO_PASS
            and self._pairs_until_a_pass() <= 0
            and not is_centred_above(self.differences, self._margin - 2 * LEAST_SCALE)
        )
        return "pass" if passes else "undecided"

    @property
    def has_answer(self) -> bool:
        if self._gated:
            return self.gate != "undecided" or self._shows(self._improved) or self.lacks_a_baseline
        return self.verdict != "undecided"

    @property
    def is_decided(self) -> bool:
        """It has an answer, and no reason to go on."""
        if not self.has_answer or self.may_carry_over:
            return False
        return self.is_precise or self.carries_over

    @property
    def may_carry_over(self) -> bool:
        """There are signs of it, which further pairs will confirm or dispel."""
        return 0 < carry_over(self.of_pairs.by_order, self._margin) < CLEAR

    @property
    def carries_over(self) -> bool:
        return carry_over(self.of_pairs.by_order, self._margin) >= CLEAR

    @property
    def is_precise(self) -> bool:
        """An interval that failures or a changing effect have taken away will not narrow."""
        differences = self.differences
        if self._rule.precision is None or 2 * len(differences.finite) <= len(differences.values):
            return True
        reach = log1p(self._rule.precision)
        if inf > self.rough_width() > 4 * reach:  # this saves the bisections
            return False
        low, high = interval(differences, evidence_needed(self.comparisons))
        typical = max(low, min(high, centre(differences)))
        return low > high or max(high - typical, typical - low) <= reach

    def ruled_out(self) -> float | None:
        """The log of the least threshold that the evidence would pass, if nothing else objects."""
        low, high = interval(self.differences, EVIDENCE_TO_PASS)
        if low > high + 2 * LEAST_SCALE or self.is_held_back_by_totals:
            return None
        # The interval counts failures of the baseline for the variant, and a gate does not.
        if self._pairs_until_even(1) > 0 or -inf in self.differences.values:
            return None
        least = max(0.0, high, -low if self.metric.assumed else 0.0)
        return least if isfinite(least) else None

    def pairs_to_decide(self, margins: Sequence[float]) -> Iterable[float]:
        """A forecast of the further pairs for each margin. A larger margin gives fewer pairs."""
        pairs = self._pairs_to_answer(margins)
        if self._rule.precision is None or (width := self.rough_width()) == inf:
            return pairs
        more = self.counts.pairs * ((width / 2 / log1p(self._rule.precision)) ** 2 - 1)
        return map(max, pairs, (more / (1 + margin) ** 2 for margin in margins))

    def _pairs_to_answer(self, margins: Sequence[float]) -> Iterable[float]:
        needed = evidence_needed(self.comparisons)

        def until(evidence: Evidence, needed: float = needed) -> list[float]:
            each = self.over_layouts.pairs_per_value
            return [values * each for values in evidence.pairs_to_reach(needed, margins)]

        def until_even(pairs: int) -> list[float]:
            """A failure on the other side may even things out sooner."""
            return [pairs / (1 + margin) for margin in margins]

        close: Iterable[float]
        if not self._gated:
            uneven = until_even(max(self._pairs_until_even(1), self._pairs_until_even(-1)))
            close = map(max, until(self._not_much_worse), until(self._not_much_better), uneven)
            worse = map(max, until(self._worse), until_even(self._pairs_until_a_win(-1)))
            better = map(max, until(self._better), until_even(self._pairs_until_a_win(1)))
            return map(min, close, worse, better)
        if self._baseline_mostly_fails():
            return [self._fewest_to_pass() - self.counts.pairs] * len(margins)
        least = [self._rule.min_pairs - self.counts.pairs] * len(margins)
        close = until(self._passing, EVIDENCE_TO_PASS)
        close = map(max, close, until_even(self._pairs_until_a_pass()), least)
        if self._shows(self._worse) and self._shows(self._better):
            close = [inf] * len(margins)
        if self.metric.assumed:
            close = map(max, close, until(self._not_much_better, EVIDENCE_TO_PASS))
            close = map(min, close, until(self._improved))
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

    def _has_reached_the_threshold(self) -> bool:
        """Whether the change that a report shows is at least the threshold."""
        point, needed = self._margin - 2 * LEAST_SCALE, evidence_needed(self.comparisons)
        if not is_centred_above(self.differences, point):
            return False
        # A report keeps the change inside its interval, unless that is empty.
        if not self._shows(self._not_much_worse):
            return True
        return ever_reaches(needed, ABOVE, point, self.differences.stretches())

    def _baseline_mostly_fails(self) -> bool:
        return 2 * self.counts.failed_b > self.counts.pairs >= 2 * self.counts.failed_a

    def _fewest_to_pass(self) -> int:
        return max(self._rule.min_pairs, least_pairs(self.comparisons))

    def _pairs_until_a_pass(self) -> int:
        """The pairs that make up for a failure come on top of the fewest that any pass takes."""
        failed = max(0, self._lead_in_failures())
        on_top = self._rule.min_pairs + failed * PAIRS_PER_FAILURE
        more = max(self._fewest_to_pass(), on_top) - self.counts.pairs
        return max(more, self._pairs_until_even(1), self._loses_in_total(1))

    def _pairs_until_a_win(self, side: int) -> int:
        """Nothing holds a side back if the other one fails more often."""
        if side * self._lead_in_failures() < 0:
            return 0
        may_be_better = side == 1 and not self.metric.assumed
        more = self._rule.min_pairs - self.counts.pairs if may_be_better else 0
        return max(more, self._pairs_until_even(side), self._loses_in_total(side))

    def _loses_in_total(self, side: int) -> bool:
        return self._excess[side].stands_out

    def _lead_in_failures(self) -> int:
        counts = self.counts
        return counts.failed_a + counts.retried_a - counts.failed_b - counts.retried_b

    def _pairs_until_even(self, side: int) -> int:
        """Above 0 while failures, missing values or far pairs lean against `a` (1) or `b` (-1)."""
        leads = self._lead_in_failures(), self.missing_a - self.missing_b, self.of_pairs.far_lead
        return sum(max(0, side * lead) for lead in leads) * PAIRS_PER_FAILURE - self.counts.pairs
