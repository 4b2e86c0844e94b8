"""An attempt at a trial: warm-ups, the timed run, captures, outputs and `measure`."""

from collections.abc import Sequence

from measurer.attempts import instruments, python_workers
from measurer.attempts.captures import Captures
from measurer.attempts.execution import CommandEnd, Execution
from measurer.attempts.measuring import measure
from measurer.attempts.outputs import keep_outputs
from measurer.attempts.scripts import CannotStart
from measurer.processes.wire import Limits
from measurer.shared.recipe import Recipe
from measurer.shared.results import Metrics, Outcome
from measurer.shared.tasks import Checkpoint, TrialTask

_FROM_SCRATCH = Checkpoint(archive="", time_s=0.0, snapshots=0, cpu_s=0.0, max_rss_bytes=0)


def run_trial(execution: Execution, task: TrialTask) -> Outcome:
    recipe = execution.recipe
    _take_share(execution)
    start = task.restore or _FROM_SCRATCH
    arguments = execution.planned or _arguments(execution)
    if recipe.warmup and not task.restore and (failed := _warm_up(execution, arguments)):
        return failed
    if recipe.instrument:
        arguments = instruments.wrap(execution, arguments)
    captures = None
    if recipe.snapshot or recipe.checkpoint:
        captures = Captures(execution, start)

    result = execution.run(arguments, _limits(recipe, start.time_s), captures, start.time_s)
    reading, cpus = result.reading, execution.attempt.cpus
    execution.keep_logs(reading)
    failure = _failure(recipe, result)
    metrics: Metrics = {}
    if recipe.worker and reading.cut is None:
        metrics, failure = python_workers.collect(execution, failure)
    if recipe.instrument:
        counted, finding = instruments.collect(execution)
        metrics, failure = {**metrics, **counted}, failure or finding
    if captures:
        captures.finish(start.time_s + reading.wall_s)
    # Stored first, so that `remeasure` later finds just what `measure` finds now.
    if recipe.outputs:
        keep_outputs(execution)
    measured: Metrics = {}
    if recipe.measure is not None and not recipe.snapshot and failure is None:
        measured, failure = measure(execution)
    wait_s = None if task.restore else reading.cpu_wait_s  # earlier attempts' is not known
    return Outcome(
        failure=failure,
        exit_code=result.exit_code,
        wall_s=start.time_s + reading.wall_s,
        paused_s=start.paused_s + result.paused_s,
        cpu_s=None if start.cpu_s is None else start.cpu_s + reading.cpu_s,
        max_rss_bytes=max(start.max_rss_bytes or 0, reading.max_rss_bytes) or None,
        cpus=cpus,
        cpu_wait_s=None if wait_s is None else round(wait_s, 4),
        killed_processes=reading.killed_processes,
        metrics=metrics,
        measured=measured,
    )


def _take_share(execution: Execution) -> None:
    attempt, cores = execution.attempt, execution.recipe.cores
    if cores > attempt.cores:  # a child, whose values no cell of the file has
        raise CannotStart(f"it needs {cores} cores, and trials here have at most {attempt.cores}")
    attempt.share = cores


def _arguments(execution: Execution) -> Sequence[str]:
    command = execution.recipe.command
    if command is None and execution.recipe.worker is None:
        raise CannotStart("none of its values sets `command`, and the file has none")
    if command is None:
        return python_workers.arguments(execution)
    return execution.arguments_of(command)


def _warm_up(execution: Execution, arguments: Sequence[str]) -> Outcome | None:
    """The outcome if a warm-up fails."""
    recipe = execution.recipe
    for number in range(1, recipe.warmup + 1):
        result = execution.run(arguments, _limits(recipe, 0.0))
        execution.attempt.spawn_counts.clear()  # each run asks for the same children
        failure = _failure(recipe, result)
        if recipe.worker and result.reading.cut is None:
            _, failure = python_workers.collect(execution, failure)
        if failure:
            execution.keep_logs(result.reading)
            return Outcome(failure=f"{failure}, in warm-up {number}", exit_code=result.exit_code)
    return None


def _limits(recipe: Recipe, spent_s: float) -> Limits:
    time_s = recipe.max_total_time_s if _ends_by_the_clock(recipe) else recipe.timeout_s
    return Limits(None if time_s is None else max(time_s - spent_s, 0.0), recipe.memory_bytes)


def _ends_by_the_clock(recipe: Recipe) -> bool:
    total_s, timeout_s = recipe.max_total_time_s, recipe.timeout_s
    return total_s is not None and (timeout_s is None or total_s <= timeout_s)


def _failure(recipe: Recipe, result: CommandEnd) -> str | None:
    if result.reading.cut != "time" or result.over_memory:
        return result.failure
    if _ends_by_the_clock(recipe):
        return None
    return f"timeout: still running after {recipe.timeout_s or 0:g} s"
