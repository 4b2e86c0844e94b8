"""What the ledger holds. A field may be added with a default; none may change its meaning."""

from typing import Literal

from msgspec import Struct

from dispatcher.statistics.sequential.decisions import Decision
from dispatcher.store.status import Price
from measurer.shared.messages import Lane, LossCause
from measurer.shared.results import Host, Metrics, Outcome, Row
from measurer.shared.tasks import Checkpoint


class FleetSample(Struct, frozen=True, kw_only=True):
    """The fleet from `at` (Unix time) until the next sample."""

    at: float
    vms: int
    slots: int
    busy_slots: int
    preemptions: int  # so far
    spend_usd: float | None = None  # so far, estimated; None where no price is known


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    pass


class Opened(_Record, frozen=True, kw_only=True, tag="opened"):
    """A dispatcher took charge."""

    at: float
    launch: str = ""
    trials: int = 0  # the file's, if it is a number; formats 1 and 2 do not say


class Closing(_Record, frozen=True, kw_only=True, tag="closing"):
    """Written before a teardown, so that only the dispatcher in charge removes the fleet."""

    at: float
    reason: str


class Sampled(_Record, frozen=True, kw_only=True, tag="sampled"):
    sample: FleetSample
    usd_per_hour: float = 0.0
    gone_by: float | None = None  # the date at which that rate ends, even with no dispatcher


class Priced(_Record, frozen=True, kw_only=True, tag="priced"):
    """A price of Google's follows the one before it. Any other replaces all earlier ones."""

    price: Price
    since: float = 0.0  # the date from which it holds


class VmChanged(_Record, frozen=True, kw_only=True, tag="vm"):
    """Stored before the fleet is asked, since a successor's first listings may be behind."""

    name: str
    zone: str
    lane: Lane
    stage: Literal["requested", "condemned", "gone"]
    machine_type: str = ""


class Began(_Record, frozen=True, kw_only=True, tag="began"):
    """Left out for a trial whose result is in the same segment."""

    task: str
    attempt: str
    number: int
    at: float
    worker: str
    host: Host
    restore: Checkpoint | None = None
    launch: str | None = None
    trials: tuple[str, ...] = ()  # of a block


class Lost(_Record, frozen=True, kw_only=True, tag="lost"):
    task: str
    attempt: str
    cause: LossCause | Literal["unneeded"]  # a block, once its comparisons were decided
    detail: str = ""
    starts_over: bool = False  # its checkpoint is damaged


class Failed(_Record, frozen=True, kw_only=True, tag="failed"):
    """An attempt failed, and the trial has a retry left."""

    task: str
    attempt: str
    outcome: Outcome


class MovedToFallback(_Record, frozen=True, kw_only=True, tag="fallback"):
    task: str


class SnapshotStored(_Record, frozen=True, kw_only=True, tag="snapshot"):
    task: str
    attempt: str
    time_s: float
    archive: str | None = None


class SnapshotMeasured(_Record, frozen=True, kw_only=True, tag="measured"):
    """Of the trial's first snapshot that had no measurement."""

    task: str
    trial: str
    outcome: Outcome
    folder: str | None = None


class CheckpointStored(_Record, frozen=True, kw_only=True, tag="checkpoint"):
    task: str
    checkpoint: Checkpoint


class ChildAdded(_Record, frozen=True, kw_only=True, tag="child"):
    task: str
    parent: str
    params: dict[str, str]
    repetition: int
    depth: int


class Built(_Record, frozen=True, kw_only=True, tag="built"):
    task: str
    outcome: Outcome
    folder: str | None = None


class Result(_Record, frozen=True, kw_only=True, tag="result"):
    """A trial's one result, with what `logs` and `remeasure` need beside its row."""

    row: Row
    stdout: str | None = ""  # None: a file in `row.folder`
    stderr: str | None = ""
    slot_s: float | None = None
    own_metrics: Metrics = {}  # those that did not come from `measure`
    unmatched: tuple[str, ...] = ()  # the patterns of `outputs` and `snapshot` that found nothing
    builds: tuple[str, ...] = ()
    snapshot_archives: tuple[str | None, ...] = ()
    # If a snapshot's measurement failed the trial: that measurement's folder and `stderr`.
    failed_measurement: tuple[str | None, str | None] | None = None


class Ran(_Record, frozen=True, kw_only=True, tag="ran"):
    """A trial's command is over, and its result waits for snapshots to be measured."""

    draft: Result


class Grouped(_Record, frozen=True, kw_only=True, tag="group"):
    """These benchmarks of a suite have their next repetition in this block, and in no other."""

    task: str
    benchmarks: tuple[str, ...]


class BlockEnded(_Record, frozen=True, kw_only=True, tag="block"):
    """The results of all its trials follow, in the same segment."""

    task: str


class Decided(_Record, frozen=True, kw_only=True, tag="decided"):
    """It stands for as long as the file asks the same question."""

    params: dict[str, str]  # the variant's cell
    decision: Decision


class Reopened(_Record, frozen=True, kw_only=True, tag="reopened"):
    """The task's last result is withdrawn, by `--retry-failed` or `remeasure`."""

    task: str


class Unpaired(_Record, frozen=True, kw_only=True, tag="unpaired"):
    """These cells start over as if they were new. Their trials were reopened just before."""

    cells: tuple[dict[str, str], ...]
    trials: tuple[str, ...]


Record = (
    Opened
    | Closing
    | Sampled
    | Priced
    | VmChanged
    | Began
    | Lost
    | Failed
    | MovedToFallback
    | SnapshotStored
    | SnapshotMeasured
    | CheckpointStored
    | ChildAdded
    | Built
    | Result
    | Ran
    | Grouped
    | BlockEnded
    | Decided
    | Reopened
    | Unpaired
)
