"""The loop's view of time and of Redis, which the simulation also implements."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from measurer.shared.messages import Lane, Orders, Report
from measurer.shared.tasks import Task


@dataclass(frozen=True)
class Pace:
    """How often things happen, in seconds. A bucket and a cloud API want less than a folder."""

    heartbeat_s: float
    boot_s: float  # assumed until a VM has booted
    control_s: float
    idle_s: float  # the longest wait for a report
    tick_s: float  # the least time between ticks, so that reports are handled in bulk
    lag_s: float = 0.0  # how far a listing of the fleet may be behind
    plan_s: float = 1.0
    stall_s: float = 10.0  # a longer gap between ticks means that the dispatcher stood still


LOCAL_PACE = Pace(heartbeat_s=1.0, boot_s=1.0, control_s=0.1, idle_s=0.1, tick_s=0.025)
CLOUD_PACE = Pace(heartbeat_s=2.0, boot_s=90.0, control_s=1.0, idle_s=0.25, tick_s=0.05, lag_s=20.0)


class Clock(Protocol):
    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class BusUnreachable(Exception):
    """Redis did not answer. What was being sent may or may not have arrived."""


class Bus(Protocol):
    """Anything in it may vanish at any moment. Any call may raise `BusUnreachable`."""

    def receive(self, wait_s: float) -> list[Report]:
        """The reports that have arrived, waiting this long for the first."""

    def send(self, orders: Mapping[str, Orders]) -> None:
        """By worker."""

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        """By job id, in order."""

    def queued(self, lane: Lane) -> set[str]:
        """The ids of the jobs that no worker has taken."""

    def clear(self, lane: Lane) -> None:
        """Drop those jobs."""
