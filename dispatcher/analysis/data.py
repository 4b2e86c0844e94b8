"""What an analysis and its views are made from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, nextafter
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from dispatcher.config import Cells, Experiment
from dispatcher.config.model import Revision
from dispatcher.config.sizes import axes_without_effect, machine_axes
from dispatcher.config.variants import Compare, axes_in, variant_of
from dispatcher.statistics.metric_keys import is_chosen
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.store.ledger.records import Decided, FleetSample
from dispatcher.store.status import Price
from measurer.shared.results import Outcome, Row, SnapshotRow
from measurer.shared.stored.sets import Addition

COST = "cost_usd"


class Build(Struct, frozen=True, kw_only=True):
    name: str
    step: int  # from 1
    params: dict[str, str]
    reason: str | None  # why it failed
    wall_s: float | None
    cpu_s: float | None
    max_rss_bytes: int | None
    product_bytes: int | None
    changed_nothing: bool = False  # in $BUILD


class Machine(Struct, frozen=True):
    """One that ran trials. Earlier releases recorded neither its kernel nor its memory."""

    host: str
    cpu_model: str | None
    kernel: str | None
    memory_bytes: int | None


class Failure(Struct):
    reason: str
    example: Row
    log: list[str]  # the example's first and last lines
    count: int = 0
    is_mixed: bool = False  # their logs end in various ways


class Horizon(NamedTuple):
    """Up to when the trials of one combination were watched for an event."""

    time_s: float
    # No event is later than its trial's `wall_s`, so that is when a trial without one was cut off.
    is_by_wall: bool

    @property
    def never(self) -> float:
        """The value of a trial without the event."""
        return nextafter(self.time_s, inf)


@dataclass(frozen=True)
class LiveCurve:
    """The snapshots so far of a trial that has not ended."""

    trial: str
    params: Mapping[str, str]
    snapshots: Sequence[SnapshotRow]


@dataclass(frozen=True, kw_only=True)
class RunData:
    name: str
    description: str = ""
    state: str = "finished"
    emulated: bool = False
    axes: Sequence[str] = ()
    compare: Compare = None
    variants: Sequence[str] = ()  # the values of `compare`, in the file's order
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each axis, likewise
    interleaved: bool = True  # the run was planned to compare this axis
    baseline: str | None = None
    rule: Rule | None = None  # only under `trials: auto`, as are the next two
    cells: Sequence[Mapping[str, str]] = ()  # also those that have no row yet
    decisions: Sequence[Decided] = ()
    # Of a `suite`: what the build of each combination and variant has listed.
    benchmarks: Mapping[tuple[tuple[tuple[str, str], ...], str], Collection[str]] = field(
        default_factory=dict
    )
    only: Sequence[str] = ()
    directions: Mapping[str, Literal["lower", "higher"]] = field(default_factory=dict)
    ignored: Sequence[str] = ()  # the keys of `metrics` that are not to be compared
    sets: Sequence[str] = ()  # the metrics of that kind
    additions_in: Callable[[str], Sequence[Addition]] = lambda _: ()  # one file of a row's `sets`
    events: Collection[str] = ()  # the metrics of the kind `time-to-event`
    # By combination and event. `events.with_horizons` fills it in.
    horizons: Mapping[tuple[tuple[tuple[str, str], ...], str], Horizon] = field(
        default_factory=dict
    )
    snapshot_period_s: float = 900.0
    fixed_time: bool = False  # `max_total_time` is set, so wall time is no finding
    total_time_s: float | None = None  # its value
    agreed: Sequence[str] = ()  # the file's `agree`, or its default
    whole_nanoseconds: bool = False  # the harness may round its times down to those
    instrumented: bool = False  # `instrument` is set, so the times are valgrind's
    harness: bool = False  # `harness` is set: `units.benchmark_and_unit` splits the metrics' names
    axes_without_effect: Sequence[str] = ()  # they ask for sizes that the trials did not get
    machine_axes: Sequence[str] = ()  # their values run on different machine types
    has_hosts: bool = False  # the user's own machines, which may differ in speed by any factor
    total_trials: int = 0  # under `trials: auto` there is no total, and this is 0
    rows: Sequence[Row] = ()  # in the order in which they ended
    earlier_trials: Sequence[int] = ()  # how many had run, each time that `trials` was raised
    holds_means: bool = False  # the rows' metrics are the means of a harness's benchmarks
    holds_elements: bool = False  # the events are the elements of the sets
    has_new_rows: bool = True  # the last launch added some
    newest_at: float = 0.0  # when the last trial ended
    left_work: int = 0  # how many successes left processes running
    failures: Sequence[Failure] = ()  # the commonest first
    builds: Sequence[Build] = ()
    # Of two cells: they were to differ by their builds alone, and no step made them differ.
    have_same_build: Callable[[Mapping[str, str], Mapping[str, str]], bool] = lambda _a, _b: False
    # Of a cell whose layouts are to vary: the outcome that names its native programs.
    programs_of: Callable[[Mapping[str, str]], Outcome] = lambda _: Outcome()
    timeout_of: Callable[[Mapping[str, str]], float | None] = lambda _: None  # of a cell
    cpu_timeout_of: Callable[[Mapping[str, str]], float | None] = lambda _: None
    # By trial: the patterns of `outputs` and `snapshot` that found nothing.
    unmatched: Mapping[str, Sequence[str]] = field(default_factory=dict)
    live: Sequence[LiveCurve] = ()
    fleet: Sequence[FleetSample] = ()
    prices: Sequence[Price] = ()  # the latest of each pool, after earlier ones that rows have
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    has_tags: bool = False  # the values of `revision` are tags, oldest first
    has_file: bool = True  # `compare` and `gate` have none, so they cannot be continued
    is_exported: bool = False  # `source` is an export's file, which repeats the run as it stands
    source: str = ""  # the experiment file's text
    overrides: Sequence[str] = ()  # each `--set`
    seed: int = 0
    image: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        """What the file alone says, before any trial has run."""
        cells, is_auto = Cells(experiment), experiment.is_auto
        return cls(
            name=experiment.experiment,
            description=experiment.description,
            axes=cells.axes,
            compare=experiment.compare,
            variants=cells.variants,
            values={axis: cells.values(axis) for axis in cells.axes},
            baseline=experiment.baseline,
            rule=rule_of(experiment, cells) if is_auto else None,
            cells=cells if is_auto else (),
            only=experiment.only,
            directions=experiment.directions,
            ignored=experiment.ignored,
            sets=experiment.sets,
            events=experiment.events,
            snapshot_period_s=experiment.snapshot_period,
            fixed_time=experiment.max_total_time is not None,
            total_time_s=experiment.max_total_time,
            agreed=experiment.agreed,
            whole_nanoseconds=experiment.harness == "cargo",
            instrumented=experiment.instrument is not None,
            harness=experiment.harness is not None,
            axes_without_effect=axes_without_effect(experiment),
            machine_axes=machine_axes(experiment),
            has_hosts=bool(experiment.hosts or experiment.slurm),
            total_trials=0 if is_auto else len(cells) * experiment.most_trials,
            timeout_of=lambda params: experiment.settings_of(params).timeout or experiment.timeout,
            cpu_timeout_of=lambda p: (
                experiment.settings_of(p).cpu_timeout or experiment.cpu_timeout
            ),
            revisions=experiment.revisions,
            has_tags=bool(experiment.tags),
            image=experiment.image,
        )

    def variant_of(self, params: Mapping[str, str]) -> str:
        return variant_of(self.compare, params)

    @cached_property
    def compared(self) -> tuple[str, ...]:
        return axes_in(self.compare)

    def threshold_of(self, metric: str) -> float:
        return self.rule.threshold_of(metric) if self.rule else 0.0

    def kind_of(self, metric: str) -> str:
        """Metrics of one kind may share a mean."""
        return benchmark_and_unit(metric)[1] if self.harness else metric

    @property
    def is_grouped(self) -> bool:
        """Each trial ran only the group of benchmarks that its row names."""
        return bool(self.rule and self.rule.suite)

    @property
    def compares_machines(self) -> bool:
        return any(axis in self.machine_axes for axis in self.compared)

    @cached_property
    def unmatched_only(self) -> list[str]:
        """The globs that no variant has a benchmark for. None is known until all have a list."""
        lists = self.benchmarks.values()
        if not (self.only and lists and all(lists)):
            return []
        names = {name for each in lists for name in each}
        return [glob for glob in self.only if not any(is_chosen(name, [glob]) for name in names)]

    @cached_property
    def machines(self) -> Sequence[Machine]:
        """One that changed between launches is here twice."""
        found = (
            Machine(r.host, r.cpu_model, r.kernel, r.host_memory_bytes) for r in self.rows if r.host
        )
        return sorted(dict.fromkeys(found), key=lambda each: each.host)

    @cached_property
    def launches(self) -> Mapping[str | None, int]:
        """The number of each launch, in their order."""
        names = dict.fromkeys(row.launch for row in self.rows)
        return {name: number for number, name in enumerate(names)}

    @cached_property
    def first_launches(self) -> Mapping[str, int]:
        """For each variant, the number of the launch in which it first ran."""
        return {self.variant_of(r.params): self.launches[r.launch] for r in reversed(self.rows)}

    @cached_property
    def compares_cost(self) -> bool:
        """The rows' `cost_usd` is a metric, unless one of the user's has that name."""
        is_wanted = self.compares_machines or (COST in self.directions and not self.rule)
        return is_wanted and not any(COST in row.metrics for row in self.rows)
