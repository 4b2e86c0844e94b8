"""What a keeper reads from /proc itself. A process may be gone by the time it is asked about.

psutil serves for all else. It has no state of a thread, wait for a core or peak of memory. And to
list children it reads every process of the machine, which would take time from the running trial.
"""

import os
import signal
from collections.abc import Collection, Iterable
from typing import NamedTuple

import psutil

DEAD = {b"Z", b"X"}  # of `states`

_MOST_BYTES = 100_000  # the lines of some 1,000 CPUs

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_FEW_THREADS = 8

_kept_open: dict[str, int] = {}


class Size(NamedTuple):
    """The memory of a process, in bytes."""

    resident: int
    anonymous: int  # the part that is neither a file nor shared memory


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def thread_count(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 0


def parent(pid: int) -> int:
    """Return 0 if the process has no parent or is gone."""
    return _number(f"{pid}/status", b"PPid:")


def children(pid: int) -> list[int]:
    if not os.path.exists("/proc/thread-self/children"):  # a kernel without CONFIG_PROC_CHILDREN
        try:
            return [child.pid for child in psutil.Process(pid).children()]
        except psutil.NoSuchProcess:
            return []
    listed = (_read(f"{pid}/task/{thread}/children") for thread in threads(pid))
    return [int(child) for text in listed for child in text.split()]


def with_descendants(roots: Iterable[int]) -> list[int]:
    """Parents come before their children."""
    found = list(roots)
    for pid in found:
        found.extend(children(pid))
    return found


def states(pid: int) -> set[bytes]:
    """The letters that `ps` shows for the threads of a process."""
    return {state for thread in threads(pid) for state in _state(f"{pid}/task/{thread}")}


def run_and_wait_seconds(pid: int) -> tuple[float, float] | None:
    """For how long its first thread has run, and been ready to. None if that is not counted."""
    fields = _read(f"{pid}/schedstat").split()
    if len(fields) < 3 or fields[2] == b"0":
        return None
    return int(fields[0]) / 1e9, int(fields[1]) / 1e9


def idle_seconds(cpus: Collection[int]) -> float | None:
    """Return the total idle time of these CPUs since boot, waits for a disk included."""
    text, ticks = _read_again("stat"), 0
    for cpu in cpus:
        if len(fields := text.partition(b"\ncpu%d " % cpu)[2].split(None, 5)) < 5:
            return None
        ticks += int(fields[3]) + int(fields[4])
    return ticks / os.sysconf("SC_CLK_TCK")


def is_runnable(pid: int) -> bool:
    """Whether it runs, or waits for a core. Of many threads, only the first is asked."""
    few = threads(pid) if 1 < thread_count(pid) <= _FEW_THREADS else [pid]
    return any(_state(f"{pid}/task/{thread}") == [b"R"] for thread in few)


def ignores_children(pid: int) -> bool:
    """If it ignores SIGCHLD, Linux discards the usage of its children when they end."""
    fields = _read(f"{pid}/task/{pid}/stat").rpartition(b")")[2].split()
    return len(fields) > 30 and bool(int(fields[30]) >> (signal.SIGCHLD - 1) & 1)


def size(pid: int) -> Size:
    resident, of_files = map(int, _read(f"{pid}/statm").split()[1:3] or (b"0", b"0"))
    return Size(resident * _PAGE_BYTES, (resident - of_files) * _PAGE_BYTES)


def proportional_bytes(pid: int) -> int | None:
    """Each shared page is divided among its users. Return None if the process hides its pages."""
    share = _number(f"{pid}/smaps_rollup", b"Pss:") * 1024
    return None if not share and size(pid).resident else share


def peak_resident_bytes(pid: int) -> int:
    return _number(f"{pid}/status", b"VmHWM:") * 1024


def _number(path: str, label: bytes) -> int:
    rest = _read(path).partition(b"\n" + label)[2]
    return int(rest.split(None, 1)[0]) if rest else 0


def _state(path: str) -> list[bytes]:
    """The letter after the name, which may itself hold spaces and brackets."""
    return _read(f"{path}/stat").rpartition(b")")[2].split()[:1]


def _read_again(path: str) -> bytes:
    """Keep the file open, since it is read before and after every command."""
    try:
        if path not in _kept_open:
            _kept_open[path] = os.open(f"/proc/{path}", os.O_RDONLY)
        return os.pread(_kept_open[path], _MOST_BYTES, 0)
    except OSError:
        return b""


def _read(path: str) -> bytes:
    """Return nothing if the process is gone. This runs for every trial, so it is unbuffered."""
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
