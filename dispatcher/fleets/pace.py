"""The timing that suits a kind of fleet."""

from dataclasses import dataclass, replace
from typing import NamedTuple

_FEW_HEARTBEATS = 5  # in the last tick


class NextTick(NamedTuple):
    gap_s: float  # the least time from the start of the last one
    wait_s: float  # for a heartbeat


@dataclass(frozen=True)
class Pace:
    """How often things happen, in seconds. A bucket and a cloud API want less than a folder."""

    heartbeat_s: float
    boot_s: float  # assumed until a VM has booted
    control_s: float
    idle_s: float  # the longest wait for a heartbeat
    tick_s: float  # the least time between ticks, so that heartbeats are handled in bulk
    orphan_s: float  # a worker with no work and no dispatcher for this long exits
    pause_extends_deadline: bool = False  # not where the deadline guards a bill
    # In place of `tick_s` while short trials flow from a full queue, if ticks take their cores.
    stocked_tick_s: float | None = None
    # In its place while the queue is empty, when cores or the end of the run may wait for a tick.
    empty_tick_s: float | None = None
    job_s: float = 0.75  # short tasks share a job until it is this long
    lag_s: float = 0.0  # how far a listing of the fleet may be behind
    most_queued: int | None = None  # where VMs wait in a queue: how many may at once
    plan_s: float = 1.0
    status_s: float = 1.0  # the least time between two writes of the status
    stall_s: float = 10.0  # a longer gap between ticks means that the dispatcher stood still
    # How long `stop` waits for a loop to begin its teardown, and to end it.
    answer_s: float = 5.0
    teardown_s: float = 300.0

    def next_tick(self, heartbeats_per_s: float, queued_tasks: int, slots: int) -> NextTick:
        """Each start is a heartbeat, so they tell how fast the queue empties, and no estimate."""
        slow_s, quick_s = self.stocked_tick_s, self.empty_tick_s
        if slow_s and max(heartbeats_per_s * slow_s, slots) <= queued_tasks / 3:
            # A tick that a heartbeat sets off would always fall on the start of a trial.
            return NextTick(slow_s, 0.0)
        if quick_s and not queued_tasks and heartbeats_per_s * self.tick_s < _FEW_HEARTBEATS:
            return NextTick(quick_s, self.idle_s)
        return NextTick(self.tick_s, self.idle_s)


LOCAL_PACE = Pace(
    heartbeat_s=1.0,
    boot_s=1.0,
    control_s=0.1,
    idle_s=0.1,
    tick_s=0.025,
    stocked_tick_s=0.1,
    empty_tick_s=0.002,
    job_s=1.5,
    orphan_s=60.0,
    pause_extends_deadline=True,
    answer_s=90.0,
    teardown_s=90.0,
)
# Trials do not share their cores with the loop, so it need not hold back.
SSH_PACE = replace(LOCAL_PACE, boot_s=2.0, stocked_tick_s=None, orphan_s=300.0)
# Workers wait long enough for a dispatcher VM to reboot.
CLOUD_PACE = Pace(
    heartbeat_s=2.0,
    boot_s=90.0,
    control_s=1.0,
    idle_s=0.25,
    tick_s=0.05,
    orphan_s=300.0,
    lag_s=20.0,
    status_s=2.5,  # a bucket takes one write a second to an object, and charges for each
)
# The filestore is on a network, and the queue is shared with other users.
SLURM_PACE = Pace(
    heartbeat_s=2.0,
    boot_s=10.0,
    control_s=0.5,
    idle_s=0.25,
    tick_s=0.05,
    orphan_s=60.0,
    pause_extends_deadline=True,
    most_queued=4,
    answer_s=60.0,
)
