"""The comparisons of a stored run that a profile can explain, the largest regression first."""

from collections.abc import Iterable, Sequence
from statistics import median

from msgspec import Struct

from dispatcher.analysis.cells import place_of
from dispatcher.analysis.result import Analysis
from dispatcher.config import Cells, Experiment
from dispatcher.config.model import BISECT_AXIS
from dispatcher.config.repository import AXIS
from dispatcher.statistics.units import benchmark_and_unit, seconds_in_unit
from measurer.shared.results import Row

INSTRUCTIONS = "instructions"
# Under `instrument: callgrind` no trial has a true time, so an instruction counts as this long.
_INSTRUCTION_S = 1e-9
_LEAST_OWN_SHARE = 0.05


class Subject(Struct, frozen=True, kw_only=True):
    cells: tuple[dict[str, str], dict[str, str]]  # of the baseline, and of the variant
    variant: str
    baseline: str
    where: dict[str, str]
    metric: str
    benchmark: str | None  # of a suite
    ratio: float
    differs: bool  # the run has shown that
    fails_gate: bool = False
    suite: str | None = None

    @property
    def is_whole(self) -> bool:
        """A time from `measure` may be of any part of the command, but a profile is of it all."""
        return bool(self.benchmark) or self.metric in ("wall_s", "cpu_s", INSTRUCTIONS)

    @property
    def keeps_waits(self) -> bool:
        """pytest's time is the median round, which seldom has its share of a trial's waits.

        Its profiles are scaled to that same time, so the two agree however long a round is.
        """
        return self.suite == "pytest" or self.metric in ("cpu_s", INSTRUCTIONS)


class Timing(Struct, frozen=True, kw_only=True):
    """What the stored trials say, of one run or of one iteration of a benchmark."""

    baseline_s: float
    variant_s: float
    change_s: float | None  # None unless the run has shown a change in what a profile covers
    has_layouts: bool
    baseline_cpu_s: float | None = None  # None if the profiles are of something else
    waited_share: float = 0.0  # of the measured times, which these figures leave out


def subjects_of(experiment: Experiment, analysis: Analysis) -> list[Subject]:
    found, baseline = [], analysis.baseline
    cells = {place_of(analysis.data, cell): cell for cell in Cells(experiment)}
    for each in analysis.comparisons:
        if baseline not in (each.a, each.b) or not can_explain(experiment, each.metric):
            continue
        test = each.seen_from(each.rival_of(baseline))
        if test.median_a and test.median_b:
            subject = Subject(
                cells=(cells[test.place, test.b], cells[test.place, test.a]),
                variant=test.a,
                baseline=test.b,
                where=test.where,
                metric=test.metric,
                benchmark=_benchmark_of(experiment, test.metric),
                ratio=test.ratio or test.median_a / test.median_b,
                differs=test.differs or (test.gate == "fail" and test.verdict != "withheld"),
                fails_gate=test.gate == "fail" and (test.ratio or 0) > 1,
                suite=experiment.suite,
            )
            found.append(subject)
    return sorted(
        found, key=lambda s: (not s.fails_gate, not (s.differs and s.ratio > 1), -s.ratio)
    )


def subjects_of_a_bisection(experiment: Experiment, rows: Sequence[Row]) -> list[Subject]:
    """Each commit that the search ended at, against its parent."""
    found = []
    for number, step in enumerate(experiment.bisect_steps, 1):
        if step.kind != "size" or not step.metric or not can_explain(experiment, step.metric):
            continue
        old, new = (cell for cell in experiment.include if cell[BISECT_AXIS] == str(number))
        before, after = (_median(_rows_of(cell, rows), step.metric) for cell in (old, new))
        if before and after:
            subject = Subject(
                cells=(old, new),
                variant=new[AXIS],
                baseline=old[AXIS],
                where={axis: value for axis, value in new.items() if axis != AXIS},
                metric=step.metric,
                benchmark=_benchmark_of(experiment, step.metric),
                ratio=after / before,
                differs=after > before * (1 + step.threshold / 2),
                suite=experiment.suite,
            )
            found.append(subject)
    return sorted(found, key=lambda subject: -subject.ratio)


def can_explain(experiment: Experiment, metric: str) -> bool:
    """Both sides must do the same work, which a harness or a fixed time does not promise."""
    if experiment.suite:
        return metric.endswith(" ns/op")
    if experiment.harness or experiment.max_total_time:
        return False
    return metric == INSTRUCTIONS if experiment.instrument else bool(seconds_in_unit(metric))


def timing_of(subject: Subject, rows: Sequence[Row]) -> Timing:
    old, new = (_rows_of(cell, rows) for cell in subject.cells)
    is_whole = subject.is_whole
    metric = subject.metric if is_whole else "wall_s"
    # On a busy machine, part of the time went to other programs.
    waits = [(row.cpu_wait_s or 0) / row.wall_s for row in old if row.wall_s]
    waited = 0.0 if subject.keeps_waits else min(median(waits or [0]), 1 - _LEAST_OWN_SHARE)
    unit_s = (seconds_in_unit(metric) or _INSTRUCTION_S) * (1 - waited)
    baseline_s = _median(old, metric) * unit_s
    return Timing(
        baseline_s=baseline_s,
        variant_s=baseline_s * subject.ratio if is_whole else _median(new, metric) * unit_s,
        change_s=baseline_s * (subject.ratio - 1) if is_whole and subject.differs else None,
        has_layouts=any(row.layout for row in (*old, *new)),
        baseline_cpu_s=None if subject.benchmark else _median(old, "cpu_s"),
        waited_share=waited,
    )


def _benchmark_of(experiment: Experiment, metric: str) -> str | None:
    return benchmark_and_unit(metric)[0] if experiment.suite else None


def _rows_of(cell: dict[str, str], rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.state == "done" and _given(row.params) == _given(cell)]


def _given(cell: dict[str, str]) -> dict[str, str]:
    """A row lacks the axes that came later, which are empty in its cell."""
    return {axis: value for axis, value in cell.items() if value}


def _median(rows: Iterable[Row], metric: str) -> float:
    values = (
        getattr(r, metric) if metric in ("wall_s", "cpu_s") else r.metrics.get(metric) for r in rows
    )
    return float(median([each for each in values if isinstance(each, int | float)] or [0]))
