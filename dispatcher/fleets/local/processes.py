"""Finds a recorded worker's process, and ends it with all that it started."""

import contextlib
import time
from collections.abc import Mapping, Sequence

import psutil

from dispatcher.fleets.local.records import Worker, started_s


def find(worker: Worker) -> psutil.Process | None:
    """Its process, if that still runs."""
    with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        process = psutil.Process(worker.pid)
        if abs(started_s(worker.pid) - worker.started_s) < 1.5 and _is_alive(process):
            return process
    return None


def lacks(worker: Worker, variables: Mapping[str, str]) -> bool:
    with contextlib.suppress(psutil.Error):
        if process := find(worker):
            return not variables.items() <= process.environ().items()
    return False


def end(workers: Sequence[Worker], grace_s: float) -> list[int]:
    """End them with all that they started. Returns the processes that are still there."""
    roots = [process for worker in workers if (process := find(worker))]
    family = list(roots)
    for root in roots:
        with contextlib.suppress(psutil.NoSuchProcess):
            family += root.children(recursive=True)
            root.terminate()
            root.resume()
    # A killed worker's keepers end its trials, so they are given their turn before the rest.
    for victims, patience_s in ((roots, grace_s), (family, 2.0)):
        for process in _await_exit(victims, patience_s):
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()
    return [process.pid for process in _await_exit(family, 5.0)]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _await_exit(processes: Sequence[psutil.Process], patience_s: float) -> list[psutil.Process]:
    give_up_at = time.monotonic() + patience_s
    while (alive := list(filter(_is_alive, processes))) and time.monotonic() < give_up_at:
        time.sleep(0.002)
    return alive
