"""Turns pairs that ran in many layouts into values of which no two share a layout.

Each side has layouts of its own, and a value treats both sides alike. Only earlier pairs decide how
many layouts it takes. So its difference is as symmetric as a pair's, and the test stays valid.
"""

from collections.abc import Callable
from math import inf, log, nan
from statistics import fmean
from typing import NamedTuple

from dispatcher.statistics.layout_spread import LayoutSpread
from dispatcher.statistics.metrics import Direction
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.differences import LEAST_SCALE, relative_difference
from dispatcher.statistics.sequential.evidence import EVIDENCE_TO_PASS, WEIGHTS
from dispatcher.statistics.sequential.order import Order
from measurer.shared.results import Row

# These were chosen in replay, on recorded and on made-up layouts.
_IN_A_MEAN = 6  # layouts of each side
_REVIEW_PERIOD = 12  # in layouts. A clear change is decided before the first review.
_REMEMBERED = 240
# Single layouts are good enough if they need half of what is left of so many. It is not
# `max_trials`, since raising that must not regroup the pairs that were read.
_ENOUGH_VALUES = 200
_LEAST_GAIN = 2.0  # means gain less against noise that comes in bursts


class Layout(NamedTuple):
    """That of one pair. Its number is the last repetition that may run it."""

    number: int
    repetition: int
    on_both_sides: bool = True  # a side that has no native program has no layouts


def layout_of(variant: Row, baseline: Row) -> Layout | None:
    number = variant.layout or baseline.layout
    return Layout(number, variant.repetition, variant.layout == baseline.layout) if number else None


class Value(NamedTuple):
    """A number for each side. It has none if its difference is infinite or NaN."""

    difference: float  # above 0 where the variant did worse
    sides: tuple[float, float] | None = None
    order: Order = 0
    scale: float | None = None  # of a mean over layouts, from earlier ones


def value_of(a: float, b: float, better: Direction, order: Order = 0) -> Value:
    return Value(relative_difference(*((a, b) if better == "lower" else (b, a))), (a, b), order)


class LayoutValues:
    def __init__(self, better: Direction, margin: float) -> None:
        self.layouts = 0  # that the values so far rest on
        self.merged = 0  # pairs that have made no value of their own
        self.spread = LayoutSpread()
        self._better, self._margin = better, margin
        self._running: dict[int, list[Value]] = {}  # by layout
        self._ended: list[Value] = []  # one for each layout of the next value
        self._earlier: list[Value] = []  # likewise, of the values before it
        self._size = 1  # of the next value, in layouts
        self._scale: float | None = None
        self._recent: list[int] = []  # how many pairs each of the last layouts served

    @property
    def pairs_per_value(self) -> float:
        return self._size * fmean(self._recent or [1])

    def add(self, pair: Value, layout: Layout) -> list[Value]:
        """Return the values that this pair completes."""
        self._running.setdefault(layout.number, []).append(pair)
        values = []
        for number in sorted(each for each in self._running if each <= layout.repetition):
            pairs = self._running.pop(number)
            self._recent = [*self._recent[-3:], len(pairs)]
            self.spread.add([each.difference for each in pairs if each.sides])
            self._ended.append(_merged(pairs, self._typical))
            if len(self._ended) == self._size:
                values.append(_merged(self._ended, self._mean)._replace(scale=self._scale))
                self.layouts += self._size
                self._earlier += (each for each in self._ended if each.sides)
                self._ended = []
                if layout.on_both_sides and not self.layouts % _REVIEW_PERIOD:
                    self._review()
        self.merged += 1 - len(values)
        return values

    def _review(self) -> None:
        """Move on to means for good, if they would have served far better on earlier layouts."""
        earlier = self._earlier[-_REMEMBERED:]
        if len(earlier) < 4 * _IN_A_MEAN:
            return
        middle = median(sorted(each.difference for each in earlier))
        starts = range(len(earlier) - _IN_A_MEAN + 1)
        means = (self._mean(earlier[n : n + _IN_A_MEAN]) for n in starts)
        of_means = [abs(each.difference - middle) for each in means]
        if self._size == 1:
            needed = _values_needed([abs(e.difference - middle) for e in earlier], self._margin)
            is_few = needed <= (_ENOUGH_VALUES - self.layouts) / 2
            if is_few or needed <= _LEAST_GAIN * _values_needed(of_means, self._margin):
                return
        self._size, self._scale = _IN_A_MEAN, _scale_of(of_means)

    def _typical(self, pairs: list[Value]) -> Value:
        """The mean of the middle half."""
        cut = (len(pairs) + 1) // 4
        return self._mean(sorted(pairs, key=lambda each: each.difference)[cut : len(pairs) - cut])

    def _mean(self, values: list[Value]) -> Value:
        """Not the best: that depends on the distances within an object file, which stay fixed."""
        if len(values) == 1:
            return values[0]
        a, b = zip(*(each.sides for each in values if each.sides), strict=True)
        return value_of(fmean(a), fmean(b), self._better)


def _merged(parts: list[Value], merge: Callable[[list[Value]], Value]) -> Value:
    """A few failures must not speak for many pairs."""
    measured = [each for each in parts if each.sides]
    if len(parts) == 1:
        return parts[0]
    if 2 * len(measured) > len(parts):
        return merge(measured)
    lead = sum((each.difference == inf) - (each.difference == -inf) for each in parts)
    return Value(lead * inf if lead else nan)


def _scale_of(offsets: list[float]) -> float:
    return max(median(sorted(offsets)), LEAST_SCALE)


def _values_needed(offsets: list[float], margin: float) -> float:
    """Roughly, to show that differences which scatter so far from their centre are in a margin."""
    scale = _scale_of(offsets)
    scores = [max(-1, min(1, (margin + way * each) / scale)) for each in offsets for way in (1, -1)]
    growth = fmean(scores) ** 2 / (2 * fmean(score * score for score in scores))
    return log(len(WEIGHTS) * EVIDENCE_TO_PASS) / max(growth, LEAST_SCALE)
