"""Ratios of successive nights that are multiplied up, with an interval for their product.

A paired run stops when its estimate looks good enough, so its ratio leans towards its verdict, and
the sum of many would drift by itself. A step is taken from pairs that run whatever they show.
"""

from collections.abc import Iterable, Sequence
from math import fsum, isfinite, sqrt

from msgspec import Struct

from dispatcher.statistics.significance import ALPHA

_TRIMMED = 0.25
_FEWEST = 4


class NightlyChange(Struct, frozen=True, array_like=True, gc=False):
    """The log of a ratio. Those of different nights are independent."""

    size: float
    error: float | None = None  # its standard error; None with too few trials
    freedom: int = 1  # the degrees of freedom of that


class Sum(Struct, frozen=True, gc=False):
    size: float = 0.0
    variance: float = 0.0
    doubt: float = 0.0  # of the variance itself, as Welch and Satterthwaite sum it
    is_known: bool = True  # whether each step had an error


def running_sums(steps: Iterable[NightlyChange]) -> list[Sum]:
    sums, last = [], Sum()
    for step in steps:
        variance = (step.error or 0.0) ** 2
        last = Sum(
            last.size + step.size,
            last.variance + variance,
            last.doubt + variance * variance / step.freedom,
            last.is_known and step.error is not None,
        )
        sums.append(last)
    return sums


def change_of_pairs(logs: Sequence[float], *, trim_from: int = 0) -> NightlyChange | None:
    """The trimmed mean of a number of pairs that was fixed beforehand, with Yuen's error."""
    values = sorted(filter(isfinite, logs))
    if not values:
        return None
    cut = int(_TRIMMED * len(values)) if len(values) >= trim_from else 0
    kept = values[cut : len(values) - cut]
    size = fsum(kept) / len(kept)
    if len(values) < _FEWEST:
        return NightlyChange(size)
    drawn_in = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = fsum(drawn_in) / len(drawn_in)
    squares = fsum((value - mean) ** 2 for value in drawn_in)
    return NightlyChange(size, sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def margins(sums: Sequence[Sum], tests: int) -> list[float | None]:
    """Half the width of each one's interval. The chance that any of `tests` misses is `ALPHA`."""
    from scipy.special import stdtrit

    # Rounded down, since a quantile is slow to find.
    freedoms = [min(200, int(s.variance**2 / s.doubt + 1e-9)) if s.doubt else 1 for s in sums]
    quantiles = {each: float(stdtrit(each, 1 - ALPHA / 2 / tests)) for each in set(freedoms)}
    return [
        quantiles[freedom] * sqrt(each.variance) if each.is_known else None
        for each, freedom in zip(sums, freedoms, strict=True)
    ]
