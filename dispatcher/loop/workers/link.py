"""The dispatcher's end of the conversation with one worker."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from measurer.shared.messages import Event, Heartbeat, Orders
from measurer.shared.results import Row


class Steering(NamedTuple):
    """The part of orders that a worker has to bring about, and then confirm."""

    paused: bool = False
    drain: bool = False
    cpus: tuple[int, ...] | None = None
    launch: str | None = None


_is_waiting = attrgetter("waiting")


def _busy_slots(heartbeat: Heartbeat) -> int:
    running = heartbeat.running
    if len(running) >= heartbeat.slots and not any(map(_is_waiting, running)):
        return len(running)
    widths = [attempt.width for attempt in running if not attempt.waiting]
    # Widths are rounded up to whole slots, and the worker packs by cores.
    return max(len(widths), min(sum(widths), heartbeat.slots))


class WorkerLink:
    def __init__(self, heartbeat: Heartbeat, term: int, now: float) -> None:
        self.worker = heartbeat.worker
        self.heartbeat = heartbeat
        self.heard_at = now
        self.busy_slots = 0
        self.revoked: tuple[str, ...] = ()
        self.rows: tuple[Row, ...] = ()
        self._term = term
        self._steering = Steering()
        self._steered_from = 1
        self._sent = 0
        self._sent_at = -math.inf
        self._has_news = True
        self._has_gap = False
        self._received = 0
        self._acknowledged = 0

    def receive(self, heartbeat: Heartbeat, now: float) -> Sequence[Event]:
        """The events that come next in order. Each is returned once."""
        if heartbeat.sequence >= self.heartbeat.sequence:
            self.heartbeat, self.heard_at = heartbeat, now
            self.busy_slots = _busy_slots(heartbeat)
        # An earlier dispatcher may have acknowledged some.
        self._acknowledged = max(self._acknowledged, heartbeat.acknowledged)
        self._received = max(self._received, heartbeat.acknowledged)
        if heartbeat.first_event > self._received:
            self._has_gap = True
            return ()
        events = heartbeat.events[self._received - heartbeat.first_event :]
        self._received += len(events)
        self._has_gap = not self.is_in_step
        return events

    @property
    def is_in_step(self) -> bool:
        """The events received are exactly those that led to `heartbeat`."""
        return self._received == self.heartbeat.first_event + len(self.heartbeat.events)

    @property
    def has_obeyed(self) -> bool:
        return self.heartbeat.obeyed >= (self._term, self._steered_from)

    @property
    def is_drained(self) -> bool:
        return (
            self._steering.drain
            and self.has_obeyed
            and self.is_in_step
            and self._acknowledged == self._received
            and not (self.heartbeat.running or self.heartbeat.jobs)
        )

    def steer(self, steering: Steering) -> None:
        if steering != self._steering:
            self._steering = steering
            self._steered_from = self._sent + 1
            self._has_news = True

    def acknowledge(self) -> None:
        """Call this only when the ledger has nothing uncommitted."""
        self._has_news |= self._acknowledged < self._received
        self._acknowledged = self._received

    def orders(self, now: float, heartbeat_s: float) -> Orders | None:
        """Orders answer heartbeats, so none pile up for a worker that has frozen."""
        unanswered = self.heard_at > self._sent_at and now - self._sent_at >= heartbeat_s / 2
        if not (self._has_news or unanswered or self._has_gap or self.revoked or self.rows):
            return None
        self._sent, self._sent_at = self._sent + 1, now
        orders = Orders(
            stamp=(self._term, self._sent),
            launch=self._steering.launch,
            acknowledged=self._acknowledged,
            resend=self._has_gap,
            paused=self._steering.paused,
            drain=self._steering.drain,
            cpus=self._steering.cpus,
            revoked=self.revoked,
            rows=self.rows,
        )
        self._has_news = self._has_gap = False
        self.revoked = self.rows = ()
        return orders
