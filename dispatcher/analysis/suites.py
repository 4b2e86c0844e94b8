"""A `suite` under `trials: auto`, whose trials each run only a group of its benchmarks.

The n-th pair of every benchmark has the repetition n, whichever group it ran in.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from dispatcher.analysis.cells import Combination, Where, gather, grouped
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metrics import metrics_to_decide
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import Row

Place = tuple[Where, str]  # a combination and a variant

# It stands in for the benchmarks where neither side could be built, so that the failure has rows.
_UNKNOWN = ""


def benchmarks_to_compare(
    lists: Mapping[Place, Collection[str]], baseline: str
) -> dict[Place, list[str]]:
    """For each variant but the baseline, those that either of the two has.

    A side with no list failed to build, and one benchmark is enough to show that.
    """
    chosen = {}
    for (where, variant), own in lists.items():
        if variant != baseline:
            other = lists[where, baseline]
            both = list(dict.fromkeys([*other, *own])) or [_UNKNOWN]
            chosen[where, variant] = both if own and other else both[:1]
    return chosen


def for_each_benchmark(data: RunData, chosen: Mapping[Place, Sequence[str]]) -> RunData:
    """With the rule for one benchmark, which shares the chance of an error with all the others."""
    assert data.rule
    candidates = max(1, sum(map(len, chosen.values())))
    return replace(data, rule=structs.replace(data.rule, candidates=candidates))


def part_of(row: Row, benchmark: str) -> Row:
    """The row as if its trial had run only this benchmark."""
    own = {name: v for name, v in row.metrics.items() if benchmark_and_unit(name)[0] == benchmark}
    return row if len(own) == len(row.metrics) else structs.replace(row, metrics=own)


def rows_by_benchmark(rows: Iterable[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        for benchmark in row.benchmarks or ():
            found.setdefault(benchmark, []).append(row)
    return found


def whole_repetitions(
    data: RunData, combinations: Sequence[Combination]
) -> tuple[RunData, Sequence[Combination]]:
    """The run as if each trial had run the whole suite, for means and ranks over its benchmarks.

    Only the repetitions that every compared benchmark has are left. Any other run stays as it is.
    """
    if not (data.rule and data.rule.suite):
        return data, combinations
    rows = []
    for each in combinations:
        measured = [_compared(data.rule, cell.samples) for cell in each.cells.values() if cell.done]
        shared = set.intersection(*measured) if measured else set()
        for cell in each.cells.values():
            relevant = (row for row in cell.rows if not shared.isdisjoint(row.benchmarks or ()))
            for parts in grouped(relevant, lambda row: row.repetition).values():
                if shared <= {name for row in parts for name in row.benchmarks or ()}:
                    rows.append(_joined(parts))
    whole = replace(data, rows=rows, rule=structs.replace(data.rule, suite=False))
    return whole, gather(whole)[1]


def _compared(rule: Rule, found: Collection[str]) -> set[str]:
    names = (metric.name for metric in metrics_to_decide(rule, found))
    return {benchmark_and_unit(name)[0] for name in names if name in found}


def _joined(parts: Sequence[Row]) -> Row:
    """Each part had an order, a machine and cores of its own, so the whole has none."""
    first = min(parts, key=lambda row: (row.state == "done", row.benchmarks))
    metrics = {name: value for row in parts for name, value in row.metrics.items()}
    return structs.replace(
        first, metrics=metrics, benchmarks=None, started_at=None, host=None, cpus=None
    )
