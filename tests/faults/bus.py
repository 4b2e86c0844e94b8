"""A Redis in memory that can be down or wiped, and whose messages go astray."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from dispatcher.loop.ports import BusUnreachable
from dispatcher.simulation.bus import Listener, MemoryBus
from dispatcher.simulation.clock import VirtualClock
from measurer.shared.messages import Heartbeat, Lane, Orders
from measurer.shared.tasks import Task


class FaultyBus(MemoryBus):
    def __init__(self, clock: VirtualClock, delays: Callable[[], Sequence[float]]) -> None:
        """`delays` says after how long each copy of the next message arrives."""
        super().__init__(clock)
        self.is_up = True
        self._delays = delays

    def wipe(self) -> None:
        self._heartbeats.clear()
        for jobs in self._jobs.values():
            jobs.clear()

    def receive(self, wait_s: float) -> list[Heartbeat]:
        self._check()
        return super().receive(wait_s)

    def send(self, orders: Mapping[str, Orders]) -> None:
        self._check()
        for worker, message in orders.items():
            for delay_s in self._delays():
                self._clock.after(delay_s, partial(self._deliver, worker, message))

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        self._check()
        super().enqueue(lane, jobs)

    def queued(self, lane: Lane) -> set[str]:
        self._check()
        return super().queued(lane)

    def clear(self, lane: Lane) -> None:
        self._check()
        super().clear(lane)

    def publish(self, heartbeat: Heartbeat) -> None:
        for delay_s in self._delays():
            if delay_s:
                self._clock.after(delay_s, partial(super().publish, heartbeat))
            else:
                super().publish(heartbeat)

    def _hand_out(self, lane: Lane) -> None:
        if self.is_up:
            super()._hand_out(lane)

    def _hand_over(self, taker: Listener, job: str, tasks: Sequence[Task]) -> None:
        if self._delays():
            taker.take(job, tasks)

    def _deliver(self, worker: str, orders: Orders) -> None:
        if self.is_up:
            super()._deliver(worker, orders)

    def _check(self) -> None:
        if not self.is_up:
            raise BusUnreachable("connection refused")
