"""An attempt at a trial: warm-ups, the timed run, its steps, captures, outputs and `measure`."""

from collections.abc import Sequence

from measurer.attempts.captures import Captures, usage_since
from measurer.attempts.commands import instruments, python_workers, shell_text
from measurer.attempts.commands.profiling import ProfiledRun
from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import CommandEnd, Execution
from measurer.attempts.measuring import measure, read_harness
from measurer.attempts.outputs import keep_outputs
from measurer.attempts.sets import with_sets_stored
from measurer.attempts.setup_teardown import SetupAndTeardown
from measurer.attempts.suites import run_benchmarks
from measurer.files.watching import noting_opens
from measurer.processes.readings import Limits
from measurer.shared.causes import Cause, Failure
from measurer.shared.recipe import Recipe
from measurer.shared.results import MAX_HARNESS_BYTES, Metrics, Outcome
from measurer.shared.tasks import Checkpoint, TrialTask

_FROM_SCRATCH = Checkpoint(archive="", time_s=0.0, snapshots=0, cpu_s=0.0, max_rss_bytes=0)


def run_trial(execution: Execution, task: TrialTask) -> Outcome:
    recipe = execution.recipe
    _take_share(execution)
    start = task.restore or _FROM_SCRATCH
    if recipe.warmup and not task.restore and (failed := _warm_up(execution)):
        return failed
    captures = None
    if recipe.snapshot or recipe.checkpoint:
        captures = Captures(execution, start)

    profiled = ProfiledRun(execution) if recipe.profiling else None
    steps = SetupAndTeardown(execution)
    with noting_opens(execution.resources.file_events, recipe.working_files) as opened:
        result = _run(execution, steps, captures, start, profiled, is_timed=True)
    if result is None:
        return _failed_in_setup(execution, steps)
    reading, cpus = result.reading, execution.attempt.cpus
    failure = _failure(recipe, result)
    metrics: Metrics = {}
    if recipe.worker and reading.cut is None:
        metrics, failure = python_workers.collect(execution, failure)
    failure = steps.finish(reading, failure)
    if profiled and not failure:
        failure = profiled.store(result)
    if recipe.instrument:
        counted, finding = instruments.collect(execution)
        metrics = {**metrics, **counted}
        if finding and not failure:
            failure = Failure(Cause.INSTRUMENT, finding)
    # Stored first, so that `remeasure` later finds just what `measure` finds now.
    unmatched = keep_outputs(execution) if recipe.outputs else ()
    measured: Metrics = {}
    if recipe.suite:
        measured = {} if failure else result.measured
    elif recipe.harness and (failure or recipe.measure is None):
        measured, failure = read_harness(recipe.harness, reading, failure)
    elif recipe.measure is not None and not recipe.snapshot and failure is None:
        measured, failure = measure(execution, reading.stdout)
    cpu_s, max_rss_bytes, peak_memory_bytes = usage_since(start, reading)
    wait_s = None if task.restore else reading.cpu_wait_s  # earlier attempts' is not known
    outcome = Outcome(
        failure=failure.reason if failure else None,
        cause=failure.cause if failure else None,
        exit_code=result.exit_code,
        wall_s=start.time_s + reading.wall_s,
        paused_s=start.paused_s + result.paused_s,
        frozen_s=captures.frozen_s if captures else None,
        cpu_s=cpu_s,
        max_rss_bytes=max_rss_bytes,
        peak_memory_bytes=peak_memory_bytes,
        had_server=steps.had_server,
        opened_working_copy=bool(opened),
        cpus=cpus,
        cpu_wait_s=None if wait_s is None else round(wait_s, 4),
        killed_processes=reading.killed_processes,
        stdout_digest=None if task.restore else reading.stdout_digest,
        metrics=metrics,
        measured=measured,
        unmatched=(*unmatched, *captures.unmatched) if captures else unmatched,
    )
    is_measured_later = recipe.snapshot and recipe.measure is not None
    return outcome if is_measured_later else with_sets_stored(execution, outcome)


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
    if isinstance(command, str):
        command = shell_text.with_codes_only_at_the_end(command, execution.recipe.success_codes)
    return execution.arguments_of(command)


def _run(
    execution: Execution,
    steps: SetupAndTeardown,
    captures: Captures | None,
    start: Checkpoint,
    profiled: ProfiledRun | None = None,
    *,
    is_timed: bool,
) -> CommandEnd | None:
    """Run the command between its steps. Return None if `setup` failed."""
    recipe, start_s = execution.recipe, start.time_s

    execution.renew_port()

    def run() -> CommandEnd:
        limits = _limits(recipe, start, is_trial=is_timed)
        if recipe.suite and isinstance(execution.task, TrialTask):
            return run_benchmarks(execution, execution.task.benchmarks or (), limits, profiled)
        arguments = _arguments(execution)  # they may name what `setup` exported
        if is_timed and recipe.instrument:
            arguments = instruments.wrap(execution, arguments)
        if profiled:
            arguments = profiled.wrap(arguments)
        if captures:
            captures.check_restored()
            captures.begin()
        result = execution.run(arguments, limits, captures, start_s, recipe.success_codes)
        if captures:
            execution.supervisor.freeze_leftovers()
            captures.finish(start_s + result.reading.wall_s)
        return result

    return steps.around(run, start_s)


def _failed_in_setup(execution: Execution, steps: SetupAndTeardown, when: str = "") -> Outcome:
    failure = steps.finish(None, None)
    assert failure
    if execution.recipe.outputs:
        keep_outputs(execution)  # a server's log may say why
    return Outcome(failure=f"{failure.reason}{when}", cause=failure.cause)


def _warm_up(execution: Execution) -> Outcome | None:
    """Run the warm-ups, and return the outcome of the first that fails."""
    recipe = execution.recipe
    for number in range(1, recipe.warmup + 1):
        steps = SetupAndTeardown(execution)
        if (result := _run(execution, steps, None, _FROM_SCRATCH, is_timed=False)) is None:
            return _failed_in_setup(execution, steps, f", in warm-up {number}")
        execution.attempt.spawn_counts.clear()  # each run asks for the same children
        failure = _failure(recipe, result)
        if recipe.worker and result.reading.cut is None:
            _, failure = python_workers.collect(execution, failure)
        if recipe.harness and not recipe.suite and (failure or result.reading.cut == "output"):
            _, failure = read_harness(recipe.harness, result.reading, failure)
        if (failure or steps.failure) and (failure := steps.finish(result.reading, failure)):
            reason = f"{failure.reason}, in warm-up {number}"
            return Outcome(failure=reason, cause=failure.cause, exit_code=result.exit_code)
    return None


def _limits(recipe: Recipe, start: Checkpoint, *, is_trial: bool) -> Limits:
    time_s = recipe.max_total_time_s if _ends_by_the_clock(recipe) else recipe.timeout_s
    left_s = None if time_s is None else max(time_s - start.time_s, 0.0)
    is_read = recipe.harness and recipe.measure is None
    stdout_bytes = MAX_HARNESS_BYTES if is_read else None
    return Limits(
        left_s,
        None if recipe.profiling else recipe.memory_bytes,  # a profiler takes memory too
        stdout_bytes,
        stdout_salt=recipe.stdout_salt,
        is_trial=is_trial,
        weighs=is_trial and recipe.measures_memory,
        cpu_s=recipe.cpu_timeout_s and recipe.cpu_timeout_s - (start.cpu_s or 0.0),
    )


def _ends_by_the_clock(recipe: Recipe) -> bool:
    total_s, timeout_s = recipe.max_total_time_s, recipe.timeout_s
    return total_s is not None and (timeout_s is None or total_s <= timeout_s)


def _failure(recipe: Recipe, result: CommandEnd) -> Failure | None:
    if result.failure is None or result.failure.cause is not Cause.TIMEOUT:
        return result.failure
    if _ends_by_the_clock(recipe):
        return None
    return Failure(Cause.TIMEOUT, f"timeout: still running after {recipe.timeout_s or 0:g} s")
