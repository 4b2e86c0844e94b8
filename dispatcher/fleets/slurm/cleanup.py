"""Cancels a run's jobs: all of them when it ends, and the waiting ones if its dispatcher dies."""

import contextlib
import os
import subprocess
import sys
import time

from dispatcher.fleets.backend import Removal
from dispatcher.fleets.protocol import FleetUnreachable
from dispatcher.fleets.slurm import commands
from dispatcher.fleets.slurm.commands import Job

# Slurm's usual KillWait is 30 s, and an epilog follows it.
_PATIENCE_S = 120.0
_LONGEST_GAP_S = 5.0


def living_jobs(prefix: str) -> list[Job]:
    return [job for job in commands.list_jobs(prefix) if not job.has_ended]


def describe(job: Job) -> str:
    return f"Slurm job {job.id} ({job.name})"


def remove_jobs(prefix: str) -> Removal:
    seen: dict[str, None] = {}
    give_up_at, gap_s = time.monotonic() + _PATIENCE_S, 0.25
    while True:
        try:
            living = living_jobs(prefix)
            left = tuple(map(describe, living))
            seen.update(dict.fromkeys(left))
            commands.cancel([job for job in living if job.state != "COMPLETING"])
        except FleetUnreachable as error:
            left = (f"any Slurm job whose name starts with {prefix} ({error})",)
        if not left or time.monotonic() > give_up_at:
            return Removal(tuple(job for job in seen if job not in left), left)
        time.sleep(gap_s)
        gap_s = min(1.5 * gap_s, _LONGEST_GAP_S)


class Canceller:
    """A shell that waits for the end of a pipe, and so for the death of this process.

    A running worker leaves by itself when it has no dispatcher, but a job may wait for days.
    The launch's password is of no more use then, and is deleted too.
    """

    def __init__(self, prefix: str, password_file: str) -> None:
        cancelling = [sys.executable, "-P", "-m", __name__, prefix, password_file]
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *cancelling],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        if self._shell.returncode is None:
            self._shell.communicate(b"\n")


def _cancel_waiting(prefix: str) -> None:
    """The second round finds a job whose `sbatch` outlived the dispatcher."""
    for wait_s in (0.0, 2.0):
        time.sleep(wait_s)
        with contextlib.suppress(FleetUnreachable):
            waiting = [job for job in living_jobs(prefix) if job.state == "PENDING"]
            commands.cancel(waiting, "--state=PENDING")


if __name__ == "__main__":
    with contextlib.suppress(OSError):
        os.unlink(sys.argv[2])
    _cancel_waiting(sys.argv[1])
