"""How the time limit of a Slurm job is divided. The dispatcher and the worker both need to know."""


def closing_s(limit_s: float) -> float:
    """How long before the limit the worker leaves, so that it can store checkpoints and results."""
    return min(max(limit_s / 20, 5.0), 120.0)


def opening_s(limit_s: float) -> float:
    """For how long a new worker starts any task, since no other job would give it more time."""
    return min(limit_s / 12, 60.0)


def longest_task_s(limit_s: float) -> float:
    return limit_s - opening_s(limit_s) - closing_s(limit_s)
