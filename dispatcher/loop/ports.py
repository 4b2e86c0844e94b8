"""The loop's view of time and of Redis, which the simulation also implements."""

import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from measurer.shared.messages import Heartbeat, Lane, Orders
from measurer.shared.tasks import Task


class Clock(Protocol):
    def now(self) -> float:
        """For every interval. It never steps, and means nothing to another process."""

    def wall(self) -> float:
        """Unix time, for what is stored."""

    def sleep(self, seconds: float) -> None: ...


# Deadlines and bills run on while the machine is suspended.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class SystemClock:
    def now(self) -> float:
        return time.clock_gettime(_STEADY)

    def wall(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class BusUnreachable(Exception):
    """Redis did not answer. What was being sent may or may not have arrived."""


class Bus(Protocol):
    """Anything in it may vanish at any moment. Any call may raise `BusUnreachable`."""

    def receive(self, wait_s: float) -> list[Heartbeat]:
        """The heartbeats that have arrived, waiting this long for the first."""

    def send(self, orders: Mapping[str, Orders]) -> None:
        """By worker."""

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        """By job id, in order."""

    def queued(self, lane: Lane) -> set[str]:
        """The ids of the jobs that no worker has taken."""

    def clear(self, lane: Lane) -> None:
        """Drop those jobs."""
