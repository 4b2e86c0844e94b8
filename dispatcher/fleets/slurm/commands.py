"""Runs Slurm's own programs, and reads what they print. Nothing here needs `sacct`."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from dispatcher.fleets.protocol import FleetBroken, FleetUnreachable
from measurer.shared.user_locale import users_environment

PROGRAMS = ("sbatch", "squeue", "scancel", "sinfo")
_PATIENCE_S = 60.0
# These would filter a listing, make a command wait or ask, or pass for the facts of a new job.
_MISLEADING = re.compile(
    r"(SQUEUE|SCANCEL|SINFO|SLURMD)_.*|SBATCH_(WAIT|ARRAY_INX|CLUSTERS)|SLURM_(?!CONF|JWT).*"
)
# Slurm's words for a controller that is busy or restarting. It has no exit status for that.
_PASSING = re.compile(
    "Unable to contact slurm controller|Socket timed out|temporarily unavailable"
    "|Zero Bytes were|in standby mode|temporarily unable"
)
_ENDED = frozenset(
    [
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    ]
)


class Refused(FleetBroken):
    """Slurm understood the request, and said no. The message is Slurm's own."""


class Job(msgspec.Struct, frozen=True):
    id: str
    name: str
    state: str
    wait_status: int
    node: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def environment(secrets: Iterable[str] = ()) -> dict[str, str]:
    """Slurm writes a job's environment to a disk, so no variable may hold one of these values."""
    values = [value.strip() for value in secrets if value.strip()]
    return {
        name: text
        for name, text in users_environment().items()
        if not _MISLEADING.fullmatch(name) and not any(value in text for value in values)
    }


def call(
    command: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Raises `FleetUnreachable` if asking again may help, and otherwise `Refused`."""
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env=environment() if env is None else env,
            timeout=_PATIENCE_S,
            check=False,
            start_new_session=True,  # Ctrl-C must not leave it unknown whether a job was submitted
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FleetUnreachable(f"{command[0]}: {error}") from error
    if done.returncode:
        said = done.stderr.strip() or f"{command[0]} exited with {done.returncode}"
        raise FleetUnreachable(said) if _PASSING.search(said) else Refused(said)
    return done


def list_jobs(prefix: str) -> list[Job]:
    """This user's jobs whose names start with `prefix`. Those that ended stay for some minutes."""
    fields = ",".join(
        f"{f}:0|" for f in ("JobID", "Name", "State", "exit_code", "NodeList", "Reason")
    )
    command = ["squeue", "--noheader", "--all", "--states=all", "--me"]
    try:
        lines = call([*command, f"--Format={fields}"]).stdout.split("\n")
    except Refused as error:
        raise FleetUnreachable(str(error)) from error
    own = re.compile(rf"(\d+)\|({re.escape(prefix)}[-a-z0-9]*)\|(\w+)\|(\d+)\|([^|]*)\|(.*)\|")
    found = filter(None, map(own.fullmatch, lines))
    return [Job(it[1], it[2], it[3], int(it[4]), it[5], it[6]) for it in found]


def cancel(jobs: Sequence[Job], *options: str) -> None:
    """Only a later listing tells whether it worked, since a job may end first."""
    if jobs:
        try:
            call(["scancel", "--quiet", *options, *(job.id for job in jobs)])
        except Refused as error:
            raise FleetUnreachable(str(error)) from error
