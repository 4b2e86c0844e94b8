"""Lists a running tree at a cost that does not grow with its threads.

Linux names a process's children thread by thread. For a process with many threads it is cheaper to
know the parent of every process on the machine, since only new ones have to be asked.
"""

import os
import time
from collections.abc import Iterable

from measurer.processes import procfs

_FEW_THREADS = 8
_FRESH_S = 0.9


class Census:
    """It may miss a process that is under a second old, so it is not for freezing or killing."""

    def __init__(self) -> None:
        self._parents: dict[tuple[int, int], int] = {}  # by pid and inode, since pids come back
        self._taken_at = float("-inf")

    def with_descendants(self, roots: Iterable[int]) -> list[int]:
        found = list(roots)
        seen = set(found)
        for pid in found:
            is_small = procfs.thread_count(pid) <= _FEW_THREADS
            children = set(procfs.children(pid) if is_small else self._children(pid)) - seen
            found += children
            seen |= children
        return found

    def _children(self, parent: int) -> list[int]:
        if time.monotonic() - self._taken_at > _FRESH_S:
            self._take()
        known = (pid for (pid, _), its_own in self._parents.items() if its_own == parent)
        return [pid for pid in known if procfs.parent(pid) == parent]

    def _take(self) -> None:
        with os.scandir("/proc") as entries:
            everyone = {int(each.name): each.inode() for each in entries if each.name.isdigit()}
        before, self._parents = self._parents, {}
        for key in everyone.items():
            parent = before.get(key)
            # An orphan has a new parent.
            if parent is None or (parent and parent not in everyone):
                parent = procfs.parent(key[0])
            self._parents[key] = parent
        self._taken_at = time.monotonic()
