"""Whether what a caution saw is large enough to reverse a verdict."""

from collections.abc import Callable, Hashable, Sequence
from math import inf, isclose, log
from statistics import fmean, median, median_low

from dispatcher.analysis import events
from dispatcher.analysis.cautions.conditions import waited
from dispatcher.analysis.cautions.evidence import Evidence
from dispatcher.analysis.cells import grouped
from dispatcher.analysis.changes import ONE_FAILURE_IN
from dispatcher.analysis.data import COST
from dispatcher.config.model import DEFAULT_THRESHOLD
from dispatcher.statistics.failures import machine_failed, variant_failed, was_retried
from dispatcher.statistics.metrics import BUILT_IN, values_of
from dispatcher.statistics.sequential.totals import Excess
from dispatcher.statistics.units import seconds_in_unit
from measurer.shared.results import Row

# The largest factor by which we take each of these to change a timing.
SAME_TYPE = 1.1  # another core, or another VM of one type
DRIFT = 1.25  # one machine at another time
OTHER_CPU = 2.0
ONE_MEASUREMENT = 10.0  # it may have met a cold cache

_STEPS = (1.0, 0.1, 0.01, 0.001)
_FEW_VALUES = 3  # with more, the noise is larger than the steps, and averages them out

Test = Callable[[Evidence], bool]


def any_verdict(e: Evidence) -> bool:
    return any(e.favours())


def by_a_factor(factor: float) -> Test:
    return lambda e: e.yields_to(factor)


def by_setting(setting: Callable[[Row], Hashable], factor: float = inf) -> Test:
    """The verdict stands if the trials that shared a setting show at least half of the effect."""

    def test(e: Evidence) -> bool:
        if not e.yields_to(factor):
            return False
        a, b = (grouped(_with_a_value(e, rows), setting) for rows in (e.sides.a, e.sides.b))
        if not (shared := a.keys() & b.keys()):
            return True
        within = fmean(
            [_median(e, a[each]) - _median(e, b[each]) for each in shared],
            [min(len(a[each]), len(b[each])) for each in shared],
        )
        whole = median(e.samples[0]) - median(e.samples[1])
        return e.comparison.differs and within * whole < whole**2 / 2

    return test


def by_killed_work(e: Evidence) -> bool:
    """A helper that both variants leave behind is fair, and so is a straggler now and then."""
    left = [_typical(rows, lambda row: row.killed_processes) for rows in (e.sides.a, e.sides.b)]
    if left[0] == left[1] or not any_verdict(e):
        return False
    is_a_cost = e.is_a_timing() and e.metric.better == "lower"
    return not is_a_cost or any(n and wins for n, wins in zip(left, e.favours(), strict=True))


def by_waiting(e: Evidence) -> bool:
    """Only the side that lost had to wait, and without its wait it would not have lost."""
    if e.metric.name != "wall_s" or not e.comparison.differs or not any_verdict(e):
        return False
    winner, loser = _winner_first(e)
    if _typical(winner, waited) or not _typical(loser, waited):
        return False
    own_s = _typical(loser, lambda row: (row.wall_s or 0) - (row.cpu_wait_s or 0))
    return own_s <= _typical(winner, lambda row: (row.wall_s or 0) - (row.cpu_wait_s or 0))


def by_failures(e: Evidence) -> bool:
    """Ranks let a quick variant win though it often fails. The paired test has its own rule."""
    if e.data.rule or not e.comparison.differs:
        return False
    winner, loser = (
        fmean(variant_failed(row) or was_retried(row) for row in rows) for rows in _winner_first(e)
    )
    return winner - loser > 1 / ONE_FAILURE_IN


def winner_loses_in_total(e: Evidence) -> bool:
    """Ranks ignore how bad a few runs are. The paired test applies this rule as it goes."""
    if e.data.rule or not e.comparison.differs or not all(e.samples) or e.rests_on_failures():
        return False
    # Put first the side whose values are the larger if the winner does worse.
    side = 1 if (e.comparison.verdict == "better") == (e.metric.better == "lower") else -1
    mean, other_mean = map(fmean, e.samples[::side])
    if mean <= other_mean:
        return False
    values, others = (
        {row.repetition: value for row in rows if (value := _value(e, row)) is not None}
        for rows in (e.sides.a, e.sides.b)[::side]
    )
    excess = Excess(DEFAULT_THRESHOLD)
    for repetition in sorted(values.keys() & others.keys()):
        excess.add(values[repetition], others[repetition])
    return excess.stands_out


def by_missing_values(e: Evidence) -> bool:
    """The verdict stands if it would still hold with every unknown value against it."""
    test = e.comparison
    if not all(e.samples) or e.rests_on_failures():
        return False
    known = []
    for rows, values, failed in (
        (e.sides.a, test.n_a, test.failed_a),
        (e.sides.b, test.n_b, test.failed_b),
    ):
        lost = sum(map(machine_failed, rows))
        known.append(min(1.0, (values + failed) / (len(rows) - lost)))
    if min(known) <= 0.5:
        return True
    return test.differs and min(known) < 1 and _share_won(e) * known[0] * known[1] <= 0.5


def by_unequal_time(e: Evidence) -> bool:
    factor = e.sides.time_factor()
    return not e.rests_on_failures() and (factor >= 2 or e.yields_to(factor))


def depends_on_early_ends(e: Evidence) -> bool:
    times = events.times_of_both(e.data, e.sides.a, e.sides.b, e.metric.name)
    return times is not None and events.depends_on_early_ends(*times)


def by_one_measurement(e: Evidence) -> bool:
    """A harness measures in every trial, and a value that is no time may well be exact."""
    harm = e.harm()
    is_small = harm is not None and abs(harm) < log(ONE_MEASUREMENT)
    return is_small and e.is_a_timing() and not e.data.harness and not e.rests_on_failures()


def coarse_step(e: Evidence) -> float | None:
    """The step in which a time is printed, if that is coarser than the threshold."""
    name = e.metric.name
    if name in BUILT_IN or not all(len(sample) > 1 for sample in e.samples):
        return None
    a, b = map(set, e.samples)
    if max(len(a), len(b)) > _FEW_VALUES or seconds_in_unit(name) is None:
        return None
    steps: Sequence[float] = _STEPS
    if e.data.harness or len(a | b) == 1:  # round values alone do not show that there are steps
        steps = _STEPS[: e.data.whole_nanoseconds]
    step = next((s for s in steps if all(isclose(v / s, round(v / s)) for v in a | b)), None)
    threshold = e.data.threshold_of(name) or DEFAULT_THRESHOLD
    return step if step and step > threshold * min(map(median, e.samples)) >= 0 else None


def by_steps(e: Evidence) -> bool:
    """Each value stands for any up to the next step."""
    step, (low, high) = coarse_step(e) or 0, sorted(map(median, e.samples))
    needed = 1 + e.data.threshold_of(e.metric.name) * (e.comparison.gate == "fail")
    is_clear = high > (low + step * 1.001) * needed
    return not is_clear and not e.rests_on_failures()


def _share_won(e: Evidence) -> float:
    """How often the winner's value beats the loser's, with ties counting half."""
    if (larger := e.comparison.a12) is None:
        pairs = zip(e.sides.a, e.sides.b, strict=True)
        values = [(_value(e, a), _value(e, b)) for a, b in pairs]
        wins = [(a > b) + (a == b) / 2 for a, b in values if a is not None and b is not None]
        larger = fmean(wins or [0.5])
    return max(larger, 1 - larger)


def _winner_first(e: Evidence) -> tuple[Sequence[Row], Sequence[Row]]:
    sides = e.sides
    return (sides.a, sides.b) if e.comparison.verdict == "better" else (sides.b, sides.a)


def _typical(rows: Sequence[Row], of: Callable[[Row], float | None]) -> float:
    return median_low([of(row) or 0 for row in rows if row.state == "done"] or [0])


def _value(e: Evidence, row: Row) -> float | None:
    if row.state != "done":
        return None
    return values_of(row).get(e.metric.name, row.cost_usd if e.metric.name == COST else None)


def _with_a_value(e: Evidence, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if _value(e, row) is not None]


def _median(e: Evidence, rows: Sequence[Row]) -> float:
    return median(_value(e, row) or 0 for row in rows)
