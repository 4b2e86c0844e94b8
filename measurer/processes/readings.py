"""The limits that a keeper is given, and the readings that it gives. Both travel as tuples."""

from typing import Literal, NamedTuple

# Why the keeper ended a tree. `shutdown` means that the keeper itself was told to terminate,
# and `stalled` that it was held still from outside.
Cut = Literal["time", "cpu", "memory", "output", "asked", "shutdown", "stalled"]

# A trial goes on after it was held still for up to this share of its time so far.
NEGLIGIBLE_HOLD = 0.01


class Limits(NamedTuple):
    time_s: float | None = None
    memory_bytes: int | None = None
    stdout_bytes: int | None = None
    may_leave: bool = False
    stdout_salt: str | None = None
    is_trial: bool = False  # it is the run whose times are recorded
    weighs: bool = False  # its peak memory is wanted, even with no limit on it
    cpu_s: float | None = None  # of the whole tree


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
    # In any reading.
    peak_memory_bytes: int | None = None  # if the tree is weighed
    is_partial: bool = False  # `cpu_s` and `max_rss_bytes` may lack some processes
