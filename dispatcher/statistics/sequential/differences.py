"""The difference within each pair, and the scale that it is judged on."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, isfinite, log

from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.order import Order, order_effect

# Anything smaller is rounding. On this scale a difference counts by its sign alone.
LEAST_SCALE = 1e-12

_FIRST_ESTIMATE = 4
# The order effect is estimated after each of so many pairs, and then once in so many.
_ORDER_PERIOD = 16
# A metric that deviates in at most one of so many pairs is constant, apart from strays.
_PAIRS_PER_STRAY = 16


def relative_difference(a: float, b: float) -> float:
    """The log of `a` over `b`; with a value of 0 or less, the difference over their mean size.

    The two agree where they are small, so a threshold means the same for both. Swapping the
    sides only changes the sign, which is all that the test needs: a late 0 restarts nothing.
    """
    if a > 0 and b > 0:
        return log(a) - log(b)
    return 0.0 if a == b else 2 * (a - b) / (abs(a) + abs(b))


class Differences:
    """Each difference, with an order effect and a scale that only the earlier ones went into.

    An infinite one is a pair that one side lost by failing. NaN is one that could be anything.
    """

    __slots__ = (
        *("_effect", "_far", "by_order", "far_lead", "finite"),
        *("next_scale", "orders", "scales", "starts", "values"),
    )

    def __init__(self, far: float = inf) -> None:
        self.values: list[float] = []
        self.scales: list[float] = []
        self.starts = [0]  # the indexes at which the evidence is levelled
        self.orders: list[Order] = []
        self.by_order: dict[Order, list[float]] = {1: [], 0: [], -1: []}  # as measured
        self.finite: list[float] = []  # less the latest estimate of the order effect
        self.far_lead = 0  # how many more of those are above `far` than below `-far`
        self.next_scale = LEAST_SCALE
        self._effect, self._far = 0.0, far

    def add(self, measured: float, order: Order = 0) -> None:
        value = measured - order * self._effect
        self.values.append(value)
        self.scales.append(self.next_scale)
        self.orders.append(order)
        if not isfinite(value):
            return
        self.by_order[order].append(measured)
        self.finite.append(value)
        self.far_lead += (value > self._far) - (value < -self._far)
        n = len(self.finite)
        is_new = (n <= _ORDER_PERIOD or not n % _ORDER_PERIOD) and self._estimate_order_effect()
        ends_ties = self.next_scale == LEAST_SCALE and abs(value - self.finite[0]) > LEAST_SCALE
        if n >= _FIRST_ESTIMATE and (n.bit_count() == 1 or ends_ties or is_new):
            self.next_scale = spread(self.finite)

    def stretches(self) -> list[list[tuple[float, float]]]:
        scaled = list(zip(self.values, self.scales, strict=True))
        return [scaled[start:end] for start, end in pairwise([*self.starts, len(scaled)])]

    def latest(self) -> list[float]:
        """The best that is known of each pair, in no order, with those that a side lost."""
        return [*self.finite, *(value for value in self.values if abs(value) == inf)]

    def _estimate_order_effect(self) -> bool:
        """Return whether the estimate changed."""
        if (effect := order_effect(self.by_order)) == self._effect:
            return False
        self._effect = effect
        self.finite = [d - order * effect for order, each in self.by_order.items() for d in each]
        self.far_lead = sum((d > self._far) - (d < -self._far) for d in self.finite)
        return True


def spread(values: Sequence[float]) -> float:
    """The median absolute deviation, among the values that do deviate, unless they are strays.

    With a coarse clock most pairs tie. Counting those would make the scale 0, and each tie full
    evidence that the variants are close, although one step of the clock is not.
    """
    middle = median(sorted(values))
    deviations = sorted(d for value in values if (d := abs(value - middle)) > LEAST_SCALE)
    return median(deviations) if len(deviations) * _PAIRS_PER_STRAY > len(values) else LEAST_SCALE
