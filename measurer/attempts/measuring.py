"""Runs `measure`: after a trial in its folder, or later on what was stored."""

import os
import time
from pathlib import Path

from msgspec.structs import replace

from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import Execution
from measurer.attempts.metrics import most_bytes_of, parse_metrics
from measurer.attempts.sets import with_sets_stored
from measurer.files.merging import move_into
from measurer.harnesses.reading import failed_benchmarks, read_output
from measurer.processes.readings import Limits, Reading
from measurer.shared.causes import Cause, Failure
from measurer.shared.recipe import Harness, Recipe
from measurer.shared.results import MAX_HARNESS_BYTES, Metrics, Outcome
from measurer.shared.stored.snapshots import files_in, take_repeats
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


def measure(execution: Execution, printed: bytes = b"") -> tuple[Metrics, Failure | None]:
    """The metrics, or why there are none. `printed` is the output of `command`."""
    recipe, attempt = execution.recipe, execution.attempt
    if recipe.measure is None:
        return {}, None
    try:
        arguments = execution.arguments_of(recipe.measure)
    except CannotStart as error:
        return {}, Failure(Cause.MEASURE, f"measure failed: {error}")
    most_bytes = MAX_HARNESS_BYTES if recipe.harness else most_bytes_of(recipe)
    limits = Limits(time_s=time_limit_s(recipe), stdout_bytes=most_bytes)
    result = execution.run(arguments, limits, offset_s=attempt.time_s(time.monotonic()))
    reading = result.reading
    if reading.stderr:
        execution.note("standard error of measure", reading.stderr)
    problem = None if reading.cut == "output" else result.failure
    if recipe.harness:
        measured, problem = read_harness(recipe.harness, reading, problem, printed)
        if problem is None:
            return measured, None
    elif problem is None:
        try:
            if reading.cut == "output":
                raise ValueError(f"more than {most_bytes // 2**20} MiB; keep bulk in `outputs`")
            return parse_metrics(reading.whole_stdout or reading.stdout, most_bytes), None
        except ValueError as error:
            problem = Failure(Cause.BAD_OUTPUT, f"it printed {error}")
    if reading.stdout:
        execution.note("start of the output of measure", reading.stdout[:_SHOWN_OUTPUT_BYTES])
    reason = f"measure failed: {problem.reason}"
    if problem.cause is Cause.TIMEOUT and recipe.measure_timeout_s is None:
        reason += "; a longer `timeout` gives it longer too"
    return {}, Failure(Cause.MEASURE, reason)


def read_harness(
    harness: Harness, reading: Reading, failure: Failure | None, beside: bytes = b""
) -> tuple[Metrics, Failure | None]:
    """The metrics in a command's output, or why there are none. `failure` is the command's."""
    output = reading.whole_stdout or reading.stdout
    if reading.cut == "output":
        return {}, Failure(
            Cause.BAD_OUTPUT,
            f"the output is more than {MAX_HARNESS_BYTES // 2**20} MiB, the most that `harness` "
            "reads; print less, or split the suite along an axis",
        )
    if failure:
        # One that was cut off fails no benchmark but the one that it happened to be in.
        names = "" if reading.cut else failed_benchmarks(harness, output)
        return {}, Failure(failure.cause, f"{failure.reason}: {names}") if names else failure
    try:
        return read_output(harness, output, beside), None
    except ValueError as error:
        return {}, Failure(Cause.BAD_OUTPUT, str(error))


def run_measurement(execution: Execution, task: MeasureTask) -> Outcome:
    if task.outputs:
        _lay_out_outputs(execution, task.outputs)
    state = None
    if execution.recipe.snapshot:
        _list_names(execution, _lay_out(execution, "SNAPSHOT", task.snapshot))
        state = _lay_out(execution, "STATE", task.state)
    measured, failure = measure(execution)
    outcome = Outcome(measured=measured, cpus=execution.attempt.cpus)
    if failure:
        outcome = replace(outcome, failure=failure.reason, cause=failure.cause)
    outcome = with_sets_stored(execution, outcome)
    if outcome.failure and task.time_s == 0 and task.snapshot is None:
        # `measure` may expect files that only `command` writes. No file went unmeasured.
        execution.note(f"time 0 had no files, and is passed over: {outcome.failure}")
        return Outcome(cpus=outcome.cpus)
    has_state = state and state.is_dir() and not state.is_symlink() and os.listdir(state)
    if state and has_state and not outcome.failure:
        outcome = replace(outcome, archive=(stored := f"{execution.folder}/state.tar"))
        execution.storage.upload_archive(stored, state, execution.recipe.secrets)
    return outcome


def _lay_out(execution: Execution, variable: str, archive: str | None) -> Path:
    folder = execution.workspace.extra_folder(variable.lower())
    if archive:
        execution.storage.unpack(archive, folder)
        execution.resources.give_to_trials(folder)
    execution.variables[variable] = str(folder)
    return folder


def _list_names(execution: Execution, snapshot: Path) -> None:
    names = sorted({*take_repeats(snapshot), *files_in(snapshot)})
    path = execution.workspace.extra("snapshot-names")
    path.write_bytes(b"".join(os.fsencode(name).replace(b"\n", rb"\n") + b"\n" for name in names))
    path.chmod(0o644)
    execution.variables.setdefault("SNAPSHOT_NAMES", str(path))


def _lay_out_outputs(execution: Execution, stored: str) -> None:
    fetched = execution.workspace.extra_folder("outputs")
    execution.storage.download_folder(stored, fetched)
    execution.resources.give_to_trials(fetched)
    move_into(fetched, Path(execution.workspace.work))
