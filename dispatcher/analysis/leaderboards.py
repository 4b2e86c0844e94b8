"""All variants in order, and which of them may be the best."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from dispatcher.analysis.cautions.evidence import may_depend_on_speed
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Cell, Combination, grouped
from dispatcher.analysis.data import RunData
from dispatcher.analysis.effects import ValueEffect, effects_in
from dispatcher.analysis.findings import first_blocks
from dispatcher.analysis.fixed import in_turns
from dispatcher.analysis.means import Group
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.repeats import repeats_of
from dispatcher.analysis.scores import Scores, scores_of
from dispatcher.analysis.suites import whole_repetitions
from dispatcher.statistics.best_of_many import gaps_behind
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.sequential.benchmarks import benchmarks_with
from dispatcher.statistics.shares import SET_ASIDE
from dispatcher.statistics.significance import ALPHA
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import BENCHMARK_ERROR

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
    broken: Sequence[str]  # variants in which a harness's benchmark failed
    left_out: int  # a harness's benchmarks that the order does not rest on
    cautions: Sequence[CautionKind]


def leaderboards_of(
    data: RunData,
    variants: Sequence[str],
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    overall: Sequence[Overall],
    means: Mapping[Group, Sequence[Overall]],
) -> Iterator[Leaderboard]:
    """One for each metric, or unit of a harness, of which it is known which way is better."""
    ranked = (m for m in metrics if m.compared and not m.assumed)
    groups = grouped(ranked, lambda metric: (data.kind_of(metric.name), metric.better))
    verdicts = grouped(overall, lambda each: each.metric)
    as_run, combinations = combinations, whole_repetitions(data, combinations)[1]
    if last := first_blocks(data):  # later blocks lack the variants that were decided
        combinations = [c.only(lambda n: n <= last, list(c.cells), data) for c in combinations]
    for (unit, better), every in groups.items():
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
        horizons_s = {where: h.time_s for (where, of), h in data.horizons.items() if of == name}
        if len(entrants) > 1 and (scores := scores_of(group, entrants, fair, horizons_s)):
            distinct = repeats_of(data, [each.name for each in group], fair).distinct(fair)
            if len(distinct) < len(fair) and (once := scores_of(group, entrants, distinct)):
                repeats = scores.combinations - once.combinations
                scores = replace(once, failed=scores.failed, repeats=repeats)
            kept = [test for test in tests if withheld.isdisjoint((test.a, test.b))]
            of_pairs = means.get((unit, better), ()) if len(every) > 1 else tests
            broken = _broken(every, entrants, as_run if data.harness else ())
            failed = [max(n, broken[v]) for v, n in zip(entrants, scores.failed, strict=True)]
            scores, sound = replace(scores, failed=failed), set(entrants) - set(broken)
            losers = {t.rival_of(t.winner) for t in of_pairs if t.winner and t.winner in sound}
            # The scores lack the benchmark that failed, so no test on them would rule these out.
            losers.update(broken if sound else ())
            partial = _partial(group, entrants, as_run) if len(every) > 1 else 0
            yield Leaderboard(
                metric=name,
                # The verdicts on pairs may err too, and they take the rest of `alpha`.
                places=_places(name, scores, alpha * SET_ASIDE, losers),
                effects=effects_in(data, name, scores, alpha),
                scores=scores,
                withheld=[each for each in variants if each in withheld],
                without_values=[v for v in variants if v not in present and v not in withheld],
                broken=list(broken),
                left_out=len(every) - len(group) + partial,
                cautions=[*dict.fromkeys(kind for test in kept for kind in test.cautions)],
            )


def _places(metric: str, scores: Scores, alpha: float, losers: Collection[str]) -> list[Placing]:
    """The `losers` of a verdict are ruled out, and none of them leads."""
    failed, means = scores.failed, scores.table.mean(axis=1)
    # The medians of small counts often tie.
    order = sorted(range(len(failed)), key=lambda at: (failed[at], scores.typical[at], means[at]))
    best = min(order, key=lambda at: scores.variants[at] in losers)
    order.sort(key=lambda at: at != best)
    gaps = [gaps_behind(scores.table, rival, alpha)[0] for rival in order[:_MOST_RIVALS]]
    logs, table = scores.logs
    (low, high), places = gaps_behind(table, best, alpha), []
    for ahead, at in enumerate(order):
        ratio = scores.ratio(float(logs[at] - logs[best]), (low[at], high[at]))
        ratio = None if failed[at] or failed[best] else ratio
        is_out = scores.variants[at] in losers or any(gap[at] > _ROUNDING for gap in gaps[:ahead])
        places.append(
            Placing(
                metric=metric,
                variant=scores.variants[at],
                value=None if failed[at] else scores.value_of(at),
                ratio=ratio.value if ratio else None,
                ratio_ci=((1.0, 1.0) if at == best else ratio.interval) if ratio else None,
                may_be_best=at == best or not is_out,
                failed_in=failed[at],
            )
        )
    return places


def _broken(
    metrics: Sequence[Metric], variants: Sequence[str], combinations: Sequence[Combination]
) -> Counter[str]:
    """In how many combinations each variant mostly fails a benchmark that another one measured."""
    found = Counter[str]()
    for each in combinations:
        measured = [
            m.name for m in metrics if any(m.name in c.samples for c in each.cells.values())
        ]
        found.update(v for v in variants if v in each.cells and _fails(each.cells[v], measured))
    return found


def _fails(cell: Cell, metrics: Sequence[str]) -> bool:
    errors = Counter(name for row in cell.rows for name in benchmarks_with(row, BENCHMARK_ERROR))
    return bool(errors) and any(
        errors[benchmark_and_unit(name)[0]] >= max(1, len(cell.samples.get(name, ())))
        for name in metrics
    )


def _partial(
    metrics: Sequence[Metric], variants: Sequence[str], combinations: Sequence[Combination]
) -> int:
    """How many of the metrics only some variants of a combination have."""
    ran = [[c for v in variants if (c := each.cells.get(v)) and c.done] for each in combinations]
    return sum(any(len({m.name in c.samples for c in own}) > 1 for own in ran) for m in metrics)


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
