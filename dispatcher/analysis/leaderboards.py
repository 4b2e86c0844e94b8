"""All variants in order, and which of them may be the best."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from dispatcher.analysis.cautions.evidence import may_depend_on_speed
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination, grouped
from dispatcher.analysis.data import RunData
from dispatcher.analysis.effects import ValueEffect, effects_in
from dispatcher.analysis.findings import first_blocks
from dispatcher.analysis.fixed import in_turns
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.scores import Scores, scores_of
from dispatcher.analysis.suites import whole_repetitions
from dispatcher.statistics.best_of_many import gaps_behind
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.significance import ALPHA

# The first may be too noisy to rule anything out, so each variant also faces those next to it.
_MOST_RIVALS = 8
_ROUNDING = 1e-12


class Placing(Struct, frozen=True, kw_only=True):
    metric: str
    variant: str
    value: float | None  # its median, or the geometric mean of those
    ratio: float | None  # over the first; None if either failed somewhere
    ratio_ci: tuple[float, float] | None
    may_be_best: bool
    failed_in: int  # combinations


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    metric: str  # or a harness's unit
    places: Sequence[Placing]  # the best first
    effects: Sequence[ValueEffect]
    scores: Scores
    withheld: Sequence[str]  # variants that have no place
    without_values: Sequence[str]  # likewise
    cautions: Sequence[CautionKind]


def leaderboards_of(
    data: RunData,
    variants: Sequence[str],
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    overall: Sequence[Overall],
) -> Iterator[Leaderboard]:
    """One for each metric, or unit of a harness, of which it is known which way is better."""
    ranked = (m for m in metrics if m.compared and not m.assumed)
    groups = grouped(ranked, lambda metric: (data.kind_of(metric.name), metric.better))
    verdicts = grouped(overall, lambda each: each.metric)
    combinations = whole_repetitions(data, combinations)[1]
    if last := first_blocks(data):  # later blocks lack the variants that were decided
        combinations = [c.only(lambda n: n <= last, list(c.cells), data) for c in combinations]
    for (unit, _), every in groups.items():
        if not all(verdicts[each.name] for each in every):  # so no caution was checked
            continue
        name, alpha = unit if len(every) > 1 else every[0].name, ALPHA / len(groups)
        group = [m for m in every if not any(t.why_withheld for t in verdicts[m.name])] or every
        tests = [test for each in group for test in verdicts[each.name]]
        withheld = _withheld(data, variants, tests)
        present = _with_values(group, combinations)
        entrants = [each for each in variants if each in present and each not in withheld]
        fair = combinations
        if any(may_depend_on_speed(data, each) for each in group):
            fair = [in_turns(data, each, entrants) for each in combinations]
        is_event = name in data.events
        if len(entrants) > 1 and (scores := scores_of(group, entrants, fair, is_event=is_event)):
            kept = [test for test in tests if withheld.isdisjoint((test.a, test.b))]
            yield Leaderboard(
                metric=name,
                places=places_in(name, scores, alpha),
                effects=effects_in(data, name, scores, alpha),
                scores=scores,
                withheld=[each for each in variants if each in withheld],
                without_values=[v for v in variants if v not in present and v not in withheld],
                cautions=[*dict.fromkeys(kind for test in kept for kind in test.cautions)],
            )


def places_in(metric: str, scores: Scores, alpha: float) -> list[Placing]:
    typical, failed = scores.typical.tolist(), scores.failed
    order = sorted(range(len(typical)), key=lambda at: (failed[at], typical[at]))
    gaps = [gaps_behind(scores.table, rival, alpha) for rival in order[:_MOST_RIVALS]]
    best, (low, high), places = order[0], gaps[0], []
    for ahead, at in enumerate(order):
        ratio = scores.ratio(typical[at] - typical[best], (low[at], high[at]))
        ratio = None if failed[at] or failed[best] else ratio
        places.append(
            Placing(
                metric=metric,
                variant=scores.variants[at],
                value=None if failed[at] else scores.value_of(at),
                ratio=ratio.value if ratio else None,
                ratio_ci=((1.0, 1.0) if at == best else ratio.interval) if ratio else None,
                may_be_best=all(least[at] <= _ROUNDING for least, _ in gaps[:ahead]),
                failed_in=failed[at],
            )
        )
    return places


def _with_values(metrics: Sequence[Metric], combinations: Sequence[Combination]) -> set[str]:
    return {
        variant
        for each in combinations
        for variant, cell in each.cells.items()
        if cell.own_failures or any(metric.name in cell.samples for metric in metrics)
    }


def _withheld(data: RunData, variants: Sequence[str], tests: Sequence[Overall]) -> set[str]:
    """Variants to leave out, so that no verdict among the rest is withheld."""
    pairs = {(test.a, test.b) for test in tests if test.why_withheld}
    out = {a for a, _ in pairs} if data.baseline is not None else set()
    while pairs := {pair for pair in pairs if out.isdisjoint(pair)}:
        counts = Counter(name for pair in pairs for name in pair)
        most = max(counts.values())
        out.update(name for name, count in counts.items() if count == most)
    # Without a majority, nothing says whose answers are right.
    disagree = any(test.why_withheld is CautionKind.DISAGREEMENT for test in tests)
    return set(variants) if disagree and 2 * len(out) >= len(variants) else out
