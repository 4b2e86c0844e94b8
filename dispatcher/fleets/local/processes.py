"""Knows a process again though pids are reused, and ends it with all that it started."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from measurer.shared import procfs

# Release 0.1.0 recorded a start by way of the wall clock, which it read to the second.
_SAME_START_S = 1.5


class Process(NamedTuple):
    pid: int
    started_s: float  # after boot; with the pid, this names one process for ever

    def is_running(self) -> bool:
        return find(self.pid) == self

    def lacks(self, variables: Mapping[str, str]) -> bool:
        wanted = {os.fsencode(f"{name}={value}") for name, value in variables.items()}
        return self.is_running() and not wanted.issubset(procfs.environment(self.pid))

    def send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self.is_running():
                os.kill(self.pid, number)


def find(pid: int) -> Process | None:
    started_s = procfs.started_seconds(pid)
    return None if started_s is None else Process(pid, started_s)


def recorded(pid: int, started_s: float) -> Process:
    """The one that a record names, whether or not it still runs."""
    found = find(pid)
    if found and abs(found.started_s - started_s) < _SAME_START_S:
        return found
    return Process(pid, started_s)


def end(processes: Iterable[Process], grace_s: float) -> list[Process]:
    """End them with all that they started. Returns those that are still there."""
    roots = list(filter(Process.is_running, processes))
    family = list(filter(None, map(find, procfs.with_descendants(root.pid for root in roots))))
    for root in roots:
        root.send(signal.SIGTERM)
        root.send(signal.SIGCONT)
    # A killed worker's keepers end its trials, so they are given their turn before the rest.
    for victims, patience_s in ((roots, grace_s), (family, 2.0)):
        for process in _await_exit(victims, patience_s):
            process.send(signal.SIGKILL)
    return _await_exit(family, 5.0)


def _await_exit(processes: Sequence[Process], patience_s: float) -> list[Process]:
    give_up_at = time.monotonic() + patience_s
    while (alive := list(filter(Process.is_running, processes))) and time.monotonic() < give_up_at:
        time.sleep(0.001)
    return alive
