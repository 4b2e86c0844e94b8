"""Where trials reach a limit: how many combinations each variant solves, how soon, its PAR-2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum, inf
from statistics import fmean

from msgspec import Struct

from dispatcher.analysis.cautions.answers import is_disputed
from dispatcher.analysis.cells import Cell, Combination
from dispatcher.analysis.data import RunData
from dispatcher.analysis.fixed import in_turns
from dispatcher.statistics.failures import ran_out_of_memory, timed_out
from dispatcher.statistics.samples import median


class Solved(Struct, frozen=True, kw_only=True):
    variant: str
    metric: str  # which time counts: `cpu_s` under a `cpu_timeout`, and else `wall_s`
    solved: int  # combinations in which most of its trials succeeded
    combinations: int  # that every variant has tried
    timeouts: int  # trials, as are the next two
    other_failures: int
    out_of_memory: int  # among the other failures
    par2_s: float  # the mean over combinations of the mean time, with a failure as twice the limit
    times_s: list[float]  # of each that it solved, rising: the median with failures last


class VirtualBest(Struct, frozen=True, kw_only=True):
    """What would come of choosing the best variant for each combination."""

    solved: int
    par2_s: float
    times_s: list[float]


@dataclass(frozen=True, kw_only=True)
class Solving:
    solved: Sequence[Solved]  # the best first
    virtual_best: VirtualBest
    medians_s: Mapping[
        str, Sequence[float]
    ]  # by variant, of each combination; infinite if unsolved
    limit_s: float  # the longest
    has_limit: bool  # otherwise the longest trial stands in for one


def solving_of(
    data: RunData, variants: Sequence[str], every: Sequence[Combination]
) -> Solving | None:
    """None unless a trial reached a limit and times count."""
    has_no_own_time = data.fixed_time or data.instrumented or data.is_grouped
    if has_no_own_time or not any(timed_out(row) or ran_out_of_memory(row) for row in data.rows):
        return None
    if any(is_disputed(data, each) for each in every):
        return None
    # A combination that a variant has not tried would count for or against the others.
    shared = [
        each
        for each in (in_turns(data, each, variants) for each in every)
        if all((c := each.cells.get(name)) and (c.done or c.own_failures) for name in variants)
    ]
    if len(shared) * len(variants) < 2:
        return None
    cells = {name: [each.cells[name] for each in shared] for name in variants}
    firsts = [[cell.rows[0].params for cell in each.cells.values()] for each in shared]
    metric, limit_of = "wall_s", data.timeout_of
    if all(data.cpu_timeout_of(params) for own in firsts for params in own):
        metric, limit_of = "cpu_s", data.cpu_timeout_of
    # The longest limit in a combination counts for all, or a short one would make failing cheap.
    limits = [max(limit_of(params) or 0.0 for params in own) for own in firsts]
    longest = max(limits) or max(row.wall_s or 0.0 for row in data.rows)
    medians = {name: [median(_times(c, metric, inf)) for c in cells[name]] for name in variants}
    costs = {
        name: [
            fmean(_times(cell, metric, 2 * (limit or longest)))
            for cell, limit in zip(cells[name], limits, strict=True)
        ]
        for name in variants
    }
    found = [_solved(name, metric, cells[name], medians[name], costs[name]) for name in variants]
    best = sorted(t for each in zip(*medians.values(), strict=True) if (t := min(each)) < inf)
    least = fmean(map(min, zip(*costs.values(), strict=True)))
    return Solving(
        solved=sorted(found, key=lambda each: each.par2_s),
        virtual_best=VirtualBest(solved=len(best), par2_s=least, times_s=best),
        medians_s=medians,
        limit_s=longest,
        has_limit=any(limits),
    )


def _solved(
    name: str, metric: str, cells: Sequence[Cell], medians: Sequence[float], costs: Sequence[float]
) -> Solved:
    rows = [row for cell in cells for row in cell.rows]
    times, timeouts = sorted(time for time in medians if time < inf), sum(map(timed_out, rows))
    return Solved(
        variant=name,
        metric=metric,
        solved=len(times),
        combinations=len(cells),
        timeouts=timeouts,
        other_failures=sum(cell.own_failures for cell in cells) - timeouts,
        out_of_memory=sum(map(ran_out_of_memory, rows)),
        par2_s=fsum(costs) / len(costs),
        times_s=times,
    )


def _times(cell: Cell, metric: str, failure_s: float) -> list[float]:
    """The CPU time of some trees is not known, and their wall time is the best guess."""
    done = (getattr(r, metric) or r.wall_s or 0.0 for r in cell.rows if r.state == "done")
    return [*sorted(done), *[failure_s] * cell.own_failures]
