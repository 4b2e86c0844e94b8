"""The limits that a keeper is given, and the readings that it gives. Both travel as tuples."""

from typing import Literal, NamedTuple

# Why the keeper ended a tree. `shutdown` means that the keeper itself was told to terminate.
Cut = Literal["time", "memory", "output", "asked", "shutdown"]


class Limits(NamedTuple):
    time_s: float | None = None
    memory_bytes: int | None = None
    stdout_bytes: int | None = None
    may_leave: bool = False
    stdout_salt: str | None = None


class Reading(NamedTuple):
    """A tree's usage so far. Its logs come with the last reading, or in place of its usage."""

    finished: bool
    status: int | None  # the exit code, or minus the signal
    cut: Cut | None
    wall_s: float
    cpu_s: float
    max_rss_bytes: int
    stdout: bytes
    stderr: bytes
    # Only in the last reading.
    cpu_wait_s: float | None = None
    killed_processes: int | None = None  # None if the command did not end by itself
    left_running: bool = False
    whole_stdout: bytes = b""  # under a limit on it, where `stdout` has only its two ends
    stdout_digest: str | None = None
