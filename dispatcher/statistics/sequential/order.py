"""What the order within a pair does to its difference."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Literal

from dispatcher.statistics.samples import median
from measurer.shared.results import Row

Order = Literal[1, 0, -1]  # the variant ran first, it is not known, or the baseline ran first
ByOrder = Mapping[Order, Sequence[float]]  # differences, above 0 where the variant did worse

CLEAR = 2.5  # standard errors, at which a carry-over counts as shown


def order_of(variant: Row, baseline: Row) -> Order:
    a, b = variant.started_at, baseline.started_at
    return 0 if a is None or b is None or a == b else 1 if a < b else -1


def order_effect(differences: ByOrder) -> float:
    """How much worse a side does for running first, or 0 unless that stands out from the noise."""
    first, second = differences[1], differences[-1]
    if min(len(first), len(second)) < 2:
        return 0.0
    (middle_1, off_1), (middle_2, off_2) = _deviations(first), _deviations(second)
    effect = (middle_1 - middle_2) / 2
    error = median(sorted(off_1 + off_2)) * sqrt(1 / len(first) + 1 / len(second))
    return effect if abs(effect) > 3 * error else 0.0


def carry_over(differences: ByOrder, least: float) -> float:
    """The signs, in standard errors, that a side leads by over `least` by harming the next run.

    It then wins clearly whenever it runs first. When it runs second, the other side has often had
    no run of it just before, and those pairs are level.
    """
    for order in (1, -1):
        first, second = differences[order], differences[-1 if order == 1 else 1]
        if len(first) < 2:
            continue
        middle, off = _deviations(first)
        if (lead := -order * middle) > max(least, 2 * median(sorted(off))):
            rare, level = (sum(abs(d) < lead / 3 for d in each) for each in (first, second))
            if level > rare and 8 * level >= len(second):
                return (level - rare) / sqrt(level + rare)
    return 0.0


def _deviations(values: Sequence[float]) -> tuple[float, list[float]]:
    middle = median(sorted(values))
    return middle, [abs(value - middle) for value in values]
