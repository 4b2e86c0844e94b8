"""Failures that a test plants in chosen calls. A method is a glob on its discovery id."""

import random
import threading
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from gcp.emulator.errors import ApiError, OperationError
from gcp.emulator.settings import EmulatorSettings


@dataclass(kw_only=True)
class Fault:
    """From the `nth` matching call on, it fails `times` of them (None: all)."""

    method: str = "*"
    nth: int = 1
    times: int | None = 1
    status: int = 503
    reason: str | None = None
    after: bool = False  # the call takes effect first
    drop: bool = False  # the call gets no answer at all
    seen: int = 0
    hits: int = 0

    def strikes(self, method: str) -> bool:
        if not fnmatchcase(method, self.method):
            return False
        self.seen += 1
        if self.seen < self.nth or (self.times is not None and self.hits >= self.times):
            return False
        self.hits += 1
        return True

    def api_error(self) -> ApiError:
        return ApiError(self.status, "A failure injected by the emulator.", self.reason)

    def operation_error(self) -> OperationError:
        code = self.reason or "INTERNAL_ERROR"
        return OperationError(code, self.status, "A failure injected by the emulator.")


class Faults:
    def __init__(self, settings: EmulatorSettings) -> None:
        self._settings = settings
        self._random = random.Random(settings.seed)
        self._lock = threading.Lock()
        self._calls: list[Fault] = []
        self._operations: list[Fault] = []
        self._stuck: list[Fault] = []

    def fail(self, method: str = "*", **how: Any) -> Fault:
        """Fail the matching calls. `how` holds fields of `Fault`."""
        fault = Fault(method=method, **how)
        self._calls.append(fault)
        return fault

    def fail_operation(
        self, method: str, code: str = "INTERNAL_ERROR", status: int = 503, times: int | None = 1
    ) -> Fault:
        """Accept the call, and end its operation with an error and no effect."""
        fault = Fault(method=method, reason=code, status=status, times=times)
        self._operations.append(fault)
        return fault

    def stick(self, method: str = "*", times: int | None = None) -> Fault:
        """Accept the call, and hold its operation back until `clear`."""
        fault = Fault(method=method, times=times)
        self._stuck.append(fault)
        return fault

    def clear(self) -> None:
        self._calls, self._operations, self._stuck = [], [], []

    def for_call(self, method: str) -> Fault | None:
        return self._first(self._calls, method) or self._by_chance(method)

    def for_operation(self, method: str) -> Fault | None:
        return self._first(self._operations, method)

    def hold_on(self, method: str) -> Fault | None:
        for pattern in tuple(self._settings.stuck_methods):
            if fnmatchcase(method, pattern):
                return Fault(method=pattern)
        return self._first(self._stuck, method)

    def still_holds(self, hold: Fault) -> bool:
        is_planted = any(fault is hold for fault in self._stuck)
        return is_planted or hold.method in self._settings.stuck_methods

    def _first(self, faults: list[Fault], method: str) -> Fault | None:
        with self._lock:
            return next((fault for fault in faults if fault.strikes(method)), None)

    def _by_chance(self, method: str) -> Fault | None:
        if self._random.random() >= self._settings.api_error_rate:
            return None
        throttled = 403 if method.startswith("compute.") else 429
        return self._random.choice(
            (
                Fault(status=503),
                Fault(status=500),
                Fault(status=503, after=True),
                Fault(status=throttled, reason="rateLimitExceeded"),
            )
        )
