"""Lays out one metric of one combination: a strip of points for each variant, on a shared axis.

The template draws these. A matplotlib figure for each would take minutes at a thousand cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.analysis.cells import Combination
from dispatcher.reporting.wording import amount, amounts
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import Sample, median

WIDTH = 1000

# The heights that points take in turn, so that neighbours in value do not hide each other.
_LANES = (15, 9, 21, 12, 18, 6, 24)


@dataclass(frozen=True)
class Strip:
    variant: str
    count: int
    failed: int
    median: str = ""
    median_x: int = 0
    points: str = ""  # an SVG path with a dot for each value
    extent: str = ""


@dataclass(frozen=True)
class Panel:
    metric: Metric
    strips: Sequence[Strip]
    ticks: Sequence[tuple[int, str]]  # the least value and the greatest


def lay_out(metric: Metric, combination: Combination, most: int) -> Panel | None:
    """Show the first `most` variants. None if they have no value of this metric."""
    variants = list(combination.cells)[:most]
    samples = {
        name: sample for name in variants if (sample := combination.sample(name, metric.name))
    }
    # An event has its survival curves. As a dot, "not found" would look like a time.
    if not samples or any(metric.name in cell.found for cell in combination.cells.values()):
        return None
    low = min(sample[0] for sample in samples.values())
    high = max(sample[-1] for sample in samples.values())
    span = max(high - low, abs(high) * 1e-9, 1e-200)
    start = (low + high) / 2 - 0.54 * span

    def x_of(value: float) -> int:
        return round((value - start) / (1.08 * span) * WIDTH)

    def dots(sample: Sample) -> str:
        spots = [(x_of(value), _LANES[index % len(_LANES)]) for index, value in enumerate(sample)]
        return "".join([f"M{x} {y}h0" for x, y in dict.fromkeys(spots)])

    medians = amounts(metric.name, [median(sample) for sample in samples.values()])
    texts = dict(zip(samples, medians, strict=True))
    strips = []
    for name in variants:
        failed = combination.cells[name].failed
        if sample := samples.get(name, ()):
            extent = f"{amount(metric.name, sample[0], 4)} to {amount(metric.name, sample[-1], 4)}"
            middle = x_of(median(sample))
            strips.append(
                Strip(name, len(sample), failed, texts[name], middle, dots(sample), extent)
            )
        else:
            strips.append(Strip(name, 0, failed))
    ends = dict(zip(map(x_of, (low, high)), amounts(metric.name, [low, high]), strict=True))
    return Panel(metric, strips, list(ends.items()))
