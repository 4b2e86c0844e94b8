"""The CPU time and memory of a running tree. A process that has ended counts as nothing."""

import contextlib
from collections.abc import Callable, Collection

import psutil


def cpu_seconds(pids: Collection[int]) -> float:
    """This includes the children that each process has waited for."""
    return _total(pids, _cpu_seconds)


def exceeds_memory(pids: Collection[int], limit_bytes: int) -> bool:
    # The first sum is cheap, but counts a shared page once for each process.
    return all(_total(pids, read) > limit_bytes for read in (_resident_bytes, _proportional_bytes))


def _total(pids: Collection[int], read: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            total += read(psutil.Process(pid))
    return total


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _resident_bytes(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional_bytes(process: psutil.Process) -> int:
    """Each shared page is divided among its users, unless the process hides its pages from us."""
    try:
        return process.memory_full_info().pss
    except psutil.AccessDenied:
        return _resident_bytes(process)
