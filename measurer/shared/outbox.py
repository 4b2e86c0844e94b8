"""The events that the ledger is not yet known to have."""

from measurer.shared.messages import Event

RESEND_AFTER_S = 5.0


class Outbox:
    def __init__(self) -> None:
        self.acknowledged = 0
        self._events: list[Event] = []
        self._sent = 0  # how many of them
        self._waiting_since = 0.0

    @property
    def has_unsent(self) -> bool:
        return self._sent < len(self._events)

    def add(self, event: Event) -> int:
        """Returns the event's number."""
        self._events.append(event)
        return self.acknowledged + len(self._events) - 1

    def take_unsent(self, now: float) -> tuple[int, tuple[Event, ...]]:
        """The number of the first, and the events."""
        first, self._sent = self._sent, len(self._events)
        if not first:
            self._waiting_since = now
        return self.acknowledged + first, tuple(self._events[first:])

    def acknowledge(self, below: int, now: float) -> None:
        if (count := min(below - self.acknowledged, len(self._events))) > 0:
            del self._events[:count]
            self.acknowledged += count
            self._sent = max(self._sent - count, 0)
            self._waiting_since = now

    def rewind(self) -> None:
        self._sent = 0

    def rewind_if_overdue(self, now: float) -> None:
        if now - self._waiting_since >= RESEND_AFTER_S:
            self.rewind()
