"""The values of one metric in one cell."""

from collections.abc import Sequence

Sample = Sequence[float]  # in rising order


def median(sample: Sample) -> float:
    return (sample[(len(sample) - 1) // 2] + sample[len(sample) // 2]) / 2
