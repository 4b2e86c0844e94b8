"""All that a run's rows say, as data. The terminal, the page and the JSON are views of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from dispatcher.analysis.cautions.checker import cautions_of_run
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cautions.run_facts import RunFacts
from dispatcher.analysis.cells import Combination, gather
from dispatcher.analysis.comparisons import Comparison, Judgement
from dispatcher.analysis.data import COST, RunData
from dispatcher.analysis.events import Event, events_in, with_horizons
from dispatcher.analysis.findings import of_auto_trials, of_fixed_trials
from dispatcher.analysis.leaderboards import Leaderboard, leaderboards_of
from dispatcher.analysis.means import Group, means_of_a_harness
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank
from dispatcher.analysis.sequential import gate_of, keys_without_a_benchmark, read_pairs
from dispatcher.analysis.sets import Sets
from dispatcher.analysis.solving import Solved, Solving, solving_of
from dispatcher.analysis.suites import whole_repetitions
from dispatcher.config.repository import AXIS, MOVING
from dispatcher.statistics.metrics import Metric, choose_metrics
from dispatcher.statistics.sequential.decisions import Gate

MOST_VARIANTS_IN_A_TABLE = 12


@dataclass(frozen=True, kw_only=True)
class Analysis:
    data: RunData
    variants: Sequence[str]
    metrics: Sequence[Metric]
    combinations: Sequence[Combination]
    comparisons: Sequence[Comparison]
    overall: Sequence[Overall]
    ranks: Sequence[Rank]  # for each metric, the best first
    friedman: Sequence[Friedman]
    solving: Solving | None
    gate: Gate | None  # of the whole run
    cautions: Sequence[CautionKind]  # of the run, and of any of its verdicts
    facts: RunFacts  # what those cautions rest on
    untested: Mapping[str, float]  # metrics that were passed over, with their largest change

    @property
    def done(self) -> int:
        return self.facts.done

    @property
    def failed(self) -> int:
        return sum(cell.failed for cell in self.facts.cells)

    @property
    def baseline(self) -> str | None:
        """The file's, or else the first variant that was compared. None if none was."""
        if self.comparisons and self.data.baseline is not None:
            return self.data.baseline
        compared = {name for test in self.comparisons for name in (test.a, test.b)}
        return next((variant for variant in self.variants if variant in compared), None)

    @cached_property
    def means(self) -> Mapping[Group, Sequence[Overall]]:
        """Over the benchmarks of a harness."""
        data, combinations = whole_repetitions(self.data, self.combinations)
        parts = data, self.metrics, combinations, self.comparisons
        return means_of_a_harness(*parts, lambda data: analyse(data).overall)

    @cached_property
    def sets(self) -> Sets:
        return Sets(self.data, self.combinations)

    @cached_property
    def events(self) -> Sequence[Event]:
        return list(events_in(self.data, self.combinations))

    @property
    def solved(self) -> Sequence[Solved]:
        return self.solving.solved if self.solving else []

    @property
    def has_many_variants(self) -> bool:
        return len(self.variants) > MOST_VARIANTS_IN_A_TABLE

    @cached_property
    def leaderboards(self) -> Sequence[Leaderboard]:
        parts = self.variants, self.metrics, self.combinations, self.overall, self.means
        return list(leaderboards_of(self.data, *parts))

    @property
    def judgements(self) -> list[Judgement]:
        return [*self.comparisons, *self.overall, *(m for own in self.means.values() for m in own)]

    @property
    def regressions(self) -> list[Judgement]:
        baseline, tests = self.baseline, self.judgements
        mixed = [each for each in self.overall if each.exceptions and baseline in (each.a, each.b)]
        return [*(test for test in tests if test.differs and test.winner == baseline), *mixed]

    @property
    def changes_without_direction(self) -> list[Judgement]:
        """Any of these may be a regression."""
        changed = [t for t in self.judgements if t.lacks_direction and self.baseline in (t.a, t.b)]
        return [] if self.gate == "pass" else changed

    @property
    def of_different_code(self) -> list[Comparison]:
        """All comparisons but those of a night on which the candidate was its own baseline."""
        revisions = self.data.revisions if self.data.compare == AXIS else {}
        own = {revisions[value].commit for value in MOVING if value in revisions}
        same = {value for value, each in revisions.items() if each.commit in own}
        return [test for test in self.comparisons if not {test.a, test.b} <= same]

    @property
    def is_undecided(self) -> bool:
        return any(test.is_open for test in self.of_different_code)

    @property
    def has_regression(self) -> bool:
        is_shown = bool(self.regressions) if self.gate is None else self.gate == "fail"
        return is_shown or bool(self.changes_without_direction)


def analyse(data: RunData, most_tested: int | None = None) -> Analysis:
    """With a fixed `trials`, `most_tested` gives verdicts on only so many metrics."""
    data = with_horizons(data)
    variants, combinations = gather(data)
    found = {name for each in combinations for cell in each.cells.values() for name in cell.samples}
    metrics, gate = choose_metrics(data, sorted(found)), None
    if data.compares_cost and COST not in data.directions:
        metrics = _with_cost_like_time(metrics)
    if data.rule:
        readings = read_pairs(data, combinations)
        names = {summary.metric.name for each in readings for summary in each.summaries}
        names |= keys_without_a_benchmark(readings)
        decided = choose_metrics(data, sorted(names))
        metrics = (*decided, *(replace(m, compared=False) for m in metrics if m.name not in names))
        findings = of_auto_trials(data, decided, readings)
        gate = gate_of(readings) if data.rule.gate else None
    else:
        compared = [each for each in metrics if each.compared]
        findings = of_fixed_trials(data, compared, combinations, most_tested)
    facts = RunFacts(data, metrics, combinations)
    return Analysis(
        data=data,
        variants=variants,
        metrics=metrics,
        combinations=combinations,
        comparisons=findings.comparisons,
        overall=findings.overall,
        ranks=findings.ranks,
        friedman=findings.friedman,
        solving=solving_of(data, variants, combinations),
        gate=gate,
        cautions=cautions_of_run(facts, [*findings.comparisons, *findings.overall]),
        facts=facts,
        untested=findings.left_out,
    )


def _with_cost_like_time(metrics: Sequence[Metric]) -> tuple[Metric, ...]:
    if not any(metric.name == COST for metric in metrics):
        return tuple(metrics)
    others = [metric for metric in metrics if metric.name != COST]
    at = [metric.name for metric in others].index("wall_s")
    cost = Metric(name=COST, better="lower", assumed=False, compared=others[at].compared)
    return (*others[: at + 1], cost, *others[at + 1 :])
