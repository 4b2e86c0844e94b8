"""Runs `measure`: after a trial in its folder, or later on what was stored."""

import time
from pathlib import Path

from measurer.attempts.execution import Execution
from measurer.attempts.metrics import MAX_METRICS_BYTES, parse_metrics
from measurer.attempts.scripts import CannotStart
from measurer.files.merging import move_into
from measurer.processes.wire import Limits
from measurer.shared.recipe import Recipe
from measurer.shared.results import MEASURE_FAILED, Metrics, Outcome
from measurer.shared.tasks import MeasureTask

_SHOWN_OUTPUT_BYTES = 1000
_SHORTEST_LIMIT_S = 60.0
_LIMIT_WITHOUT_TIMEOUT_S = 3600.0


def time_limit_s(recipe: Recipe) -> float:
    """`measure` is not timed, but one that hangs must not hold up a run for ever."""
    if recipe.measure_timeout_s is not None:
        return recipe.measure_timeout_s
    if recipe.timeout_s is None:
        return _LIMIT_WITHOUT_TIMEOUT_S
    return max(recipe.timeout_s, _SHORTEST_LIMIT_S)


def measure(execution: Execution) -> tuple[Metrics, str | None]:
    """The metrics, or why there are none."""
    recipe, attempt = execution.recipe, execution.attempt
    if recipe.measure is None:
        return {}, None
    try:
        arguments = execution.arguments_of(recipe.measure)
    except CannotStart as error:
        return {}, f"{MEASURE_FAILED}: {error}"
    limits = Limits(time_s=time_limit_s(recipe), stdout_bytes=MAX_METRICS_BYTES)
    result = execution.run(arguments, limits, offset_s=attempt.time_s(time.monotonic()))
    reading = result.reading
    if reading.stderr:
        execution.note("standard error of measure", reading.stderr)
    problem = None if reading.cut == "output" else result.failure
    if reading.cut == "time" and recipe.measure_timeout_s is None:
        problem = f"{problem}; a longer `timeout` gives it longer too"
    if problem is None:
        try:
            return parse_metrics(reading.stdout), None
        except ValueError as error:
            problem = f"it printed {error}"
    if reading.stdout:
        execution.note("start of the output of measure", reading.stdout[:_SHOWN_OUTPUT_BYTES])
    return {}, f"{MEASURE_FAILED}: {problem}"


def run_measurement(execution: Execution, task: MeasureTask) -> Outcome:
    if task.outputs:
        _lay_out_outputs(execution, task.outputs)
    state = None
    if execution.recipe.snapshot:
        _lay_out(execution, "SNAPSHOT", task.snapshot)
        state = _lay_out(execution, "STATE", task.state)
    measured, failure = measure(execution)
    stored = None
    if state and failure is None and state.is_dir() and not state.is_symlink():
        stored = f"{execution.folder}/state.tar"
        execution.storage.upload_archive(stored, state)
    return Outcome(failure=failure, measured=measured, archive=stored, cpus=execution.attempt.cpus)


def _lay_out(execution: Execution, variable: str, archive: str | None) -> Path:
    folder = execution.workspace.extra_folder(variable.lower())
    if archive:
        execution.storage.unpack(archive, folder)
        execution.resources.give_to_trials(folder)
    execution.variables[variable] = str(folder)
    return folder


def _lay_out_outputs(execution: Execution, stored: str) -> None:
    fetched = execution.workspace.extra_folder("outputs")
    execution.storage.download_folder(stored, fetched)
    execution.resources.give_to_trials(fetched)
    move_into(fetched, Path(execution.workspace.work))
