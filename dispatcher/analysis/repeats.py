"""Finds a number that several combinations only repeat, such as one binary's size on each input.

Only a whole axis counts. Two combinations that merely happen to agree are still two.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import TypeVar

from dispatcher.analysis.cells import Combination, Where, grouped
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metrics import BUILT_IN
from dispatcher.statistics.samples import Sample

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Repeats:
    axes: Collection[str] = ()  # along these, no variant's values change

    def key(self, where: Where) -> Where:
        """Combinations with the same key count once."""
        return tuple(item for item in where if item[0] not in self.axes)

    def among(self, differences: Mapping[Where, float]) -> set[Where]:
        """All but the first of each key. An infinite difference is a failure, which is no copy."""
        places = [where for where, each in differences.items() if self.axes and isfinite(each)]
        return set(places) - set({self.key(where): where for where in reversed(places)}.values())

    def distinct(self, combinations: Iterable[Combination]) -> list[Combination]:
        """One for each key, and for each set of variants that ran or mostly failed there."""

        def kind(each: Combination) -> Hashable:
            cells = ((v, c.own_failures >= c.done) for v, c in each.cells.items() if c.rows)
            return self.key(each.where), *cells

        return [max(own, key=_fewest_done) for own in grouped(combinations, kind).values()]

    def once(
        self, scores: Iterable[tuple[Where, Mapping[str, _Value]]]
    ) -> list[Mapping[str, _Value]]:
        """The variants' scores in each combination, but for those that are copies."""
        return list({(self.key(where), *own.items()): own for where, own in scores}.values())


def repeats_of(
    data: RunData, metrics: Sequence[str], combinations: Sequence[Combination]
) -> Repeats:
    """What a trial finds or misses, and what we measure of it ourselves, is never a copy."""
    if len(combinations) < 2 or not {*BUILT_IN, *data.sets, *data.events}.isdisjoint(metrics):
        return Repeats()
    values = grouped({item for each in combinations for item in each.where}, lambda item: item[0])
    axes = [axis for axis, _ in combinations[0].where if len(values[axis]) > 1]
    if _merged(every := Repeats(axes), metrics, combinations):
        return every
    found, most = Repeats(), 0
    for axis in axes:
        if (merged := _merged(more := Repeats([*found.axes, axis]), metrics, combinations)) > most:
            found, most = more, merged
    return found


def _fewest_done(combination: Combination) -> int:
    return min((cell.done for cell in combination.cells.values() if cell.done), default=0)


def _merged(repeats: Repeats, metrics: Sequence[str], combinations: Sequence[Combination]) -> int:
    """How many samples repeat an earlier one with their key. It is 0 if any differs from that."""
    first: dict[tuple[Where, str, str], Sample] = {}
    samples = 0
    for each in combinations:
        key = repeats.key(each.where)
        for variant, metric in ((variant, name) for variant in each.cells for name in metrics):
            if own := each.sample(variant, metric):
                other, samples = first.setdefault((key, variant, metric), own), samples + 1
                if not (own[0] == own[-1] == other[0] == other[-1] or own == other):
                    return 0
    return samples - len(first)
