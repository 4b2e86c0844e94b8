"""Scores on which all variants can be compared at once: the same trials of each, as one table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, isnan, log, nan
from typing import TYPE_CHECKING

from dispatcher.analysis.cells import Cell, Combination, Where
from dispatcher.analysis.data import COST
from dispatcher.statistics.failures import machine_failed
from dispatcher.statistics.metrics import Metric, values_of
from dispatcher.statistics.ratios import LARGEST_LOG, Ratio

if TYPE_CHECKING:
    from dispatcher.statistics.best_of_many import Floats

# So many combinations count as a sample of their kind, as they do for an overall verdict.
_MANY_COMBINATIONS = 8


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The smaller is the better. They are logarithms, unless some value is 0 or less."""

    variants: Sequence[str]
    typical: "Floats"  # of each variant: the mean over combinations of its median
    failed: Sequence[int]  # of each variant: the combinations in which its median is a failure
    table: "Floats"  # a row for each variant, and a column for each round
    combinations: int
    repetitions: int  # the fewest of a combination
    sign: int  # -1 where higher is better
    are_logs: bool
    size: float | None  # otherwise they are shares of this, if there is only one benchmark
    repeats: int = 0  # further combinations, which only repeat the values of others

    def value_of(self, variant: int) -> float | None:
        score = self.sign * float(self.typical[variant])
        if self.are_logs:
            return exp(min(score, LARGEST_LOG))
        return None if self.size is None else score * self.size

    @cached_property
    def logs(self) -> "tuple[Floats, Floats]":
        """`typical` and `table` as logarithms. The first is NaN for a variant that has none.

        A round's value may be 0, so the table has the tangent of the logarithm at the variant's
        mean. Intervals from it are those of the delta method.
        """
        import numpy as np

        if self.are_logs:
            return self.typical, self.table
        typical, table = self.sign * self.typical, self.sign * self.table
        known = (typical > 0) & ((means := table.mean(axis=1)) > 0)
        means = np.where(known, means, 1)[:, None]
        tangents = np.where(known[:, None], np.log(means) + table / means - 1, 0)
        return self.sign * np.log(np.where(known, typical, nan)), self.sign * tangents

    def ratio(self, gap: float, bounds: tuple[float, float]) -> Ratio | None:
        """The gap in `logs` is of medians. Its bounds are of means, so they widen to hold it."""
        if isnan(gap) or abs(gap) > LARGEST_LOG:
            return None
        value, ends = exp(self.sign * gap), (*bounds, gap)
        if max(map(abs, ends)) > LARGEST_LOG:
            return Ratio(value)
        ratios = [exp(self.sign * end) for end in ends]
        return Ratio(value, (min(ratios), max(ratios)))


def scores_of(
    metrics: Sequence[Metric],
    variants: Sequence[str],
    combinations: Sequence[Combination],
    horizons_s: Mapping[Where, float] | None = None,
) -> Scores | None:
    """Several metrics are a harness's benchmarks, and are averaged. None if nothing is shared.

    Only a time to an event has horizons.
    """
    import numpy as np

    sign = 1 if metrics[0].better == "lower" else -1
    blocks = {c.where: b for c in combinations if (b := _block(metrics, variants, c)) is not None}
    if not blocks:
        return None
    # A time to an event is cut off at the horizon, so its plain mean is the restricted mean.
    are_logs = not horizons_s and all(block.min() > 0 for block in blocks.values())
    middle, size = np.mean if horizons_s else np.median, None
    medians, by_repetition, failed = [], [], np.zeros(len(variants), int)
    for where, given in blocks.items():
        failed += (np.isinf(given).mean(axis=1) >= 0.5).any(axis=1)
        block = np.minimum(given, horizons_s[where]) if horizons_s else given
        is_failure = np.isinf(block)
        if are_logs:
            values = sign * np.log(block)
        else:  # each benchmark gets the same weight, whatever its size
            sizes = np.where(is_failure, 0, abs(block)).max(axis=(0, 1))
            values = sign * block / np.where(sizes, sizes, 1)
            size = float(sizes[0]) if len(blocks) == len(sizes) == 1 else None
        # A failure counts as twice as bad as the worst success.
        worst = np.where(is_failure, -inf, values).max(axis=(0, 1))
        values = np.where(is_failure, worst + (log(2) if are_logs else 1), values)
        medians.append(middle(values, axis=1).mean(axis=1))
        by_repetition.append(values.mean(axis=2))
    fewest = min(block.shape[1] for block in blocks.values())
    is_sample = len(blocks) >= _MANY_COMBINATIONS or len(blocks) > fewest
    return Scores(
        variants=variants,
        typical=np.mean(medians, axis=0),
        failed=failed.tolist(),
        table=np.transpose(medians)
        if is_sample
        else np.mean([each[:, :fewest] for each in by_repetition], axis=0),
        combinations=len(blocks),
        repetitions=fewest,
        sign=sign,
        are_logs=are_logs,
        size=size,
    )


def _block(
    metrics: Sequence[Metric], variants: Sequence[str], each: Combination
) -> "Floats | None":
    """Values by variant, repetition and metric, of the repetitions that every variant has."""
    import numpy as np

    if not all(name in each.cells for name in variants):
        return None
    trials = [_trials(metrics, each.cells[name]) for name in variants]
    if not (shared := sorted(set(trials[0]).intersection(*trials))):
        return None
    block = np.array([[own[key] for key in shared] for own in trials])
    is_absent = np.isnan(block)
    usable = np.isfinite(block).any(axis=(0, 1)) & ~is_absent.all(axis=1).any(axis=0)
    block = block[:, ~is_absent[:, :, usable].any(axis=(0, 2))]
    block = block[:, :, usable & np.isfinite(block).any(axis=(0, 1))]
    return block if block.size else None


def _trials(metrics: Sequence[Metric], cell: Cell) -> dict[tuple[int, int], list[float]]:
    """A failure is infinite, and a value that is only absent is NaN."""
    found, seen = {}, Counter[int]()
    for row in (each for each in cell.rows if not machine_failed(each)):
        values = {COST: row.cost_usd or nan} | values_of(row)
        seen[row.repetition] += 1
        found[row.repetition, seen[row.repetition]] = [
            values.get(metric.name, nan) if row.state == "done" else inf for metric in metrics
        ]
    return found
