"""The creations and deletions that one group is asked for, until Google has accepted them.

Each request has a thread of its own, so one that is stuck or refused holds up no other.
"""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from gcp.errors import CloudError, Kind

# These operations only schedule the change, and take seconds.
STUCK_S = 15.0
# So long does a request wait for the one before it. Meanwhile, names gather into one request.
_TURN_S = 2.0
_LONGEST_PAUSE_S = 10.0
# A refusal may be a race, as with a name that a lost request did create. Three in a row are not.
REFUSALS = 3


@dataclass
class Change:
    sent_at: float = math.inf
    accepted_at: float = math.inf
    error: CloudError | None = None  # of the last try

    def is_stuck(self, now: float) -> bool:
        return self.accepted_at == math.inf and now - self.sent_at > STUCK_S

    def problem(self, now: float) -> CloudError | None:
        if self.accepted_at < math.inf:
            return None
        if self.error is None and self.is_stuck(now):
            return CloudError(Kind.BUSY, f"Google has not done it within {STUCK_S:.0f} s")
        return self.error


class Changes:
    """Of one sort. `by_name` is guarded by the group's lock."""

    def __init__(
        self,
        send: Callable[[list[str]], None],
        lock: threading.Lock,
        *,
        pause_s: float,
        on_answer: Callable[[], None],
        on_failure: Callable[[Exception], None],
    ) -> None:
        self.by_name: dict[str, Change] = {}
        self._send, self._lock, self._pause_s = send, lock, pause_s
        self._on_answer, self._on_failure = on_answer, on_failure
        self._refusals = 0
        self._requests: list[threading.Thread] = []
        self._asked, self._closed = threading.Event(), threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def add(self, names: Iterable[str]) -> None:
        with self._lock:
            for name in names:
                self.by_name.setdefault(name, Change())
        self._asked.set()

    def close(self) -> None:
        self._closed.set()
        self._asked.set()

    def join(self, deadline: float) -> None:
        """Wait, after `close`, for the requests that are under way."""
        self._sender.join(max(0, deadline - monotonic()))
        for request in self._requests:
            request.join(max(0, deadline - monotonic()))

    def _keep_sending(self) -> None:
        while self._asked.wait() and not self._closed.is_set():
            self._asked.clear()
            with self._lock:
                unsent = {n: c for n, c in self.by_name.items() if c.sent_at == math.inf}
                for change in unsent.values():
                    change.sent_at = monotonic()
            if unsent:
                request = threading.Thread(target=self._guarded, args=[unsent], daemon=True)
                request.start()
                self._requests = [*(r for r in self._requests if r.is_alive()), request]
                request.join(_TURN_S)

    def _guarded(self, changes: dict[str, Change]) -> None:
        try:
            self._insist(changes)
        except Exception as error:  # noqa: BLE001 (raised again in the loop's thread)
            self._on_failure(error)

    def _insist(self, changes: dict[str, Change]) -> None:
        pause_s = 0.0
        while not self._closed.wait(pause_s):
            with self._lock:
                changes = {n: c for n, c in changes.items() if self.by_name.get(n) is c}
            if not changes:
                return
            try:
                self._send([*changes])
            except CloudError as error:
                self._refusals = self._refusals + 1 if error.is_lasting else 0
                if self._refusals >= REFUSALS:
                    raise
                for change in changes.values():
                    change.error = error
                pause_s = min(pause_s + self._pause_s, _LONGEST_PAUSE_S)
            else:
                self._refusals = 0
                for change in changes.values():
                    change.accepted_at = monotonic()
                return
            finally:
                self._on_answer()
