"""One variant against the baseline in one combination, on every metric that is to be decided."""

from collections.abc import Iterable, Mapping
from math import ceil, inf
from typing import NamedTuple

from dispatcher.statistics.failures import machine_failed, variant_failed, was_retried
from dispatcher.statistics.metrics import Metric, metrics_to_decide, values_of
from dispatcher.statistics.sequential.benchmarks import Benchmarks
from dispatcher.statistics.sequential.decisions import Decision, Gate, Rule
from dispatcher.statistics.sequential.evidence import least_pairs
from dispatcher.statistics.sequential.layouts import Layout, layout_of
from dispatcher.statistics.sequential.order import Order, order_of
from dispatcher.statistics.sequential.paired import Counts, PairedTest
from dispatcher.statistics.sequential.rules import watched_metric
from dispatcher.statistics.sequential.summaries import Summary, summarise
from measurer.shared.results import Row

# A metric that has said nothing in this many pairs keeps no run open.
HOPELESS_AFTER = 10

# For `Need`, in standard errors. Chosen in replay, to waste few pairs and to be right on average.
FORECAST_MARGINS = (1.3, 0.55)

# Near its end a comparison surely needs only a pair or two, round after round. Asking for this
# share of the pairs so far wastes few, and saves many rounds.
_LEAST_GROWTH = 0.15


class Need(NamedTuple):
    """Further pairs."""

    surely: int  # worth running at once: few of them turn out to be unneeded
    likely: int


class Candidate:
    """Give it every pair in the order of the blocks, from the first, also after a restart."""

    def __init__(self, rule: Rule, earlier: Iterable[Decision] = ()) -> None:
        self._rule = rule
        self._earlier: dict[str, list[Decision]] = {}  # by metric
        for decision in earlier:
            self._earlier.setdefault(decision.metric, []).append(decision)
        self._counts = Counts()
        self._found: dict[str, None] = {}
        self._tests: dict[str, PairedTest] = {}
        self._decisions: dict[str, Decision] = {}
        self._given_up: set[str] = set()
        self._has_layouts = False
        self._benchmarks = Benchmarks(is_gate=rule.gate) if rule.harness else None
        # It need not be decided, and joins the other tests only if it fails the gate.
        self._watched: PairedTest | None = None
        if metric := self._metric_to_watch():
            self._watched = PairedTest(metric, rule, rule.candidates)
            if (stored := self._standing(metric)) and stored.gate == "fail":
                self._watched.comparisons = stored.comparisons
                self._tests[metric.name], self._decisions[metric.name] = self._watched, stored
        self._choose_metrics()

    @property
    def pairs(self) -> int:
        """How many were read. Those that come once it has closed are not."""
        return self._counts.pairs

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self._decisions.values())

    @property
    def undecided(self) -> tuple[str, ...]:
        return tuple(name for name in self._tests if name not in self._decisions)

    @property
    def most_pairs(self) -> int:
        """As things stand. Where layouts vary, it rises as pairs are read."""
        if not self._has_layouts:
            return self._rule.max_pairs
        decided = (decision.pairs for decision in self._decisions.values())
        return max(self._rule.max_pairs, 0, *decided, *(t.most_pairs for t in self._open_tests()))

    @property
    def is_open(self) -> bool:
        if self.pairs >= self.most_pairs:
            return False
        if not self._tests:
            return self.pairs < HOPELESS_AFTER
        # Until the rows behind a decision are read again, further metrics may yet turn up.
        return bool(self._open_tests()) or self._is_catching_up()

    @property
    def gate(self) -> Gate | None:
        """Over all metrics. Having none to judge is no pass."""
        if not self._rule.gate:
            return None
        gates = {decision.gate for decision in self._decisions.values()}
        if "fail" in gates:
            return "fail"
        if self._benchmarks and self._benchmarks.broke_any(self._tests):
            return "undecided"
        settled = not self.undecided and not self._is_catching_up()
        return "pass" if settled and gates == {"pass"} else "undecided"

    def add(self, variant: Row, baseline: Row) -> list[Decision]:
        """Read the next pair, and return the decisions that it brought."""
        if not self.is_open and not self._is_catching_up():
            return []
        a = values_of(variant) if variant.state == "done" else {}
        b = values_of(baseline) if baseline.state == "done" else {}
        found = self._benchmarks.add(variant, baseline, a, b) if self._benchmarks else b | a
        if not self._found.keys() >= found.keys():
            self._found |= dict.fromkeys(found)
            self._choose_metrics()
        lost = machine_failed(variant) or machine_failed(baseline)
        failed_a, failed_b = variant_failed(variant), variant_failed(baseline)
        self._counts = counts = Counts(
            pairs=self._counts.pairs + 1,
            failed_a=self._counts.failed_a + failed_a,
            failed_b=self._counts.failed_b + failed_b,
            retried_a=self._counts.retried_a + was_retried(variant),
            retried_b=self._counts.retried_b + was_retried(baseline),
            lost=self._counts.lost + lost,
        )
        made, order, layout = [], order_of(variant, baseline), layout_of(variant, baseline)
        self._has_layouts |= layout is not None
        for name, test in self._tests.items():
            decision = self._decisions.get(name)
            if counts.pairs > (decision.pairs if decision else test.most_pairs):
                continue
            if name in self._given_up or test is self._watched:
                continue
            test.counts, erred_a, erred_b = counts, False, False
            if self._benchmarks:
                test.counts, erred_a, erred_b = self._benchmarks.failures(test, counts)
            if not lost:
                known = 0 if decision and decision.is_of_an_old_format else order
                failures = failed_a or erred_a, failed_b or erred_b
                test.add(a.get(name), b.get(name), *failures, known, layout)
            is_last = counts.pairs >= test.most_pairs
            if decision is None and (test.has_answer if is_last else test.is_decided):
                made.append(self._decide(test))
        if self._watched:
            made += self._watch(self._watched, a, b, order, layout)
        return [each for each in made if each not in self._earlier.get(each.metric, ())]

    def give_up(self, metric: str) -> None:
        """Read no further pairs for this metric, which stays undecided."""
        self._given_up.add(metric)

    def need(self) -> Need:
        if not self.is_open:
            return Need(0, 0)
        left = self.most_pairs - self.pairs
        surely = likely = max(1.0, self.pairs * _LEAST_GROWTH)
        if not self.pairs:
            surely = least_pairs(self._comparisons)
            likely = 2 * surely
        elif not self._tests:
            surely = likely = HOPELESS_AFTER - self.pairs
        else:
            for test in (each for each in self._open_tests() if each.most_pairs > self.pairs):
                if test.has_data:
                    fewer, more = test.pairs_to_decide(FORECAST_MARGINS)
                    surely, likely = max(surely, fewer), max(likely, more)
                else:
                    surely = max(surely, HOPELESS_AFTER - self.pairs)
        return Need(ceil(min(surely, left)), ceil(min(max(surely, likely), left)))

    def width(self) -> float:
        """Roughly, of the widest open interval: 0.1 is about 5% either way. May be infinite."""
        if not self.is_open:
            return 0.0
        return max((test.rough_width() for test in self._open_tests()), default=inf)

    def summaries(self) -> list[Summary]:
        """These take a bisection for each metric, so they are for reports and not for a tick."""
        return [summarise(test, self._decisions.get(name)) for name, test in self._tests.items()]

    @property
    def _comparisons(self) -> int:
        return self._rule.candidates * max(
            1, sum(t is not self._watched for t in self._tests.values())
        )

    def _open_tests(self) -> list[PairedTest]:
        return [
            test
            for name, test in self._tests.items()
            if name not in self._decisions
            and name not in self._given_up
            and (test.has_data or self.pairs < HOPELESS_AFTER)
        ]

    def _is_catching_up(self) -> bool:
        return any(decision.pairs > self.pairs for decision in self._decisions.values())

    def _choose_metrics(self) -> None:
        metrics = metrics_to_decide(self._rule, self._found)
        if self._rule.suite:  # a key that matches nothing here may match another benchmark
            metrics = tuple(metric for metric in metrics if metric.name in self._found)
        for glob in self._tests.keys() - {metric.name for metric in metrics}:
            if self._tests[glob] is not self._watched:
                del self._tests[glob]  # it stood for the metrics that it now matches
        for metric in metrics:
            if metric.name in self._tests:
                continue
            self._tests[metric.name] = test = PairedTest(metric, self._rule, 1)
            if decision := self._standing(metric):
                self._decisions[metric.name] = decision
                test.comparisons = decision.comparisons
        comparisons = self._comparisons
        for test in filter(None, [*self._tests.values(), self._watched]):
            if test.metric.name not in self._decisions:
                test.comparisons = comparisons

    def _standing(self, metric: Metric) -> Decision | None:
        earlier = self._earlier.get(metric.name, ())
        return next((each for each in earlier if each.stands_under(self._rule, metric)), None)

    def _metric_to_watch(self) -> Metric | None:
        stored = (each for decisions in self._earlier.values() for each in decisions)
        if any(each.is_of_an_old_format and each.gate for each in stored):
            return None
        return watched_metric(self._rule)

    def _watch(
        self,
        test: PairedTest,
        a: Mapping[str, float],
        b: Mapping[str, float],
        order: Order,
        layout: Layout | None,
    ) -> list[Decision]:
        """Failed trials are left to the other metrics."""
        name = test.metric.name
        decision = self._decisions.get(name)
        if name not in a or name not in b or (decision and self.pairs > decision.pairs):
            return []
        test.counts = self._counts
        test.add(a[name], b[name], False, False, order, layout)
        if decision or test.gate != "fail" or test.may_carry_over:
            return []
        self._tests[name] = test
        return [self._decide(test)]

    def _decide(self, test: PairedTest) -> Decision:
        decision = Decision(
            metric=test.metric.name,
            verdict=test.verdict,
            gate=test.gate,
            pairs=self.pairs,
            comparisons=test.comparisons,
            threshold=self._rule.threshold_of(test.metric.name),
            better=test.metric.better,
            assumed=test.metric.assumed,
            min_pairs=self._rule.min_pairs,
            precision=self._rule.precision if test.is_precise else None,
        )
        self._decisions[decision.metric] = decision
        return decision
