"""The dispatcher's end of the conversation with one worker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from measurer.shared.messages import Event, Heartbeat, Orders
from measurer.shared.results import Row


@dataclass(frozen=True)
class Wishes:
    paused: bool = False
    drain: bool = False
    cpus: tuple[int, ...] | None = None


class WorkerLink:
    def __init__(self, report: Heartbeat, term: int, now: float) -> None:
        self.worker = report.worker
        self.report = report
        self.reported_at = now
        self.busy_slots = 0
        self.revoked: tuple[str, ...] = ()
        self.rows: tuple[Row, ...] = ()
        self._term = term
        self._wishes = Wishes()
        self._wished_from = 1
        self._sent = 0
        self._sent_at = -math.inf
        self._has_news = True
        self._has_gap = False
        self._received = 0
        self._acknowledged = 0

    def receive(self, report: Heartbeat, now: float) -> Sequence[Event]:
        """The events that come next in order. Each is returned once."""
        if report.sequence >= self.report.sequence:
            self.report, self.reported_at = report, now
            self.busy_slots = [attempt.waiting for attempt in report.running].count(False)
        # An earlier dispatcher may have acknowledged some.
        self._acknowledged = max(self._acknowledged, report.acknowledged)
        self._received = max(self._received, report.acknowledged)
        if report.first_event > self._received:
            self._has_gap = True
            return ()
        events = report.events[self._received - report.first_event :]
        self._received += len(events)
        self._has_gap = not self.is_in_step
        return events

    @property
    def is_in_step(self) -> bool:
        """The events received are exactly those that led to `report`."""
        return self._received == self.report.first_event + len(self.report.events)

    @property
    def has_obeyed(self) -> bool:
        return self.report.obeyed >= (self._term, self._wished_from)

    @property
    def is_drained(self) -> bool:
        return (
            self._wishes.drain
            and self.has_obeyed
            and self.is_in_step
            and self._acknowledged == self._received
            and not (self.report.running or self.report.jobs)
        )

    def wish(self, wishes: Wishes, *, drain: bool) -> None:
        if (wishes.paused, wishes.cpus, drain) != (
            self._wishes.paused,
            self._wishes.cpus,
            self._wishes.drain,
        ):
            self._wishes = replace(wishes, drain=drain)
            self._wished_from = self._sent + 1
            self._has_news = True

    def acknowledge(self) -> None:
        """Call this only when the ledger has nothing uncommitted."""
        self._has_news |= self._acknowledged < self._received
        self._acknowledged = self._received

    def orders(self, now: float, heartbeat_s: float) -> Orders | None:
        """Orders answer reports, so none pile up for a worker that has frozen."""
        unanswered = self.reported_at > self._sent_at and now - self._sent_at >= heartbeat_s / 2
        if not (self._has_news or unanswered or self._has_gap or self.revoked or self.rows):
            return None
        self._sent, self._sent_at = self._sent + 1, now
        orders = Orders(
            stamp=(self._term, self._sent),
            acknowledged=self._acknowledged,
            resend=self._has_gap,
            paused=self._wishes.paused,
            drain=self._wishes.drain,
            cpus=self._wishes.cpus,
            revoked=self.revoked,
            rows=self.rows,
        )
        self._has_news = self._has_gap = False
        self.revoked = self.rows = ()
        return orders
