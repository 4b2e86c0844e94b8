"""The verdict on a harness's benchmarks as a whole, from each trial's own geometric mean.

The noise of single benchmarks largely cancels in that mean, so it shows a change that is too
small to show in any one of them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import geometric_mean

from msgspec import structs

from dispatcher.analysis.cells import Combination, grouped
from dispatcher.analysis.comparisons import Comparison, in_terms_of
from dispatcher.analysis.data import RunData
from dispatcher.analysis.overall import Overall
from dispatcher.statistics.metrics import Direction, Metric, values_of
from measurer.shared.results import Row

Group = tuple[str, Direction]  # a unit, and which way is better

_NEVER_REACHED = 1e-9  # as a precision, so that every pair is read


def means_of_a_harness(
    data: RunData,
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    comparisons: Sequence[Comparison],
    judge: Callable[[RunData], Sequence[Overall]],
) -> dict[Group, list[Overall]]:
    """Each mean's `combinations` is the number of benchmarks in it, over all combinations."""
    compared = (metric for metric in metrics if metric.compared and data.harness)
    by_group = grouped(compared, lambda metric: (data.kind_of(metric.name), metric.better))
    groups = {group: [m.name for m in each] for group, each in by_group.items() if len(each) > 1}
    if not groups:
        return {}
    withheld = {(test.place, test.metric) for test in comparisons if test.why_withheld}
    rows: list[Row] = []
    counts = dict.fromkeys(groups, 0)
    for each in combinations:
        members = {
            group: [n for n in names if (each.where, n) not in withheld and _is_whole(each, n)]
            for group, names in groups.items()
        }
        counts = {group: count + len(members[group]) for group, count in counts.items()}
        rows += (_with_means(row, members) for cell in each.cells.values() for row in cell.rows)

    directions = {_name(group): group[1] for group in groups if counts[group]}
    rule = data.rule and structs.replace(
        data.rule,
        gate=False,
        precision=_NEVER_REACHED,
        directions=directions,
        thresholds={},
        ignored=(),
        harness=False,
    )
    means = replace(
        data, rows=rows, rule=rule, decisions=(), directions=directions, ignored=("wall_s",)
    )
    means = replace(means, holds_means=True)
    found = grouped(judge(means) if directions else (), lambda each: each.metric)
    return {
        group: [
            structs.replace(
                each,
                metric=group[0],
                combinations=counts[group],
                verdict=in_terms_of(max(by_group[group], key=lambda m: m.assumed), each.verdict),
            )
            for each in found[_name(group)]
        ]
        for group in groups
    }


def _name(group: Group) -> str:
    return f"{group[1]} {group[0]}"


def _is_whole(combination: Combination, metric: str) -> bool:
    """Whether every success has a value above 0. Otherwise the means would not be comparable."""
    samples = ((cell, cell.samples.get(metric, ())) for cell in combination.cells.values())
    return all(len(s) == cell.done and (not s or s[0] > 0) for cell, s in samples)


def _with_means(row: Row, members: Mapping[Group, Sequence[str]]) -> Row:
    values = values_of(row) if row.state == "done" else {}
    means = {
        _name(group): geometric_mean(values[name] for name in names)
        for group, names in members.items()
        if names and values
    }
    return structs.replace(row, metrics=means, snapshots=())
