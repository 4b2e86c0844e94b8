"""How the time limit of a Slurm job is divided. The dispatcher and the worker both need to know."""

import re


def parse_time_s(text: str) -> float | None:
    """Read a time as Slurm prints it, such as `2-04:00:00` or `30:00`. None if it is unlimited."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def closing_s(limit_s: float) -> float:
    """How long before the limit the worker leaves, so that it can store checkpoints and results."""
    return min(max(limit_s / 20, 5.0), 120.0)


def opening_s(limit_s: float) -> float:
    """For how long a new worker starts any task, since no other job would give it more time."""
    return min(limit_s / 12, 60.0)


def longest_task_s(limit_s: float) -> float:
    return limit_s - opening_s(limit_s) - closing_s(limit_s)
