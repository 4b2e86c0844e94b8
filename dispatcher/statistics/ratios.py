"""The ratio of two medians, with a percentile bootstrap interval."""

from collections.abc import Sequence
from functools import lru_cache
from math import exp, fsum, log
from typing import TYPE_CHECKING

from msgspec import Struct

from dispatcher.statistics.samples import Sample, median

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RESAMPLES = 2000

# With fewer values, resampling shows less spread than there is.
FEWEST_FOR_INTERVAL = 4

LARGEST_LOG = 700.0  # exp() overflows soon after


class Ratio(Struct, frozen=True):
    value: float
    interval: tuple[float, float] | None = None  # 95%

    def inverted(self) -> "Ratio":
        if self.interval is None:
            return Ratio(1 / self.value)
        return Ratio(1 / self.value, (1 / self.interval[1], 1 / self.interval[0]))


def ratio_of_medians(pairs: Sequence[tuple[Sample, Sample]]) -> Ratio | None:
    """The first median over the second; for several pairs, the geometric mean of that.

    None unless every median is above 0. The same samples always give the same interval.
    """
    medians = [(median(a), median(b)) for a, b in pairs]
    if not medians or min(map(min, medians)) <= 0:
        return None
    logarithm = fsum(log(a) - log(b) for a, b in medians) / len(medians)
    if abs(logarithm) > LARGEST_LOG:
        return None
    value = medians[0][0] / medians[0][1] if len(pairs) == 1 else exp(logarithm)
    if any(len(sample) < FEWEST_FOR_INTERVAL for pair in pairs for sample in pair):
        return Ratio(value)
    if all(sample[0] == sample[-1] for pair in pairs for sample in pair):
        return Ratio(value, (value, value))
    return Ratio(value, _interval(pairs))


def _interval(pairs: Sequence[tuple[Sample, Sample]]) -> tuple[float, float] | None:
    import numpy as np

    logs = np.zeros(RESAMPLES)
    for index, (a, b) in enumerate(pairs):
        first, second = _resampled_medians(a, 2 * index), _resampled_medians(b, 2 * index + 1)
        if min(a[0], b[0]) <= 0 and min(first.min(), second.min()) <= 0:
            return None
        logs += np.log(first) - np.log(second)
    logs.sort()
    # With four values a side the percentiles are too narrow, whereas the whole range is right
    # 34 times in 35.
    scant = all(min(map(len, pair)) == FEWEST_FOR_INTERVAL for pair in pairs)
    tail = 1 if scant else RESAMPLES // 40
    low, high = logs[tail - 1] / len(pairs), logs[-tail] / len(pairs)
    return (exp(low), exp(high)) if max(-low, high) <= LARGEST_LOG else None


def _resampled_medians(sample: Sample, stream: int) -> "NDArray[np.float64]":
    """Each stream reads the same draws from its own offset, so they meet independent ones."""
    import numpy as np

    offset = stream % RESAMPLES
    lower, upper = _middle_places(len(sample))[:, offset : offset + RESAMPLES]
    values = np.array(sample)
    medians: NDArray[np.float64] = values[lower]
    if len(sample) % 2 == 0:
        medians = (medians + values[upper]) / 2
    return medians


@lru_cache(maxsize=256)
def _middle_places(n: int) -> "NDArray[np.intp]":
    """Where the two middle values of a resample lie in the sorted sample.

    The k-th smallest of n uniform draws follows Beta(k, n + 1 - k). Drawing that directly costs
    the same for any n, whereas scipy's bootstrap builds and sorts each resample.
    """
    import numpy as np

    random = np.random.default_rng(n)
    k = (n + 1) // 2
    lower = random.beta(k, n + 1 - k, 2 * RESAMPLES)
    upper = lower if n % 2 else lower + (1 - lower) * random.beta(1, n - k, 2 * RESAMPLES)
    return (np.array([lower, upper]) * n).astype(np.intp).clip(max=n - 1)
