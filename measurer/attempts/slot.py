"""A place where attempts run one after another: a keeper, folders, and for a while some cores."""

import errno
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from measurer.attempts import disks
from measurer.attempts.attempt import Attempt
from measurer.attempts.builds import run_build
from measurer.attempts.captures import DamagedCheckpoint
from measurer.attempts.commands import python_workers
from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import BuildDisturbed, Execution
from measurer.attempts.linking import link_layout, link_layouts, with_layout
from measurer.attempts.measuring import run_measurement
from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.supervisor import CommandSupervisor, Interrupted
from measurer.attempts.trials import run_trial
from measurer.attempts.workspace import Workspace
from measurer.errors import Unfit
from measurer.files.builds import DamagedBuild
from measurer.processes.core_pool import Lease
from measurer.shared.causes import Cause
from measurer.shared.messages import Abandoned, Ended
from measurer.shared.recipe import Recipe
from measurer.shared.results import Outcome
from measurer.shared.tasks import BlockTask, BuildTask, Task, TrialTask
from measurer.shared.worker_state import Loss

_MAX_FAILURE_CHARS = 500


class Planned(NamedTuple):
    attempt: Attempt
    executions: Sequence[Execution]  # one, or for a block one for each trial


class Slot:
    def __init__(
        self,
        monitor: StateMonitor,
        resources: Resources,
        *,
        secret: str | None,
        kept: str | None = None,
    ) -> None:
        self._monitor = monitor
        self._resources = resources
        self._workspace = Workspace(resources, kept)
        self._supervisor = CommandSupervisor(
            monitor, resources.keepers, resources.environment(secret), self._workspace.turn
        )

    def take_over(self, lease: Lease) -> None:
        self._supervisor.hold(lease)

    def make_room_for(self, attempt: Attempt) -> bool:
        """Get the cores that the attempt needs. Return False if its job is given back first."""
        lease = self._supervisor.lease
        if lease is None or len(lease.cores) == attempt.cores:
            return True
        self._supervisor.lease = None
        self._monitor.news.set()  # the end of the task before must not wait for these cores
        if traded := self._monitor.trade(lease, attempt.cores, attempt.job):
            self.take_over(traded)
        return traded is not None

    def release_cores(self) -> None:
        self._supervisor.release_cores()

    def plan(self, recipe: Recipe, task: Task, job: str) -> Planned:
        """Make an attempt at the task. This touches no file."""
        cores = self._monitor.cores_for(task, recipe)
        attempt = Attempt(task, recipe, job, self._supervisor.wakeup, cores)
        around = (self._monitor, self._resources, self._workspace, self._supervisor)
        parts = task.trials if isinstance(task, BlockTask) else (task,)
        return Planned(attempt, [Execution(attempt, part, *around) for part in parts])

    def carry_out(self, planned: Planned) -> Ended | Abandoned:
        """Returns once the attempt's processes are gone and its files are stored."""
        attempt, executions = planned
        outcomes: dict[str, Outcome] = {}
        held_before_s = self._supervisor.held_s
        fault: Exception | None = None
        try:
            if attempt.recipe.machines_may_differ:
                self._use_own_builds(planned)
                held_before_s = self._supervisor.held_s
            if isinstance(attempt.task, BlockTask):
                link_layouts(executions)  # first, so that the trials run back to back
                for execution in executions:
                    self._supervisor.raise_if_interrupted(attempt)
                    outcomes[execution.task.id] = self._complete(execution, time.monotonic())
                slot_s = self._kept_cores_s(attempt.began_at, held_before_s)
                outcome = Outcome(slot_s=slot_s, trials=outcomes)
            else:
                outcome = self._complete(executions[0], attempt.began_at)
            task, may_differ = attempt.task, attempt.recipe.machines_may_differ
            if may_differ and isinstance(task, BuildTask) and outcome.archive:
                self._resources.own_builds.note_made(outcome.archive, task)
            return Ended(task=attempt.task.id, attempt=attempt.id, outcome=outcome)
        except Interrupted as interruption:
            loss, fault = Loss(*interruption.args), interruption
        except (OSError, RecursionError, Unfit) as error:
            loss, fault = self._loss_from(error), error
        # The one that was cut short goes first, since the supervisor's last reading is its own.
        for execution in reversed(executions[: len(outcomes) + 1]):
            execution.salvage()
        self._workspace.discard()
        abandoned = attempt.abandoned(Loss(loss.cause, _one_line(loss.detail)))
        damaged = fault.archive if isinstance(fault, DamagedBuild) else None
        return msgspec.structs.replace(
            abandoned,
            damaged_build=damaged and self._resources.own_builds.in_ledger(damaged),
            damaged_checkpoint=isinstance(fault, DamagedCheckpoint),
        )

    def check_python_worker(self, planned: Planned) -> str | None:
        """Return why the recipe's class cannot be loaded, or None if no reason is known."""
        (execution,) = planned.executions
        try:
            self._prepare(execution)
            problem = python_workers.check(execution)
        except (Interrupted, OSError):
            return None  # says nothing about the class; the trials will tell
        return problem and _one_line(problem)

    def tidy(self) -> None:
        self._workspace.tidy()

    def close(self) -> None:
        self._supervisor.close()
        self._workspace.port.close()
        self._workspace.discard()

    def _use_own_builds(self, planned: Planned) -> None:
        """All are made before the first trial of a block, whose trials must run back to back."""
        attempt, around = planned.attempt, (self._resources, self._workspace, self._supervisor)

        def make(step: BuildTask) -> str:
            execution = Execution(attempt, step, self._monitor, *around)
            outcome = self._complete(execution, time.monotonic())
            self._supervisor.last_reading = None
            if outcome.archive is None:
                log = (execution.guard.log if execution.guard else bytes)(execution.logs["stderr"])
                raise Unfit(
                    f"it needs a build of its own, and step {step.step + 1} failed there "
                    f"({outcome.failure}): {_one_line(log[-300:].decode(errors='replace'))}"
                )
            return outcome.archive

        def rest() -> None:
            # After a pause or a pin, the slot that builds may need the cores that this one holds.
            if self._monitor.state.generation != generation:
                raise Interrupted("stopped", "it was paused or moved while it waited for a build")
            self._supervisor.rest(attempt)

        generation = self._monitor.state.generation
        for each in planned.executions:
            own = self._resources.own_builds.find(each.task.builds, make, rest)
            if own != each.task.builds:
                each.task = msgspec.structs.replace(each.task, builds=own)
        # The loop expects as long again of later trials.
        attempt.began_at = time.monotonic()

    def _prepare(self, execution: Execution) -> None:
        link_layout(execution)
        places = self._workspace.prepare(
            execution.task,
            execution.recipe.inputs,
            execution.places,
            execution.params,
            execution.rest,
            execution.layout_files,
        )
        if places is not execution.places:
            execution.move_to(places)
        # To write Python's caches would make trials take turns. Only a warm-up is worth that.
        if self._workspace.would_cache_python_in_build() and not execution.recipe.warmup:
            execution.variables.setdefault("PYTHONDONTWRITEBYTECODE", "1")

    def _complete(self, execution: Execution, began_at: float) -> Outcome:
        held_before_s, laying_out_s = self._supervisor.held_s, self._workspace.laying_out_s
        self._prepare(execution)
        # The loop expects as long again of later trials. A block's dates rest on the full time.
        if execution.task.id == execution.attempt.task.id:
            began_at += self._workspace.laying_out_s - laying_out_s
        try:
            outcome = self._run(execution)
        except BuildDisturbed:
            if execution.has_captures:
                raise  # the dispatcher has them, and starts the trial from its last checkpoint
            execution.start_over()
            self._workspace.release()
            self._prepare(execution)
            outcome = self._run(execution)
        if execution.guard:
            outcome = execution.guard.outcome(outcome)
        if execution.recipe.folder and not outcome.failure:
            execution.logs.update(stdout=b"", stderr=b"")
        execution.finish_uploads()
        self._workspace.release()
        return msgspec.structs.replace(
            with_layout(execution, outcome),
            failure=outcome.failure and _one_line(outcome.failure),
            stdout=execution.store_log("stdout"),
            stderr=execution.store_log("stderr"),
            slot_s=self._kept_cores_s(began_at, held_before_s),
        )

    def _kept_cores_s(self, began_at: float, held_before_s: float) -> float:
        return time.monotonic() - began_at - (self._supervisor.held_s - held_before_s)

    def _run(self, execution: Execution) -> Outcome:
        task = execution.task
        try:
            if isinstance(task, TrialTask):
                outcome = run_trial(execution, task)
            elif isinstance(task, BuildTask):
                outcome = run_build(execution, task)
            else:
                outcome = run_measurement(execution, task)
        except CannotStart as error:
            return Outcome(failure=str(error), cause=Cause.CANNOT_START)
        self._workspace.check_folders(has_failed=bool(outcome.failure))
        if outcome.failure and (folder := disks.full_folder(execution)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
        execution.raise_if_build_is_disturbed()
        return outcome

    def _loss_from(self, error: Exception) -> Loss:
        try:
            self._workspace.check_folders()
        except Unfit as cleaned:
            error = cleaned
        if isinstance(error, Unfit):
            self._monitor.refuse(str(error))
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            self._monitor.refuse(
                f"a disk of {self._monitor.state.host.name} is full ({error}); "
                "free some space, then run the experiment again to go on"
            )
        loss = Loss("crashed", f"the worker could not handle its files: {error}")
        return self._monitor.state.leaving or loss


def _one_line(text: str) -> str:
    line = " ".join(text.encode(errors="backslashreplace").decode().split())
    return line if len(line) <= _MAX_FAILURE_CHARS else line[: _MAX_FAILURE_CHARS - 3] + "..."
