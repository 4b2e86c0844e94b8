"""Finds an axis whose values are amounts, and gathers each metric along it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dispatcher.analysis.cells import Cell, Where
from dispatcher.analysis.changes import often_failed
from dispatcher.analysis.result import Analysis
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import Sample

_FEWEST_VALUES = 3
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?([eE][-+]?\d{1,2})?", re.ASCII)
# Their numbers are names.
_NO_AMOUNTS = {"seed", "id", "instance", "revision", "version"}


class Point(NamedTuple):
    x: float
    sample: Sample  # empty where there is no value, or failures would make it flatter
    failed: bool


@dataclass(frozen=True)
class Scaling:
    axis: str
    metric: Metric
    where: Where  # the other axes
    lines: Mapping[str | None, Sequence[Point]]  # by variant, unless the variants are the axis


def scalings(analysis: Analysis, metrics: Sequence[Metric]) -> Iterator[Scaling]:
    """Along the axis with the most values."""
    compare = analysis.data.compare
    cells = [
        (dict(each.where) | ({compare: variant} if compare else {}), cell)
        for each in analysis.combinations
        for variant, cell in each.cells.items()
    ]
    values = {axis: {params[axis] for params, _ in cells} for axis in analysis.data.axes}
    numeric = [axis for axis in values if _are_amounts(axis, values[axis])]
    if not numeric:
        return
    axis = max(numeric, key=lambda name: (len(values[name]), name != compare))
    groups: dict[Where, dict[str | None, dict[float, Cell]]] = defaultdict(dict)
    for params, cell in cells:
        where = tuple(item for item in params.items() if item[0] not in (axis, compare))
        variant = None if compare in (None, axis) else params[compare or ""]
        groups[where].setdefault(variant, {})[float(params[axis])] = cell
    for metric in metrics:
        for where, by_variant in groups.items():
            lines = {
                variant: [_point(x, along[x], metric) for x in sorted(along)]
                for variant, along in by_variant.items()
            }
            if any(sum(bool(point.sample) for point in line) > 1 for line in lines.values()):
                yield Scaling(axis, metric, where, lines)


def _are_amounts(axis: str, values: set[str]) -> bool:
    if axis.lower() in _NO_AMOUNTS or not all(map(_NUMBER.fullmatch, values)):
        return False
    return len(set(map(float, values))) == len(values) >= _FEWEST_VALUES  # 3.1 and 3.10 are names


def _point(x: float, cell: Cell, metric: Metric) -> Point:
    sample = cell.samples.get(metric.name, ())
    failed = often_failed(cell.own_failures, len(sample))
    return Point(x, () if failed else sample, failed)
