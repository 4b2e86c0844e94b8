"""Runs `worker: module:Class` as a command, so it is paused, pinned and killed like any other."""

import os
import sys
from collections.abc import Sequence

from measurer.attempts.execution import Execution
from measurer.attempts.metrics import most_bytes_of, parse_metrics
from measurer.processes.readings import Limits
from measurer.python_worker import ERROR_FILE, METRICS_FILE
from measurer.shared.causes import Cause, Failure
from measurer.shared.results import Metrics

_FOLDER = "python"
_IMPORT_WITHIN_S = 60.0


def arguments(execution: Execution) -> Sequence[str]:
    folder = execution.workspace.extra_folder(_FOLDER)
    name = execution.recipe.worker or ""
    return (sys.executable, "-P", "-u", "-m", "measurer.python_worker", name, str(folder))


def collect(execution: Execution, failure: Failure | None) -> tuple[Metrics, Failure | None]:
    """What `run` returned, and the trial's failure, given the failure of its process."""
    error, returned = _take(execution, ERROR_FILE), _take(execution, METRICS_FILE)
    if error is not None:
        return {}, Failure(Cause.EXCEPTION, error.decode(errors="replace"))
    if failure:
        return {}, failure
    if returned is None:
        return {}, Failure(Cause.EXIT_CODE, "the process exited before `run` had returned")
    try:
        return parse_metrics(returned, most_bytes_of(execution.recipe)), None
    except ValueError as problem:
        return {}, Failure(Cause.BAD_OUTPUT, f"`run` returned {problem}")


def check(execution: Execution) -> str | None:
    """Why the class cannot be found. Other faults may depend on a trial, and are left to it."""
    execution.run((*arguments(execution), "--check"), Limits(time_s=_IMPORT_WITHIN_S))
    execution.finish_uploads()
    error = _take(execution, ERROR_FILE)
    return None if error is None else error.decode(errors="replace")


def _take(execution: Execution, name: str) -> bytes | None:
    path = execution.workspace.extra(_FOLDER) / name
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        os.unlink(path)
        content = file.read(most_bytes_of(execution.recipe) + 1)
    return execution.guard.to_parse(content) if execution.guard else content
