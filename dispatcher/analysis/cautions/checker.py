"""Applies the cautions' tests to comparisons and to the run, and withholds verdicts."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.evidence import Evidence
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.cautions.records import CAUTIONS
from dispatcher.analysis.cautions.run_facts import RunFacts
from dispatcher.analysis.comparisons import Comparison, Judgement, in_terms_of
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import Sample, median
from dispatcher.statistics.sequential.summaries import Effect


class Checker:
    """Checks two variants in one combination. The tests that no metric changes run only once."""

    def __init__(self, sides: Sides, *, only_lasting: bool = False) -> None:
        self.sides = sides
        self._possible = [
            each
            for each in CAUTIONS
            if (each.cell or each.combination or each.metric)
            and (each.lasting or not only_lasting)
            and (not each.cell or each.holds_in_cell(sides.a) or each.holds_in_cell(sides.b))
            and (not each.combination or each.combination(sides))
        ]

    def checked(
        self,
        test: Comparison,
        metric: Metric,
        samples: tuple[Sample, Sample],
        effect: Effect | None = None,
        *,
        may_withhold: bool = True,
    ) -> Comparison:
        """Add the medians and cautions, and withhold the verdict if a caution could reverse it."""
        a, b = samples
        median_a, median_b = median(a) if a else None, median(b) if b else None
        test = replace(test, n_a=len(a), n_b=len(b), median_a=median_a, median_b=median_b)
        evidence = Evidence(test, metric, self.sides, samples, effect)
        found = [
            each
            for each in self._possible
            if (not each.metric or each.metric(evidence))
            and (not each.of_speed or evidence.depends_on_speed())
            and (each.of_events or not test.found)
        ]
        test = replace(test, cautions=tuple(each.kind for each in found))
        causes = [
            each for each in found if may_withhold and each.withholds and each.withholds(evidence)
        ]
        if not causes:
            return _without_a_guess(evidence, test) if may_withhold and metric.assumed else test
        cause = max(causes, key=lambda each: each.fails_gate)
        return test.withheld(cause.kind, fails_gate=cause.fails_gate)


def _without_a_guess(evidence: Evidence, test: Comparison) -> Comparison:
    """A failure is bad whichever way is better. Anything else cannot win, lose or fail a gate."""
    if evidence.rests_on_failures():
        return test
    test = replace(test, verdict=in_terms_of(evidence.metric, test.verdict))
    if test.gate == "fail":
        return replace(test, gate="undecided", why_undecided="assumed direction")
    return test


def cautions_across(every: Sequence[Sides], *, depends_on_speed: bool) -> list[CautionKind]:
    """With one trial in each combination, a variant that keeps to one core shows only here."""
    relevant = (each for each in CAUTIONS if depends_on_speed or not each.of_speed)
    return [each.kind for each in relevant if len(every) > 1 and each.across and each.across(every)]


def cautions_of_output(omissions: Omissions) -> list[CautionKind]:
    return [each.kind for each in CAUTIONS if each.output and each.output(omissions)]


def cautions_of_run(run: RunFacts, tests: Iterable[Judgement]) -> list[CautionKind]:
    found = {kind for test in tests for kind in test.cautions}
    found.update(cautions_of_output(run.omissions))
    for each in CAUTIONS:
        in_a_cell = each.cell and any(each.holds_in_cell(cell.rows) for cell in run.cells)
        if in_a_cell or (each.run and each.run(run)):
            found.add(each.kind)
    return [kind for kind in CautionKind if kind in found]
