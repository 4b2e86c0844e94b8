"""A median for each cell, where nothing is compared or the rows are too many to hold."""

import statistics
from array import array
from collections import defaultdict
from itertools import repeat
from typing import Any

import msgspec

from dispatcher.cli.output import table
from dispatcher.config import Cells, Experiment
from dispatcher.config.sizes import machine_axes
from dispatcher.reporting.wording import amount, one_line
from measurer.shared.results import Row

MOST_METRICS = 5
_MOST_LINES = 40
_EMPTY = repeat("")


class _Line(msgspec.Struct):
    done: int = 0
    failed: int = 0
    values: dict[str, "array[float]"] = msgspec.field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )


class Medians:
    def __init__(self, experiment: Experiment) -> None:
        cells, compare = Cells(experiment), experiment.compare
        variants = cells.values(compare) if compare else ()
        self._axes: tuple[str, ...] = cells.axes
        keys: list[tuple[str, ...]]
        if len(cells) > _MOST_LINES:
            self._axes = (compare,) if compare and len(variants) <= _MOST_LINES else ()
            keys = [(variant,) for variant in variants] if self._axes else [()]
        else:
            keys = [tuple(cell.values()) for cell in cells]
        self._lines = {key: _Line() for key in keys}
        self._with_cost = bool(machine_axes(experiment))
        self._shown: dict[str, None] = {}  # the first metrics to be found
        self.has_more_metrics = False

    def add(self, row: Row) -> None:
        line, shown = self._lines[tuple(map(row.params.get, self._axes, _EMPTY))], self._shown
        if row.state != "done":
            line.failed += 1
            return
        line.done += 1
        values: dict[str, Any] = {"wall_s": row.wall_s}
        if self._with_cost:
            values["cost_usd"] = row.cost_usd
        values |= row.metrics
        if "wall_s" in row.metrics:
            values |= {"wall_s": row.wall_s, "metrics.wall_s": row.metrics["wall_s"]}
        for metric in shown if self.has_more_metrics else values:
            value = values.get(metric, "")
            if type(value) in (int, float) and abs(value) < 1e300:
                if metric in shown or len(shown) < MOST_METRICS:
                    shown[metric] = None
                    line.values[metric].append(value)
                else:
                    self.has_more_metrics = True

    def as_text(self) -> str:
        metrics = list(self._shown)
        header = [*self._axes, "done", "failed", *(f"median {one_line(m)}" for m in metrics)]
        rows = [
            [
                *map(one_line, key),
                f"{line.done:,}",
                f"{line.failed:,}",
                *(
                    amount(m, statistics.median(line.values[m])) if m in line.values else "-"
                    for m in metrics
                ),
            ]
            for key, line in self._lines.items()
        ]
        return table(header, rows, text_columns=len(self._axes))
