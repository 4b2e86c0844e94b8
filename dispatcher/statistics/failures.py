"""What a row's failure says about its variant."""

from measurer.shared.causes import Cause
from measurer.shared.results import Row


def machine_failed(row: Row) -> bool:
    """The trial, its build or its measurement was lost too often. The variant is not to blame."""
    return row.cause is not None and row.cause.is_machine_fault


def variant_failed(row: Row) -> bool:
    return row.state == "failed" and not machine_failed(row)


def timed_out(row: Row) -> bool:
    return row.cause in (Cause.TIMEOUT, Cause.CPU_TIMEOUT)


def ran_out_of_memory(row: Row) -> bool:
    return row.cause is Cause.MEMORY


def build_failed(row: Row) -> bool:
    return row.cause is Cause.BUILD


def measure_failed(row: Row) -> bool:
    return row.cause is not None and row.cause.is_of_measure


def was_retried(row: Row) -> bool:
    if row.retried_failures is None:  # a row of release 0.1.0
        return row.state == "done" and row.attempts - row.lost_attempts > 1
    return row.state == "done" and row.retried_failures > 0
