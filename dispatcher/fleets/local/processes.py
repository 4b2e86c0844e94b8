"""Inspects and ends this machine's processes. Each is known by its pid and its start time."""

import contextlib
import os
import resource
import signal
import time
from collections.abc import Iterable, Mapping, Sequence

import psutil

from dispatcher.errors import DispatcherError

# What a run needs of `ulimit -u`, which counts threads too. Above an ample limit, none are counted.
_THREADS_PER_RUN, _THREADS_PER_SLOT = 20, 25
_AMPLE_LIMIT = 20_000


def check_process_limit(slots: int) -> None:
    """Refuse to start under a `ulimit -u` that would make trials fail."""
    limit, user = resource.getrlimit(resource.RLIMIT_NPROC)[0], os.getuid()
    if user == 0 or limit == resource.RLIM_INFINITY or limit > _AMPLE_LIMIT:
        return
    everyone = (each.info for each in psutil.process_iter(["uids", "num_threads"]))
    used = sum(
        each["num_threads"] for each in everyone if each["uids"] and each["uids"].real == user
    )
    if limit < (needed := used + _THREADS_PER_RUN + _THREADS_PER_SLOT * slots):
        raise DispatcherError(
            f"`ulimit -u` allows {limit} processes and threads, and this run needs {needed}, "
            f"with the {used} that you have\n  -> raise the limit, or use fewer cores with --cpus"
        )


def started_s(process: psutil.Process) -> float:
    """Seconds from boot to its start, which setting the clock does not change."""
    return round(process.create_time() - psutil.boot_time(), 2)


def find(pid: int, start_s: float) -> psutil.Process | None:
    """The process with this pid, if it started at that time and still runs."""
    with contextlib.suppress(psutil.Error):
        if started_s(process := psutil.Process(pid)) == start_s and _is_running(process):
            return process
    return None


def lacks(process: psutil.Process, variables: Mapping[str, str]) -> bool:
    try:
        return not variables.items() <= process.environ().items()
    except psutil.Error:
        return True


def end(roots: Sequence[psutil.Process], grace_s: float) -> list[psutil.Process]:
    """End these processes and their descendants. Returns those that are still there."""
    family = list(roots)
    for root in roots:
        with contextlib.suppress(psutil.NoSuchProcess):
            family += root.children(recursive=True)
    _send(roots, signal.SIGTERM)
    _send(roots, signal.SIGCONT)
    # A killed worker's keepers end its trials, so they are given their turn before the rest.
    for victims, patience_s in ((roots, grace_s), (family, 2.0)):
        _send(_await_exit(victims, patience_s), signal.SIGKILL)
    return _await_exit(family, 5.0)


def _send(processes: Iterable[psutil.Process], number: int) -> None:
    """psutil checks each start time first, so a process that took over a pid gets no signal."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _await_exit(processes: Sequence[psutil.Process], patience_s: float) -> list[psutil.Process]:
    """`psutil.wait_procs` would wait for a zombie that its parent does not reap."""
    give_up_at = time.monotonic() + patience_s
    while (alive := list(filter(_is_running, processes))) and time.monotonic() < give_up_at:
        time.sleep(0.002)
    return alive
