"""What a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dispatcher.config.model import Revision
from dispatcher.reporting.stored.builds import Build
from dispatcher.reporting.stored.failures import Failure
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.store.ledger.records import Decided, FleetSample
from measurer.shared.results import Row, SnapshotRow

COST = "cost_usd"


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
    compare: str | None = None
    variants: Sequence[str] = ()  # the values of `compare`, in the file's order
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each axis, likewise
    interleaved: bool = True  # the run was planned to compare this axis
    baseline: str | None = None
    rule: Rule | None = None  # only under `trials: auto`, as are the next two
    cells: Sequence[Mapping[str, str]] = ()  # also those that have no row yet
    decisions: Sequence[Decided] = ()
    directions: Mapping[str, Literal["lower", "higher"]] = field(default_factory=dict)
    fixed_time: bool = False  # `max_total_time` is set, so wall time is no finding
    instrumented: bool = False  # `instrument` is set, so the times are valgrind's
    harness: bool = False  # `harness` is set: `units.benchmark_and_unit` splits the metrics' names
    axes_without_effect: Sequence[str] = ()  # they ask for sizes that the trials did not get
    machine_axes: Sequence[str] = ()  # their values run on different machine types
    total_trials: int = 0  # under `trials: auto` there is no total, and this is 0
    rows: Sequence[Row] = ()
    has_new_rows: bool = True  # the last launch added some
    failures: Sequence[Failure] = ()  # the commonest first
    builds: Sequence[Build] = ()
    timeout_of: Callable[[Mapping[str, str]], float | None] = lambda _: None  # of a cell
    # By trial: the patterns of `outputs` and `snapshot` that found nothing.
    unmatched: Mapping[str, Sequence[str]] = field(default_factory=dict)
    live: Sequence[LiveCurve] = ()
    fleet: Sequence[FleetSample] = ()
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    source: str = ""  # the experiment file's text
    overrides: Sequence[str] = ()  # each `--set`
    seed: int = 0
    image: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)

    def kind_of(self, metric: str) -> str:
        """Metrics of one kind may share a mean."""
        return benchmark_and_unit(metric)[1] if self.harness else metric

    @property
    def compares_machines(self) -> bool:
        return self.compare in self.machine_axes

    @cached_property
    def compares_cost(self) -> bool:
        """The rows' `cost_usd` is a metric, unless one of the user's has that name."""
        is_wanted = self.compares_machines or (COST in self.directions and not self.rule)
        return is_wanted and not any(COST in row.metrics for row in self.rows)
