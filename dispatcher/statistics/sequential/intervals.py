"""Where the differences are centred: the points that the evidence has never ruled out."""

from collections.abc import Callable, Sequence
from math import inf, isfinite

from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.differences import LEAST_SCALE, Differences, spread
from dispatcher.statistics.sequential.evidence import ABOVE, BELOW, Side, ever_reaches


def interval(
    differences: Differences, needed: float, tolerance: float = LEAST_SCALE
) -> tuple[float, float]:
    """An end is infinite until there is evidence for one. The ends cross if the effect changed.

    A larger `tolerance` saves time, and moves each end outwards by at most that much.
    """
    stretches = differences.stretches()

    def rules_out(side: Side, point: float) -> bool:
        return ever_reaches(needed, side, point, stretches)

    reach = _reach(differences, max(differences.scales, default=0.0))
    low = _last(lambda point: rules_out(ABOVE, point), reach, tolerance)
    return low, -_last(lambda point: rules_out(BELOW, -point), reach, tolerance)


def centre(differences: Differences) -> float:
    """The point at which the scores cancel: Huber's estimate. It needs a finite difference."""
    values, scale = differences.latest(), spread(differences.finite)
    # They may cancel over a whole stretch, up to rounding. Take its middle.
    reach = _reach(differences, scale)
    low = _last(lambda point: _balance(values, scale, point) > 1e-12, reach)
    high = -_last(lambda point: _balance(values, scale, -point) < -1e-12, reach)
    return (low + high) / 2


def is_centred_above(differences: Differences, point: float) -> bool:
    """Whether both the median and `centre` are above the point. This needs no bisection."""
    values = differences.latest()
    if not values or not median(sorted(values)) > point:
        return False
    return not differences.finite or _balance(values, spread(differences.finite), point) > 0


def _balance(values: Sequence[float], scale: float, point: float) -> float:
    total = 0.0
    for value in values:
        score = (value - point) / scale
        total += 1.0 if score > 1.0 else score if score > -1.0 else -1.0
    return total


def _reach(differences: Differences, scale: float) -> float:
    """No score changes further from 0 than this."""
    values = filter(isfinite, [*differences.values, *differences.finite])
    return max(map(abs, values), default=0.0) + scale + LEAST_SCALE


def _last(holds: Callable[[float], bool], reach: float, tolerance: float = LEAST_SCALE) -> float:
    """Bisect for the point up to which something holds."""
    low, high = -reach, reach
    if not holds(low):
        return -inf
    if holds(high):
        return inf
    while high - low > tolerance * max(1.0, abs(low)):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
