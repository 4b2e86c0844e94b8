"""Finds an axis whose values are amounts or releases, and gathers each metric along it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dispatcher.analysis.cells import Cell, Where
from dispatcher.analysis.changes import often_failed
from dispatcher.analysis.result import Analysis
from dispatcher.config.repository import AXIS
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import Sample, median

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
    names: Sequence[str] = ()  # of the places 0, 1 and so on, if the values are no amounts


def scalings(analysis: Analysis, metrics: Sequence[Metric]) -> Iterator[Scaling]:
    """Along the axis with the most values."""
    compared, cells = analysis.data.compared, _cells(analysis)
    values = {axis: {params[axis] for params, _ in cells} for axis in analysis.data.axes}
    if numeric := [axis for axis in values if _are_amounts(axis, values[axis])]:
        axis = max(numeric, key=lambda name: (len(values[name]), name not in compared))
        yield from _along(analysis, metrics, axis, {each: float(each) for each in values[axis]})


def releases(analysis: Analysis, metrics: Sequence[Metric]) -> Iterator[Scaling]:
    """Along the tags of `revision: {tags: GLOB}`, one step apart. What moved most comes first."""
    if analysis.data.has_tags:
        tags = tuple(filter(None, analysis.data.values[AXIS]))
        found = _along(analysis, metrics, AXIS, {tag: x for x, tag in enumerate(tags)})
        for each in sorted(found, key=_movement, reverse=True):
            yield replace(each, names=tags)


def _movement(scaling: Scaling) -> float:
    """The widest range of a line's medians, as a share of the largest one."""
    lines = ([median(p.sample) for p in line if p.sample] for line in scaling.lines.values())
    return max((max(own) - min(own)) / (max(map(abs, own)) or 1) for own in lines if own)


def _cells(analysis: Analysis) -> list[tuple[dict[str, str], Cell]]:
    compare = analysis.data.compare
    if isinstance(compare, tuple):
        return [
            (dict(each.where) | {axis: cell.rows[0].params.get(axis, "") for axis in compare}, cell)
            for each in analysis.combinations
            for cell in each.cells.values()
            if cell.rows
        ]
    return [
        (dict(each.where) | ({compare: variant} if compare else {}), cell)
        for each in analysis.combinations
        for variant, cell in each.cells.items()
    ]


def _along(
    analysis: Analysis, metrics: Sequence[Metric], axis: str, xs: Mapping[str, float]
) -> Iterator[Scaling]:
    data = analysis.data
    # Along a compared axis, a line joins several variants and has the colour of none.
    has_variants = bool(data.compared) and axis not in data.compared
    hidden = data.compared if has_variants else ()
    groups: dict[Where, dict[str | None, dict[float, Cell]]] = defaultdict(dict)
    for params, cell in _cells(analysis):
        where = tuple(item for item in params.items() if item[0] not in (axis, *hidden))
        variant = data.variant_of(params) if has_variants else None
        if params[axis] in xs:
            groups[where].setdefault(variant, {})[xs[params[axis]]] = cell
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
