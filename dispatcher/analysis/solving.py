"""Where trials time out: how many combinations each variant solves, how soon, and its PAR-2."""

from collections.abc import Sequence
from itertools import combinations
from math import fsum, inf

from msgspec import Struct

from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Cell, Combination
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import RunData
from dispatcher.statistics.failures import timed_out
from dispatcher.statistics.samples import median


class Solved(Struct, frozen=True, kw_only=True):
    variant: str
    solved: int  # combinations in which most of its trials succeeded
    combinations: int  # that every variant has tried
    timeouts: int  # trials, as is the next
    other_failures: int
    par2_s: float  # the mean over combinations of the mean time, with a failure as twice the limit
    times_s: list[float]  # of each that it solved, rising: the median with failures last


def solved_by(
    data: RunData,
    variants: Sequence[str],
    every: Sequence[Combination],
    tests: Sequence[Comparison],
) -> list[Solved]:
    """The best variant is first. There are none unless a trial timed out and times count."""
    has_no_own_time = data.fixed_time or data.instrumented or data.is_grouped
    if has_no_own_time or not any(map(timed_out, data.rows)):
        return []
    if any(test.why_withheld is CautionKind.DISAGREEMENT for test in tests):
        return []
    # A combination that a variant has not tried would count for or against the others.
    shared = [
        each
        for each in (_side_by_side(data, each) for each in every)
        if all((cell := each.cells.get(name)) and _times(cell, inf) for name in variants)
    ]
    # The longest limit in a combination counts for all, or a short one would make failing cheap.
    limits = [
        max(data.timeout_of(cell.rows[0].params) or 0.0 for cell in each.cells.values())
        for each in shared
    ]
    longest = max(limits, default=0.0)
    if len(shared) < 2 or not longest:
        return []
    found = []
    for name in variants:
        cells = [each.cells[name] for each in shared]
        times = sorted(time for cell in cells if (time := median(_times(cell, inf))) < inf)
        costs = [_times(c, 2 * (limit or longest)) for c, limit in zip(cells, limits, strict=True)]
        timeouts = sum(timed_out(row) for cell in cells for row in cell.rows)
        found.append(
            Solved(
                variant=name,
                solved=len(times),
                combinations=len(shared),
                timeouts=timeouts,
                other_failures=sum(cell.own_failures for cell in cells) - timeouts,
                par2_s=fsum(fsum(each) / len(each) for each in costs) / len(costs),
                times_s=times,
            )
        )
    return sorted(found, key=lambda each: each.par2_s)


def _side_by_side(data: RunData, each: Combination) -> Combination:
    """If a variant was added later, keep only the repetitions in which all took turns."""
    if len(data.launches) < 2:
        return each
    pairs = combinations([cell.rows for cell in each.cells.values() if cell.rows], 2)
    before = max((Sides(data, a, b).repetitions_before_both() for a, b in pairs), default=0)
    return each.only(lambda number: number > before, list(each.cells), data) if before else each


def _times(cell: Cell, failure_s: float) -> list[float]:
    return [*cell.samples.get("wall_s", ()), *[failure_s] * cell.own_failures]
