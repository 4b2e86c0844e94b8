"""Follows the memory of a running tree, with each shared page counted once.

To divide shared pages, the kernel walks all of a process's memory, on the trial's core. So that is
done seldom. In between, the tree's new anonymous pages are added, which are cheap to count and
which nothing shares until the next fork.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection

from measurer.processes import procfs

_SHORTEST_PERIOD_S = 0.01
_USUAL_PERIOD_S = 0.05
_LONGEST_PERIOD_S = 1.0
# Looks and walks may each take one part in this many of the trial's time.
_THRIFT = 100


class MemoryPeak:
    """Its times are on the trial's clock."""

    def __init__(self, limit_bytes: int | None) -> None:
        self.bytes = 0
        self.due_s = _SHORTEST_PERIOD_S
        self._limit_bytes = limit_bytes
        self._walk_due_s = 0.0
        self._walked: Collection[int] = ()
        self._correction_bytes = 0  # the tree's memory less its processes' anonymous pages

    def look(self, tree: Callable[[], list[int]], now_s: float) -> bool:
        """Return whether the tree is over its limit."""
        began_s = time.thread_time()
        sizes = _sizes(tree())
        resident = sum(size.resident for size in sizes.values())
        anonymous = sum(size.anonymous for size in sizes.values())
        may_exceed = self._limit_bytes is not None and resident > self._limit_bytes
        if len(sizes) == 1:
            self.bytes = max(self.bytes, resident)
        elif resident > self.bytes:
            is_needed = may_exceed or sizes.keys() != self._walked
            if is_needed or now_s >= self._walk_due_s:
                walk_s = self._walk(sizes)
                self._walk_due_s = now_s + _THRIFT * walk_s
                began_s += 0 if is_needed else walk_s
            self.bytes = max(self.bytes, min(anonymous + self._correction_bytes, resident))
        period_s = min(max(now_s / 20, _SHORTEST_PERIOD_S), _USUAL_PERIOD_S)
        rest_s = min(_THRIFT * (time.thread_time() - began_s), _LONGEST_PERIOD_S)
        self.due_s = now_s + max(period_s, rest_s)
        return self._limit_bytes is not None and self.bytes > self._limit_bytes

    def _walk(self, sizes: dict[int, procfs.Size]) -> float:
        """Return the CPU time that it took."""
        began_s = time.thread_time()
        self._walked, self._correction_bytes = set(sizes), 0
        for pid, size in sizes.items():
            share = procfs.proportional_bytes(pid)
            # The process runs on meanwhile, and what it has gained is in its share already.
            anonymous = max(size.anonymous, procfs.size(pid).anonymous)
            self._correction_bytes += (size.resident if share is None else share) - anonymous
        return time.thread_time() - began_s


def _sizes(pids: Collection[int]) -> dict[int, procfs.Size]:
    """Leave out a child of `vfork`, which shows its waiting parent's memory as its own."""
    sizes = {pid: size for pid in pids if (size := procfs.size(pid)).resident}
    alike = Counter(sizes.values())

    def is_borrowed(pid: int) -> bool:
        parent = procfs.parent(pid)
        return sizes.get(parent) == sizes[pid] and b"D" in procfs.states(parent)

    return {pid: size for pid, size in sizes.items() if alike[size] == 1 or not is_borrowed(pid)}
