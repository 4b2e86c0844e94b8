"""What a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dispatcher.store.ledger.records import FleetSample
from measurer.shared.results import Row, SnapshotRow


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
    directions: Mapping[str, Literal["lower", "higher"]] = field(default_factory=dict)
    fixed_time: bool = False  # `max_total_time` is set, so wall time is no finding
    instrumented: bool = False  # `instrument` is set, so the times are valgrind's
    total_trials: int = 0
    rows: Sequence[Row] = ()
    live: Sequence[LiveCurve] = ()
    fleet: Sequence[FleetSample] = ()
    source: str = ""  # the experiment file's text
    overrides: Sequence[str] = ()  # each `--set`
    seed: int = 0
    image: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
