"""Whose doing a failure was."""

import re

from measurer.shared.results import MEASURE_FAILED, Row

# As the loop words it. Anchored, so that a trial's own message cannot pass for it.
_LOST_TOO_OFTEN = re.compile(
    rf"(build \d+( \S+=.*?)? failed: |{MEASURE_FAILED}[^:]*: )*lost \d+ times, which is the limit"
)


def machine_failed(row: Row) -> bool:
    """The trial, its build or its measurement was lost too often: no fault of the variant."""
    return row.state == "failed" and _LOST_TOO_OFTEN.match(row.reason or "") is not None


def variant_failed(row: Row) -> bool:
    return row.state == "failed" and not machine_failed(row)


def timed_out(row: Row) -> bool:
    return row.state == "failed" and (row.reason or "").startswith("timeout: ")


def build_failed(row: Row) -> bool:
    return variant_failed(row) and not row.attempts and str(row.reason).startswith("build ")


def was_retried(row: Row) -> bool:
    if row.retried_failures is None:  # a row of release 0.1.0
        return row.state == "done" and row.attempts - row.lost_attempts > 1
    return row.state == "done" and row.retried_failures > 0
