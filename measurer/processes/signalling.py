"""Moving and killing a whole tree, even while it forks."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Collection, Iterable

from measurer.processes import procfs

PATIENCE_S = 30.0


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def pin(pids: Iterable[int], cpus: Collection[int]) -> None:
    for pid in pids:
        for thread in procfs.threads(pid):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.sched_setaffinity(thread, cpus)


def kill_and_reap(own_children: Callable[[], list[int]]) -> None:
    """End these children of a process that adopts orphans, and all that descends from them."""
    deadline = time.monotonic() + PATIENCE_S
    while (roots := own_children()) and time.monotonic() < deadline:
        send(procfs.with_descendants(roots), signal.SIGKILL)
        time.sleep(0.001)
        for pid in roots:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
