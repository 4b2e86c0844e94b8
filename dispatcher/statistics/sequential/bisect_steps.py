"""When a step of a bisection has its answer. The loop and the search both read blocks by this."""

from collections.abc import Iterator, Sequence
from math import ceil, inf
from typing import Literal

from msgspec.structs import replace

from dispatcher.config.model import BisectStep
from dispatcher.statistics.failures import build_failed, machine_failed, variant_failed
from dispatcher.statistics.metric_keys import matches
from dispatcher.statistics.metrics import Metric, choose_metrics, metrics_to_decide, values_of
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.candidate import FORECAST_MARGINS, HOPELESS_AFTER, Need
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.sequential.evidence import least_pairs
from dispatcher.statistics.sequential.layouts import layout_of
from dispatcher.statistics.sequential.paired import PairedTest
from measurer.shared.results import Row

# A middle commit that has given no value in this many blocks is stepped past.
UNUSABLE_AFTER = 3
# To stop at the first verdict would favour a size that is too large.
SIZING_BLOCKS = 20


class BisectTest:
    """Give it each block in order, as one row for each commit from the oldest."""

    def __init__(self, plan: BisectStep, rule: Rule) -> None:
        """Of `rule`, only what bears on the choice of metrics counts."""
        self.plan = plan
        self.blocks: list[Sequence[Row]] = []
        self.is_open = True
        self._rule = rule
        self._made: list[PairedTest] = []

    @property
    def most_pairs(self) -> int:
        """As things stand. Where layouts vary, it rises as blocks are read."""
        undecided = (test for test in self._made if not test.is_decided)
        return max((test.most_pairs for test in undecided), default=self.plan.max_blocks)

    def add(self, rows: Sequence[Row]) -> None:
        if self.is_open:
            self.blocks.append(rows)
            self._read(rows)
            is_over = len(self.blocks) >= self.most_pairs or any(map(build_failed, rows))
            self.is_open = not (is_over or self._has_answer())

    def need(self) -> Need:
        left = self.most_pairs - len(self.blocks) if self.is_open else 0
        least = least_pairs(self.plan.comparisons)
        surely, likely = self._forecast() if self.blocks else (least, 2 * least)
        return Need(ceil(min(max(1, surely), left)), ceil(min(max(1, surely, likely), left)))

    def _read(self, rows: Sequence[Row]) -> None:
        raise NotImplementedError

    def _has_answer(self) -> bool:
        raise NotImplementedError

    def _forecast(self) -> Sequence[float]:
        raise NotImplementedError

    def _test(self, metric: Metric | None = None) -> PairedTest:
        metric = metric or choose_metrics(self._rule, [str(self.plan.metric)])[0]
        metric = replace(metric, better=self.plan.better or metric.better)
        rule = Rule(threshold=self.plan.threshold, max_pairs=self.plan.max_blocks, min_pairs=0)
        self._made.append(PairedTest(metric, rule, self.plan.comparisons, counts_rare_runs=False))
        return self._made[-1]

    def _add(self, test: PairedTest, older: Row, newer: Row) -> None:
        add_pair([test], older, newer, counts_failures=self.plan.counts_failures)


class Confirming(BisectTest):
    """Is the bad commit worse than the good one, on any metric?"""

    def __init__(self, plan: BisectStep, rule: Rule) -> None:
        super().__init__(plan, rule)
        self.found: dict[str, None] = {}
        self.tests: dict[str, PairedTest] = {}

    @property
    def worse(self) -> list[PairedTest]:
        return [test for test in self.tests.values() if test.verdict == "worse"]

    def worse_the_other_way(self) -> Iterator[PairedTest]:
        """The metrics that are worse if their direction was guessed wrongly."""
        for metric in (test.metric for test in self.tests.values() if test.metric.assumed):
            turned = replace(metric, better="higher" if metric.better == "lower" else "lower")
            test = self._test(turned)
            test.comparisons = self.tests[metric.name].comparisons
            for good, bad in self.blocks:
                self._add(test, good, bad)
            if test.verdict == "worse":
                yield test

    @property
    def undecided(self) -> list[PairedTest]:
        return [test for test in self.tests.values() if test.has_data and not test.is_decided]

    @property
    def has_data(self) -> bool:
        return any(test.has_data for test in self.tests.values())

    def _read(self, rows: Sequence[Row]) -> None:
        known = len(self.found)
        self.found |= {name: None for row in rows for name in _values(row)}
        if len(self.found) > known:
            asked = self.plan.metric
            metrics = (
                metrics_to_decide(self._rule, self.found)
                if asked is None
                else choose_metrics(self._rule, (n for n in self.found if matches(asked, n)))
            )
            for metric in metrics:
                if metric.name in self.found and metric.name not in self.tests:
                    self.tests[metric.name] = self._test(metric)
            for test in self.tests.values():
                test.comparisons = self.plan.comparisons * len(self.tests)
        add_pair([*self.tests.values()], rows[0], rows[1], counts_failures=True)

    def _has_answer(self) -> bool:
        if not self.has_data:
            return len(self.blocks) >= HOPELESS_AFTER
        return bool(self.worse) or not self.undecided

    def _forecast(self) -> Sequence[float]:
        return _soonest(self.undecided)


class Halving(BisectTest):
    """Two bets: that the middle is worse than the low commit, and the high one than the middle.

    Nothing has to be shown equal, which would take far longer.
    """

    def __init__(self, plan: BisectStep, rule: Rule) -> None:
        super().__init__(plan, rule)
        self._lower, self._upper, self._ends = self._test(), self._test(), self._test()

    @property
    def half(self) -> Literal["lower", "upper"] | None:
        """Where both halves hold a change, a faint one may be shown first. It has to wait."""
        lower, upper = self._lower, self._upper
        if lower.verdict == "worse" and typical(lower) >= typical(upper):
            return "lower"
        return "upper" if upper.verdict == "worse" and typical(upper) >= typical(lower) else None

    @property
    def upper_change(self) -> float:
        return typical(self._upper)

    @property
    def ends_differ(self) -> bool:
        return self._ends.verdict == "worse"

    @property
    def is_middle_unusable(self) -> bool:
        has_data = self._lower.has_data or self._upper.has_data
        is_broken = any(build_failed(rows[1]) for rows in self.blocks[-1:])
        return is_broken or (len(self.blocks) >= UNUSABLE_AFTER and not has_data)

    def _read(self, rows: Sequence[Row]) -> None:
        low, middle, high = rows
        self._add(self._lower, low, middle)
        self._add(self._upper, middle, high)
        self._add(self._ends, low, high)

    def _has_answer(self) -> bool:
        is_refuted = self._ends.is_decided and not self.ends_differ
        return self.is_middle_unusable or is_refuted or self.half is not None

    def _forecast(self) -> Sequence[float]:
        return _soonest([self._lower, self._upper])


class Sizing(BisectTest):
    """A commit against its parent, on trials that had no part in choosing it."""

    def __init__(self, plan: BisectStep, rule: Rule) -> None:
        super().__init__(plan, rule)
        self.test = self._test()

    def need(self) -> Need:
        least = min(SIZING_BLOCKS, self.plan.max_blocks) - len(self.blocks)
        return Need(least, least) if self.is_open and least > 0 else super().need()

    def _read(self, rows: Sequence[Row]) -> None:
        self._add(self.test, rows[0], rows[1])

    def _has_answer(self) -> bool:
        return len(self.blocks) >= SIZING_BLOCKS and self.test.is_decided

    def _forecast(self) -> Sequence[float]:
        return _soonest([self.test])


def step_for(plan: BisectStep, rule: Rule) -> BisectTest:
    return {"confirm": Confirming, "halve": Halving, "size": Sizing}[plan.kind](plan, rule)


def add_pair(tests: Sequence[PairedTest], older: Row, newer: Row, *, counts_failures: bool) -> None:
    if machine_failed(older) or machine_failed(newer):
        return
    new, old, failures = _values(newer), _values(older), map(variant_failed, (newer, older))
    failed_new, failed_old = failures
    for test in tests:
        a, b = new.get(test.metric.name), old.get(test.metric.name)
        if (a is not None and b is not None) or (counts_failures and (failed_new or failed_old)):
            test.add(a, b, failed_new, failed_old, layout=layout_of(newer, older))


def typical(test: PairedTest) -> float:
    """Above 0 if the newer commit did worse."""
    return median(sorted(test.differences.latest()) or [-inf])


def _values(row: Row) -> dict[str, float]:
    return values_of(row) if row.state == "done" else {}


def _soonest(tests: Sequence[PairedTest]) -> Sequence[float]:
    forecasts = [
        t.pairs_to_decide(FORECAST_MARGINS) for t in tests if t.has_data and not t.is_decided
    ]
    return [min(each) for each in zip(*forecasts, strict=True)] or (1, 1)
