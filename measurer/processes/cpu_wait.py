"""For how long a command was ready to run while something else had its cores.

Linux counts that wait for each thread, whoever caused it, and forgets it when the thread is gone.
So it is exact only for a command that is one thread. For any other, it is the time that its cores
were neither idle nor the command's own, if the command wanted them for much of that time.
A command that got little of its cores may have slept, which the keeper's few looks at it tell.
"""

import os
import time
from collections.abc import Sequence

from measurer.processes import procfs

_ONE_THREAD = 0.9  # of the tree's CPU time
_NEGLIGIBLE = 0.1  # of its wall time
# A tree that got less of its cores than one part in this many may just as well have been asleep.
_MOST_RIVALS = 5


class _Counters:
    def __init__(self, root: int, cpus: Sequence[int] | None) -> None:
        self.root = procfs.run_and_wait_seconds(root)
        self.idle_s = procfs.idle_seconds(cpus) if cpus else None
        self.keeper_s = time.thread_time()


class CpuWait:
    """It reads counters only before the command starts and once its time is taken."""

    def __init__(self, root: int, cpus: Sequence[int] | None) -> None:
        self._root, self._cpus = root, cpus
        self._cores = len(cpus or ())
        self._first = _Counters(root, cpus)
        self._last: _Counters | None = None
        self._looked_at_s = self._runnable_s = 0.0

    def look(self, tree: Sequence[int], now_s: float) -> None:
        if any(map(procfs.is_runnable, tree)):
            self._runnable_s += now_s - self._looked_at_s
        self._looked_at_s = now_s

    def note_freeze(self) -> None:
        """The cores' counters go on while the tree is frozen, and it may thaw on others."""
        self._cpus = None

    def stop(self) -> None:
        """Call it before the root is reaped."""
        self._last = _Counters(self._root, self._cpus)

    def seconds(self, wall_s: float, cpu_s: float) -> float | None:
        first, last = self._first, self._last
        if not (last and first.root and last.root):
            return None
        own_s = cpu_s + last.keeper_s - first.keeper_s
        root_ran_s = last.root[0]
        # Whatever else of ours ran may have been what the root waited for.
        at_least_s = max(last.root[1] - first.root[1] - max(own_s - root_ran_s, 0.0), 0.0)
        if root_ran_s >= _ONE_THREAD * cpu_s:
            return at_least_s
        if first.idle_s is None or last.idle_s is None:
            return None
        unused_s, idle_s = self._cores * wall_s - own_s, last.idle_s - first.idle_s
        doubt_s = self._cores / os.sysconf("SC_CLK_TCK")  # idle time is told in whole ticks
        taken_s = unused_s - idle_s
        if idle_s == 0 and doubt_s < taken_s <= (_MOST_RIVALS - 1) * cpu_s:
            return taken_s / self._cores
        at_most_s = min(unused_s, taken_s + doubt_s) / self._cores
        if at_most_s - at_least_s <= _NEGLIGIBLE * wall_s:
            return at_least_s
        if self._runnable_s > self._looked_at_s / 2:
            wanted_s = wall_s * self._runnable_s / self._looked_at_s
            at_least_s = max(at_least_s, min(wanted_s - own_s, at_most_s))
        return at_least_s if at_least_s > _NEGLIGIBLE * wall_s else None
