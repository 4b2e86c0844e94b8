"""Sorts the values of finished trials into cells."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import TypeVar

from dispatcher.analysis.data import COST, RunData
from dispatcher.statistics.failures import variant_failed
from dispatcher.statistics.fewest import too_many_pairs
from dispatcher.statistics.metrics import Metric, values_of
from dispatcher.statistics.samples import Sample
from measurer.shared.results import Row

Where = tuple[tuple[str, str], ...]


_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class Cell:
    """One variant in one combination of the other axes."""

    def __init__(self) -> None:
        self.done = 0
        self.failed = 0
        self.own_failures = 0  # those that no machine caused
        self.rows: list[Row] = []
        self.samples: dict[str, list[float]] = {}
        self.found: dict[str, int] = {}  # for each time to an event: in how many trials it came

    def fill(self, rows: list[Row], data: RunData) -> None:
        done = [row for row in rows if row.state == "done"]
        self.rows, self.done, self.failed = rows, len(done), len(rows) - len(done)
        self.own_failures = sum(variant_failed(row) for row in rows if row.state != "done")
        self.samples = _samples([values_of(row) for row in done])
        for event in filter(self.samples.__contains__, data.events):
            if horizon := data.horizons.get((place_of(data, rows[0].params)[0], event)):
                self.found[event] = bisect_right(self.samples[event], horizon.time_s)
        if data.compares_cost and (costs := [r.cost_usd for r in done if r.cost_usd is not None]):
            self.samples[COST] = sorted(costs)


@dataclass(frozen=True)
class Combination:
    """One value of each axis but `compare`, with its variants in the file's order."""

    where: Where
    cells: Mapping[str, Cell]

    def sample(self, variant: str, metric: str) -> Sample:
        return self.cells[variant].samples.get(metric, ())

    def only(
        self, is_kept: Callable[[int], bool], variants: Sequence[str], data: RunData
    ) -> "Combination":
        """These variants, with only some of their repetitions."""
        cells = {variant: Cell() for variant in variants}
        for variant, cell in cells.items():
            rows = self.cells[variant].rows
            cell.fill([row for row in rows if is_kept(row.repetition)], data)
        return Combination(self.where, cells)

    def scores(self, variant: str, metric: Metric) -> Sample:
        """The values, and for each failure one that is worse than any."""
        values, failures = self.sample(variant, metric.name), self.cells[variant].own_failures
        if not failures:
            return values
        if metric.better == "lower":
            return [*values, *[inf] * failures]
        return [*[-inf] * failures, *values]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> defaultdict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def compares_only_the_first(data: RunData, combinations: Sequence[Combination]) -> bool:
    return data.baseline is None and too_many_pairs([len(each.cells) for each in combinations])


def place_of(data: RunData, params: Mapping[str, str]) -> tuple[Where, str]:
    """A trial's combination and its variant. An axis that came after the trial is empty in it."""
    where = [(axis, params.get(axis, "")) for axis in data.axes if axis not in data.compared]
    return tuple(where), data.variant_of(params)


def gather(data: RunData) -> tuple[tuple[str, ...], tuple[Combination, ...]]:
    """Return the variants and the combinations.

    Child trials are left out. They are parts of their parent's work, not further repetitions.
    """
    found: dict[Where, dict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    for row in data.rows:
        if row.parent is not None:
            continue
        where, variant = place_of(data, row.params)
        found[where][variant].rows.append(row)
    for params in (*data.cells, *(curve.params for curve in data.live)):
        where, variant = place_of(data, params)
        found[where].setdefault(variant, Cell())

    for cells in found.values():
        for cell in cells.values():
            cell.fill(cell.rows, data)
    seen = sorted({variant for cells in found.values() for variant in cells})
    variants = tuple(dict.fromkeys([*data.variants, *seen]))
    position = {variant: index for index, variant in enumerate(variants)}
    combinations = tuple(
        Combination(where, dict(sorted(found[where].items(), key=lambda item: position[item[0]])))
        for where in sorted(found, key=_natural_order)
    )
    return variants, combinations


def _samples(trials: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {}
    for trial in trials:
        for name, value in trial.items():
            samples.setdefault(name, []).append(value)
    return {name: sorted(sample) for name, sample in samples.items()}


def _natural_order(where: Where) -> list[tuple[str, int, str]]:
    """The same order whichever trial ended first, with 2 before 10 and file-2 before file-10."""
    return [(value.rstrip("0123456789"), len(value), value) for _, value in where]
