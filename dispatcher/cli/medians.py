"""The medians of a run whose rows are too many to hold."""

from array import array
from collections import defaultdict
from math import prod
from statistics import median

from dispatcher.analysis.data import RunData
from dispatcher.cli.output import table
from dispatcher.reporting.wording import amount, one_line
from dispatcher.statistics.metrics import values_of
from measurer.shared.results import Row

_MOST_METRICS = 5
_MOST_LINES = 40


class Medians:
    """There is a line for each cell if they are few, or else for each variant, or one for all."""

    def __init__(self, data: RunData) -> None:
        choices = (tuple(data.axes), data.compared, ())
        self._axes = next(c for c in choices if prod(len(data.values[a]) for a in c) <= _MOST_LINES)
        self._lines: dict[tuple[str, ...], dict[str, array[float]]] = {}
        self._metrics = {"wall_s": None}  # and the first others to be found

    def add(self, row: Row) -> None:
        if row.state != "done" or row.parent is not None:
            return
        key = tuple(row.params.get(axis, "") for axis in self._axes)
        line = self._lines.setdefault(key, defaultdict(lambda: array("d")))
        for metric, value in values_of(row).items():
            if metric in self._metrics or len(self._metrics) < _MOST_METRICS:
                self._metrics[metric] = None
                line[metric].append(value)

    def as_text(self) -> str:
        header = [*self._axes, *(f"median {one_line(metric)}" for metric in self._metrics)]
        rows = (
            [
                *map(one_line, key),
                *(amount(m, median(line[m])) if line[m] else "-" for m in self._metrics),
            ]
            for key, line in sorted(self._lines.items())
        )
        return table(header, rows, text_columns=len(self._axes))
