"""Every caution, with its tests. Its sentences are in `reporting/text/cautions.py`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

from dispatcher.analysis import layouts
from dispatcher.analysis.cautions import answers, conditions, reversals, usage
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.evidence import Evidence
from dispatcher.analysis.cautions.kinds import CautionKind as Kind
from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.cautions.reversals import (
    DRIFT,
    OTHER_CPU,
    SAME_TYPE,
    by_a_factor,
    by_setting,
)
from dispatcher.analysis.cautions.run_facts import RunFacts
from dispatcher.analysis.cells import compares_only_the_first
from dispatcher.statistics.failures import machine_failed, variant_failed, was_retried
from dispatcher.statistics.metrics import BUILT_IN
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED, Row


@dataclass(frozen=True)
class Caution:
    """Each test is named after its scope, and holds if it returns a true value.

    A comparison has the caution if all the tests of `cell`, `combination` and `metric` that are
    given hold. The run has it if any comparison or cell does, or if `run` or `output` holds.
    """

    kind: Kind
    _: KW_ONLY
    cell: Callable[[Row], object] | None = None  # asked of each trial of either variant
    least_share: float = 0.0  # of a cell's successes, that `cell` must hold for
    combination: Callable[[Sides], object] | None = None
    across: Callable[[Sequence[Sides]], object] | None = None  # all of them, for `overall`
    metric: Callable[[Evidence], object] | None = None
    run: Callable[[RunFacts], object] | None = None
    output: Callable[[Omissions], object] | None = None  # like `run`, but it needs no rows held
    of_speed: bool = False  # it bears only on metrics that depend on how fast a trial ran
    of_events: bool = True  # it also bears on the time to an event
    withholds: Callable[[Evidence], object] | None = None  # whether it could reverse this verdict
    # More pairs cannot lift it, so `trials: auto` stops. Its tests are then also asked in mid-run,
    # of a comparison that is undecided and has no ratio and no effect.
    lasting: bool = False
    fails_gate: bool = False  # a verdict that it withholds fails the gate

    def holds_in_cell(self, rows: Sequence[Row]) -> bool:
        hits = len(list(filter(self.cell, rows))) if self.cell else 0
        return hits > 0 and hits >= self.least_share * sum(row.state == "done" for row in rows)


def _losses_matter(sides: Sides) -> bool:
    """Under `trials: auto` the whole block runs again, unless a variant keeps crashing workers."""
    lost = sum(row.lost_attempts > 0 for row in sides.a)
    return not sides.data.rule or 4 * lost > sum(row.state == "done" for row in sides.a)


def _mixed(kind: Kind, setting: Callable[[Row], str | None]) -> Caution:
    return Caution(
        kind,
        combination=lambda sides: sides.machines_differ_in(setting),
        run=lambda run: run.mixes(setting),
        of_speed=True,
        withholds=by_setting(setting, OTHER_CPU),
    )


def _uneven(
    kind: Kind, test: Callable[[Sequence[Sides]], bool], place: Callable[[Row], Hashable]
) -> Caution:
    return Caution(
        kind,
        combination=lambda sides: test([sides]),
        across=test,
        of_speed=True,
        withholds=by_setting(place, SAME_TYPE),
    )


def _different(
    kind: Kind,
    setting: Callable[[Row], Hashable],
    test: Callable[[Sides, Callable[[Row], Hashable]], bool] = Sides.differ_in,
) -> Caution:
    return Caution(kind, combination=lambda s: test(s, setting), withholds=by_setting(setting))


# A comparison lists its cautions in this order, and the first that withholds is named as the cause.
CAUTIONS = (
    Caution(
        Kind.DISAGREEMENT,
        combination=answers.disagreements,
        withholds=lambda _: True,
        lasting=True,
        fails_gate=True,
    ),
    Caution(
        Kind.UNCHECKED_AGREEMENT,
        combination=answers.unchecked,
        withholds=lambda e: not e.rests_on_failures(),
        lasting=True,
    ),
    Caution(
        Kind.WORKING_COPY,
        cell=lambda row: row.state == "done" and row.opened_working_copy,
        least_share=0.9,  # the user's editor may open such a file during a few
        withholds=lambda e: not e.rests_on_failures(),
    ),
    Caution(
        Kind.SAME_BUILD,
        combination=lambda s: s.a and s.b and s.data.have_same_build(s.a[0].params, s.b[0].params),
        # A difference shows that the variable reached the program after all.
        metric=lambda e: not e.comparison.differs,
        withholds=lambda e: e.comparison.gate != "fail",
    ),
    Caution(
        Kind.MIXED_LAYOUTS,
        combination=layouts.mixes_methods,
        of_speed=True,
        withholds=reversals.any_verdict,
    ),
    Caution(Kind.ONE_BINARY, combination=layouts.rests_on_one_binary, of_speed=True),
    Caution(Kind.FAILED, cell=variant_failed, withholds=reversals.by_failures),
    Caution(Kind.MACHINE_FAILURES, cell=machine_failed),
    Caution(Kind.RETRIED, cell=was_retried, withholds=reversals.by_failures),
    Caution(Kind.LOST, cell=lambda r: r.lost_attempts, combination=_losses_matter, of_speed=True),
    Caution(Kind.PAUSED, cell=lambda row: row.state == "done" and row.paused_s, of_speed=True),
    Caution(
        Kind.ADDED_LATER,
        combination=Sides.repetitions_before_both,
        of_speed=True,
        withholds=lambda _: True,
    ),
    Caution(
        Kind.NAMESAKES, metric=Evidence.may_be_a_namesake, withholds=lambda _: True, lasting=True
    ),
    Caution(
        Kind.RESTORED,
        cell=lambda row: row.state == "done" and row.restored,
        withholds=by_setting(lambda row: row.restored),
    ),
    Caution(
        Kind.WAITED_FOR_A_CORE,
        cell=conditions.waited,
        least_share=0.2,
        of_speed=True,
        withholds=reversals.by_waiting,
    ),
    Caution(
        Kind.KILLED_WORK,
        cell=lambda row: row.state == "done" and row.killed_processes,
        withholds=reversals.by_killed_work,
    ),
    Caution(Kind.DIFFERENT_LAUNCHES, combination=lambda s: s.differ_in(lambda r: r.launch)),
    Caution(
        Kind.UNEVEN_HOSTS,
        combination=lambda sides: conditions.uneven_hosts([sides]),
        across=conditions.uneven_hosts,
        of_speed=True,
        withholds=by_setting(conditions.host),
    ),
    _different(Kind.DIFFERENT_INPUTS, lambda row: row.inputs_digest),
    _different(Kind.DIFFERENT_IMAGES, lambda row: row.image_digest, Sides.machines_differ_in),
    _different(Kind.DIFFERENT_ENVIRONMENTS, lambda row: row.env_digest),
    _mixed(Kind.MIXED_CPU_MODELS, conditions.cpu_model),
    _mixed(Kind.MIXED_MACHINE_TYPES, conditions.machine_type),
    _uneven(Kind.UNEVEN_VMS, conditions.uneven_vms, conditions.vm),
    _uneven(Kind.UNEVEN_CORES, conditions.uneven_cores, conditions.cores),
    Caution(
        Kind.FEW_VMS,
        combination=Sides.have_few_vms,
        of_speed=True,
        withholds=by_a_factor(SAME_TYPE),
    ),
    Caution(
        Kind.DIFFERENT_TIMES,
        combination=Sides.ran_apart,
        of_speed=True,
        withholds=by_a_factor(SAME_TYPE),
    ),
    Caution(
        Kind.NOT_INTERLEAVED,
        combination=lambda s: not s.data.interleaved,
        of_speed=True,
        withholds=by_a_factor(DRIFT),
    ),
    Caution(
        Kind.CONSTANT,
        metric=Evidence.repeats_one_measurement,
        of_events=False,
        withholds=reversals.by_one_measurement,
        lasting=True,
    ),
    Caution(
        Kind.COARSE_STEPS,
        metric=reversals.coarse_step,
        of_events=False,
        withholds=reversals.by_steps,
    ),
    Caution(
        Kind.MISSING_VALUES,
        metric=Evidence.lacks_values,
        run=lambda run: run.missing_values,
        withholds=reversals.by_missing_values,
    ),
    Caution(
        Kind.UNEQUAL_TIME,
        combination=lambda sides: sides.time_factor() > SAME_TYPE,
        of_events=False,  # a trial may well end at its event
        withholds=reversals.by_unequal_time,
    ),
    Caution(Kind.EARLY_ENDS, metric=reversals.depends_on_early_ends, withholds=lambda _: True),
    Caution(
        Kind.UNREAD_VALUES,
        combination=answers.has_unread_values,
        withholds=lambda e: e.comparison.gate == "pass",
    ),
    Caution(
        Kind.EMULATED,
        metric=lambda e: e.data.emulated and e.is_a_timing(),
        run=lambda run: run.data.emulated,
    ),
    Caution(
        Kind.INSTRUMENTED,
        metric=lambda e: e.data.instrumented and e.metric.name in BUILT_IN,
        run=lambda run: run.data.instrumented,
        withholds=reversals.any_verdict,
    ),
    Caution(
        Kind.UNFINISHED,
        metric=lambda e: e.data.state != "finished" and not e.data.rule,
        run=lambda run: run.data.state != "finished",
    ),
    Caution(
        Kind.LARGEST_PROCESS,
        metric=usage.may_be_one_of_many,
        withholds=usage.trees_differ,
        lasting=True,
    ),
    Caution(
        Kind.UNMEASURED_SERVER,
        combination=lambda s: any(row.had_server for row in (*s.a, *s.b)),
        metric=usage.is_of_the_command_alone,
        withholds=lambda _: True,
        lasting=True,
    ),
    Caution(
        Kind.FROZEN,
        combination=lambda s: not s.data.fixed_time and any(map(usage.was_frozen, (*s.a, *s.b))),
        metric=usage.is_by_a_clock,
        withholds=usage.freezes_could_reverse,
    ),
    Caution(Kind.ASSUMED_DIRECTION, metric=lambda e: e.metric.assumed, run=lambda run: run.assumed),
    Caution(
        Kind.CARRY_OVER,
        metric=lambda e: e.effect and e.effect.carries_over,
        withholds=lambda e: e.comparison.winner is not None or e.comparison.gate == "fail",
    ),
    Caution(Kind.EFFECT_CHANGED, metric=lambda e: e.effect and e.effect.changed),
    Caution(Kind.TOTALS_DIFFER, metric=lambda e: e.effect and e.effect.overall_outside),
    Caution(
        Kind.WORSE_IN_TOTAL,
        metric=reversals.winner_loses_in_total,
        of_events=False,
        withholds=lambda _: True,
    ),
    Caution(Kind.MIXED_OUTCOMES),  # `overall.judge` finds it, as a part of reaching its verdict
    Caution(
        Kind.AXIS_WITHOUT_EFFECT,
        combination=lambda sides: bool({*sides.data.compared} & {*sides.data.axes_without_effect}),
        run=lambda run: run.data.axes_without_effect,
        of_speed=True,
        withholds=reversals.any_verdict,
    ),
    Caution(Kind.CHILDREN, run=lambda run: run.children),
    Caution(Kind.UNMEASURED_SNAPSHOTS, run=lambda run: run.snapshot_errors),
    Caution(Kind.UNEQUAL_COUNTS, run=lambda run: run.unequal_counts and not run.data.rule),
    Caution(
        Kind.NO_BASELINE,
        run=lambda r: (
            r.data.baseline is not None and r.data.state == "finished" and r.without_baseline
        ),
    ),
    Caution(Kind.MANY_VARIANTS, run=lambda r: compares_only_the_first(r.data, r.combinations)),
    Caution(Kind.BENCHMARK_ERRORS, output=lambda o: o.benchmarks_with(BENCHMARK_ERROR)),
    Caution(Kind.SKIPPED_BENCHMARKS, output=lambda o: o.benchmarks_with(BENCHMARK_SKIPPED)),
    Caution(Kind.ONE_SIDED_BENCHMARKS, output=Omissions.one_sided_benchmarks),
    Caution(Kind.UNREAD_BENCHMARKS, output=Omissions.missing_harness),
    Caution(Kind.NOT_NUMBERS, output=lambda o: o.names_holding(bool, list, dict)),
    Caution(Kind.UNMATCHED_METRICS, output=Omissions.unmatched_keys),
    Caution(Kind.UNMATCHED_BENCHMARKS, output=lambda o: o.data.unmatched_only),
    Caution(Kind.REVERSED_DIRECTION, output=Omissions.reversed_metrics),
    Caution(Kind.UNMATCHED_FILES, output=lambda o: o.unmatched_files),
)
