"""What is written down of a local worker, for the next dispatcher to adopt it."""

import os
from pathlib import Path

import msgspec


class Worker(msgspec.Struct, frozen=True):
    pid: int
    started_s: float  # after boot; with the pid, this names one process for ever
    scratch: str
    format: int = 1


def started_s(pid: int) -> float:
    """psutil gives this as a date, which moves when the wall clock is stepped."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields[19]) / os.sysconf("SC_CLK_TCK")
