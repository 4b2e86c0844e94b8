"""The emulator's clock and timers, and the one lock that guards its resources."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

_TICK_S = 0.1
logger = logging.getLogger(__name__)


class Timeline:
    """Callbacks run one at a time, holding `lock`, and must not wait."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._woken = threading.Condition(self.lock)
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._ahead_s = 0.0
        self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def now(self) -> float:
        return time.time() + self._ahead_s

    def advance(self, seconds: float) -> None:
        """Move the calendar. Timers measure real time, and are left as they are."""
        self._ahead_s += seconds

    def after(self, delay_s: float, callback: Callable[[], object]) -> None:
        with self.lock:
            heapq.heappush(self._timers, (time.monotonic() + delay_s, next(self._order), callback))
            self._woken.notify()

    def each_tick(self, callback: Callable[[], object]) -> None:
        def tick() -> None:
            self.after(_TICK_S, tick)
            callback()

        self.after(_TICK_S, tick)

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._woken.notify()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed:
            with self.lock:
                wait_s = self._timers[0][0] - time.monotonic() if self._timers else _TICK_S
                if wait_s > 0:
                    self._woken.wait(wait_s)
                    continue
                try:
                    heapq.heappop(self._timers)[2]()
                except Exception:
                    logger.exception("A timer of the emulator failed")


def rfc3339(instant: float) -> str:
    stamp = datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds")
    return stamp.replace("+00:00", "Z")


def parse_rfc3339(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no offset")
    return moment.timestamp()
