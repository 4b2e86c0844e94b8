"""The difference within each pair, and the scale that it is judged on."""

from collections.abc import Sequence
from math import isfinite, log

from dispatcher.statistics.samples import median

# Anything smaller is rounding. On this scale a difference counts by its sign alone.
LEAST_SCALE = 1e-12

_FIRST_ESTIMATE = 4


def relative_difference(a: float, b: float) -> float:
    """The log of `a` over `b`; with a value of 0 or less, the difference over their mean size.

    The two agree where they are small, so a threshold means the same for both. Swapping the
    sides only changes the sign, which is all that the test needs: a late 0 restarts nothing.
    """
    if a > 0 and b > 0:
        return log(a) - log(b)
    return 0.0 if a == b else 2 * (a - b) / (abs(a) + abs(b))


class Differences:
    """Each difference, with a scale that only the earlier ones went into.

    An infinite one is a pair that one side lost by failing. NaN is one that could be anything.
    """

    __slots__ = ("finite", "next_scale", "scales", "values")

    def __init__(self) -> None:
        self.values: list[float] = []
        self.scales: list[float] = []
        self.finite: list[float] = []
        self.next_scale = LEAST_SCALE

    def add(self, value: float) -> None:
        self.values.append(value)
        self.scales.append(self.next_scale)
        if not isfinite(value):
            return
        self.finite.append(value)
        n = len(self.finite)
        ends_ties = self.next_scale == LEAST_SCALE and abs(value - self.finite[0]) > LEAST_SCALE
        if n >= _FIRST_ESTIMATE and (n.bit_count() == 1 or ends_ties):
            self.next_scale = spread(self.finite)


def spread(values: Sequence[float]) -> float:
    """The median absolute deviation, among the values that do deviate.

    With a coarse clock most pairs tie. Counting those would make the scale 0, and each tie full
    evidence that the variants are close, although one step of the clock is not.
    """
    middle = median(sorted(values))
    deviations = sorted(d for value in values if (d := abs(value - middle)) > LEAST_SCALE)
    return median(deviations) if deviations else LEAST_SCALE
