"""The CPU time of a running tree. A process that has ended counts as nothing."""

import contextlib
from collections.abc import Collection

import psutil


def cpu_seconds(pids: Collection[int]) -> float:
    """This includes the children that each process has waited for."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            times = psutil.Process(pid).cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
