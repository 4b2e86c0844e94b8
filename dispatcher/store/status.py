"""`status.json`: the loop's latest word on a run. Its counts are those of the durable ledger."""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dispatcher.statistics.sequential.decisions import Gate
from dispatcher.store.versioned import Damaged, read_versioned
from measurer.shared.messages import CoreHolder
from measurer.shared.stored.filestore import Filestore

FORMAT = 1
PATH = "status.json"

STOPPED_ON_REQUEST = "stopped on request"

State = Literal["running", "paused", "finished", "stopped", "interrupted"]
Stage = Literal["starting", "working", "ending", "ended"]
LiveState = Literal["failed", "worse", "withheld", "undecided", "open"]
ScalingAction = Literal["requested", "cancelled", "released", "kept", "lost"]

_TEARDOWN_S = 900.0


class TrialCounts(Struct, frozen=True, kw_only=True):
    total: int = 0
    pending: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0


class LiveComparison(Struct, frozen=True, kw_only=True):
    """A comparison that went wrong or is still open. The variant is set against the baseline."""

    title: str  # for people: only what tells it from the run's other comparisons
    metric: str
    variant: str
    where: dict[str, str]
    state: LiveState
    pairs: int
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None
    difference: float | None = None  # in place of a ratio, if a value is 0 or less
    failures: int = 0  # of the variant
    why_withheld: str | None = None


class ComparisonCounts(Struct, frozen=True, kw_only=True):
    """Under `trials: auto`."""

    total: int = 0
    open: int = 0
    decided: int = 0
    undecided: int = 0  # and closed: at `max_trials`, or with no hope of an answer
    widest_interval: float | None = None  # of the open ones, roughly: 0.05 is 5% either way
    gate: Gate | None = None
    failed: int = 0  # they fail the gate or, without one, are worse
    listed: tuple[LiveComparison, ...] = ()  # the worst few of each state


class Instance(Struct, frozen=True, kw_only=True):
    name: str
    zone: str
    state: str
    running: int = 0
    reason: str = ""
    machine_type: str = ""
    cpus: tuple[int, ...] | None = None  # those in force, after `--cpus` or `pin`
    spot: bool | None = None  # None in a local run, and from an earlier release
    slots: int = 0  # none until its worker has spoken, or once it is being deleted
    is_queued: bool = msgspec.field(default=False, name="queued")  # `reason` then says what for


class PoolStatus(Struct, frozen=True, kw_only=True):
    """The status's instances and prices belong to a pool by the first three fields."""

    machine_type: str
    zone: str
    spot: bool
    preemptions: int = 0  # since this dispatcher started
    trouble: str = ""  # why it has refused VMs of late


class ScalingEvent(Struct, frozen=True, kw_only=True):
    at: float
    action: ScalingAction
    vms: int
    machine_type: str
    zone: str
    spot: bool
    reason: str


class Price(Struct, frozen=True, kw_only=True):
    """What an hour of one VM costs, and who says so. Both are None if nobody does."""

    machine_type: str
    zone: str
    spot: bool
    usd_per_hour: float | None
    source: Literal["file", "google", "built in"] | None


class Status(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment: str
    state: State
    stage: Stage = "working"  # what its dispatcher is busy with
    reason: str = ""  # for the size of the fleet or, at the end, for ending
    notes: tuple[str, ...] = ()  # what has slowed the run
    trials: TrialCounts = TrialCounts()
    first_failure: str | None = None  # of an attempt in this launch
    comparisons: ComparisonCounts | None = None
    instances: tuple[Instance, ...] = ()
    pools: tuple[PoolStatus, ...] = ()  # a local run has none
    scaling: tuple[ScalingEvent, ...] = ()  # the last few, oldest first
    cores_held_by: tuple[CoreHolder, ...] = ()  # others, for whom a worker has long been waiting
    builds_left: int = 0
    builds_running: tuple[str, ...] = ()  # from the one that has run longest
    snapshots_unmeasured: int = 0
    trials_awaiting_measurement: int = 0  # of the pending ones: these have run
    lost_attempts: int = 0
    preemptions: int = 0
    time_left_s: float | None = None
    estimated_spend_usd: float | None = None
    prices: tuple[Price, ...] = ()  # a local run has none
    budget_usd: float | None = None
    deadline_at: float | None = None
    emulated: bool = False
    exit_status: int | None = None  # once it has ended
    launch: str = ""
    control: str = ""
    updated_at: float = 0.0
    stale_at: float = 0.0  # with no newer status by then, its dispatcher is dead

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "paused")

    def is_live(self, now: float) -> bool:
        return not self.has_ended and now < self.stale_at


def read_status(store: Filestore) -> Status | None:
    """None if it is missing or damaged. The ledger has all that it takes to make another."""
    try:
        status = read_versioned(store, PATH, Status, FORMAT)
    except Damaged:
        return None
    if status is None or status.stage != "working":
        return status
    # Release 0.1.0 wrote no stage, and gave these two as its reason.
    stages: dict[str, Stage] = {"starting": "starting", "ending": "ending"}
    stage = "ended" if status.has_ended else stages.get(status.reason, "working")
    return replace(status, stage=stage)


def write_status(store: Filestore, status: Status) -> None:
    store.write(PATH, msgspec.json.encode(status))


def tearing_down(status: Status) -> Status:
    """For as long as the fleet takes to go, in which no other status is written."""
    stale_at = status.updated_at + _TEARDOWN_S
    return replace(status, stage="ending", reason="ending", stale_at=stale_at)


def ended(status: Status, state: State, reason: str, *, at_a_limit: bool = False) -> Status:
    """What `status` comes to when nothing runs any more. A limit is a deadline or a budget."""
    counts = status.trials
    return replace(
        status,
        state=state,
        stage="ended",
        reason=reason,
        trials=replace(counts, running=0, pending=counts.pending + counts.running),
        instances=(),
        pools=tuple(replace(pool, trouble="") for pool in status.pools),
        cores_held_by=(),
        builds_running=(),
        time_left_s=None,
        exit_status=_exit_status(status, state, at_a_limit),
    )


def _exit_status(status: Status, state: State, at_a_limit: bool) -> int:
    if state == "interrupted":
        return 130
    gate = status.comparisons.gate if status.comparisons else None
    # No further trial could undo a failed gate, so it outranks a deadline or a budget.
    if gate == "fail" and (at_a_limit or state == "finished"):
        return 4
    if state != "finished":
        return 3
    if status.trials.failed:
        return 1
    return 5 if gate == "undecided" else 0
