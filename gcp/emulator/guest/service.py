"""Runs one service unit as systemd would: start, restart, stop, and power off."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from gcp.emulator.guest.hardware import Hardware, Invocation
from gcp.emulator.guest.unit_file import UnitFile

_TERMINATED = 143


class System(Protocol):
    @property
    def hardware(self) -> Hardware: ...

    def execute(self, argv: list[str], invocation: Invocation) -> int: ...

    def start(self, name: str, *, wait: bool) -> None: ...

    def power_off(self) -> None: ...


class Service:
    def __init__(self, unit: UnitFile, system: System) -> None:
        self.started = threading.Event()  # when `systemctl start` would return
        self.ended = threading.Event()
        self._unit = unit
        self._system = system
        self._stopping = threading.Event()
        self._current: Invocation | None = None
        self._active = False
        self._timed_out = False
        output = unit.value("StandardOutput") + unit.value("StandardError")
        self._on_serial_port = "console" in output or "tty" in output

    def run(self) -> None:
        try:
            self._supervise()
        finally:
            self.started.set()
            self.ended.set()

    def stop(self) -> None:
        self._stopping.set()
        current = self._current
        if self._active:
            self._run_all("ExecStop")
        if current:
            current.terminate()
        timeout_s = min(self._unit.stop_timeout_s, threading.TIMEOUT_MAX)
        if not self.ended.wait(timeout_s) and current and current.container:
            current.container.kill()

    def abandon(self) -> None:
        """The power is off, so there will be no restart."""
        self._stopping.set()

    def _supervise(self) -> None:
        unit = self._unit
        burst = int(unit.value("StartLimitBurst", "5"))
        window_start, starts = time.monotonic(), 0
        while not self._stopping.is_set():
            if time.monotonic() - window_start >= unit.start_limit_s:
                window_start, starts = time.monotonic(), 0
            starts += 1
            if burst and starts > burst:
                self._say("Start request repeated too quickly.")
                self._act("StartLimitAction")
                self._conclude(succeeded=False)
                return
            succeeded, may_restart = self._run_once()
            policies = ("always", "on-success" if succeeded else "on-failure")
            restarts = may_restart and unit.value("Restart") in policies
            # Since systemd 254, a unit passes through its final state before each restart.
            passes_through = (
                self._system.hardware.settings.actions_between_restarts
                and unit.value("RestartMode") != "direct"
            )
            acts = not restarts or passes_through
            if acts and self._conclude(succeeded=succeeded):
                return
            if not restarts:
                return
            self.started.set()
            self._stopping.wait(min(unit.restart_s, threading.TIMEOUT_MAX))

    def _run_once(self) -> tuple[bool, bool]:
        """Whether the service succeeded, and whether its exit status allows a restart."""
        unit = self._unit
        patience = threading.Timer(min(unit.start_timeout_s, threading.TIMEOUT_MAX), self._time_out)
        patience.daemon = True
        patience.start()
        try:
            return self._run_stages(on_started=patience.cancel)
        finally:
            patience.cancel()

    def _time_out(self) -> None:
        self._say("start operation timed out. Terminating.")
        self._timed_out = True
        if self._current:
            self._current.terminate()

    def _run_stages(self, on_started: Callable[[], None]) -> tuple[bool, bool]:
        unit, self._timed_out = self._unit, False
        status = self._run_all("ExecStartPre")
        succeeded, may_restart = False, True
        if status:
            self._say(f"Control process exited, code=exited, status={status}")
        else:
            self._say("Started.")
            self._active = True
            if unit.value("Type") != "oneshot":
                on_started()
                self.started.set()
            status = self._run_all("ExecStart")
            on_started()
            self._active = False
            self._say(f"Main process exited, code=exited, status={status}")
            succeeded = status == 0 or str(status) in unit.words("SuccessExitStatus")
            may_restart = str(status) not in unit.words("RestartPreventExitStatus")
            if succeeded and not self._stopping.is_set():
                succeeded = self._run_all("ExecStop") == 0
        succeeded = self._run_all("ExecStopPost") == 0 and succeeded
        self._say("Deactivated successfully." if succeeded else "Failed with result 'exit-code'.")
        return succeeded, may_restart and not self._stopping.is_set()

    def _run_all(self, key: str) -> int:
        for command in self._unit.commands[key]:
            invocation = Invocation(self._unit.environment, self._write)
            if key.startswith("ExecStart"):
                self._current = invocation
                if self._stopping.is_set():
                    return _TERMINATED
            status = self._system.execute(command.words, invocation)
            if self._timed_out and key.startswith("ExecStart"):
                return _TERMINATED
            if status and not command.may_fail:
                return status
        return 0

    def _conclude(self, *, succeeded: bool) -> bool:
        """Whether the VM is now powering off."""
        for name in () if succeeded else self._unit.words("OnFailure"):
            self._system.start(name, wait=False)
        return self._act("SuccessAction" if succeeded else "FailureAction")

    def _act(self, key: str) -> bool:
        if self._unit.value(key, "none") == "none":
            return False
        self._say(f"Powering off because of {key}.")
        self._system.power_off()
        return True

    def _write(self, line: str) -> None:
        self._system.hardware.console.write(line, serial=self._on_serial_port)

    def _say(self, text: str) -> None:
        self._system.hardware.console.write(f"systemd[1]: {self._unit.name}: {text}")
