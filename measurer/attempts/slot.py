"""A place where attempts run one after another: a keeper, folders, and for a while some cores."""

import errno
import os
import time
from collections.abc import Iterator, Sequence

import msgspec

from measurer.attempts import python_workers
from measurer.attempts.attempt import Attempt
from measurer.attempts.builds import run_build
from measurer.attempts.execution import Execution
from measurer.attempts.measuring import run_measurement
from measurer.attempts.monitor import Monitor
from measurer.attempts.resources import Resources
from measurer.attempts.scripts import CannotStart
from measurer.attempts.supervisor import Interrupted, Supervisor
from measurer.attempts.trials import run_trial
from measurer.attempts.workspace import Workspace
from measurer.errors import Unfit
from measurer.processes.core_pool import Lease
from measurer.shared.messages import Abandoned, Ended
from measurer.shared.recipe import Recipe
from measurer.shared.results import Outcome
from measurer.shared.tasks import BuildTask, Task, TrialTask
from measurer.shared.worker_state import Loss

_PLANNED_AT_ONCE = 64
_MAX_FAILURE_CHARS = 500
_FULL_DISK_BYTES = 1024 * 1024


class Slot:
    def __init__(self, monitor: Monitor, resources: Resources, *, secret: str | None) -> None:
        self._monitor = monitor
        self._resources = resources
        self._supervisor = Supervisor(monitor, resources.keepers, resources.environment(secret))
        self._workspace = Workspace(resources)
        self.last_cpus: tuple[int, ...] | None = None

    def take_over(self, lease: Lease) -> None:
        self._supervisor.hold(lease)
        self.last_cpus = lease.cpus

    def release_cores(self) -> None:
        self._supervisor.release_cores()

    def plan(self, recipe: Recipe, tasks: Sequence[Task], job: str) -> Iterator[Execution]:
        """Work out many attempts ahead, which touches no file.

        Each command leaves the processor's caches cold, so the same code takes several times as
        long between two commands as it does here.
        """
        monitor, supervisor = self._monitor, self._supervisor
        for start in range(0, len(tasks), _PLANNED_AT_ONCE):
            yield from [
                Execution(
                    Attempt(task, recipe, job, supervisor.wakeup),
                    monitor,
                    self._resources,
                    self._workspace,
                    supervisor,
                )
                for task in tasks[start : start + _PLANNED_AT_ONCE]
            ]

    def carry_out(self, execution: Execution) -> Ended | Abandoned:
        """Returns once the attempt's processes are gone and its files are stored."""
        attempt = execution.attempt
        held_before_s = self._supervisor.held_s
        try:
            self._workspace.prepare(attempt, execution.places, execution.params)
            outcome = self._run(execution)
            execution.finish_uploads()
            held_s = self._supervisor.held_s - held_before_s
            outcome = msgspec.structs.replace(
                outcome,
                failure=outcome.failure and _one_line(outcome.failure),
                stdout=execution.store_log("stdout"),
                stderr=execution.store_log("stderr"),
                slot_s=time.monotonic() - attempt.began_at - held_s,
            )
            return Ended(task=attempt.task.id, attempt=attempt.id, outcome=outcome)
        except Interrupted as interruption:
            loss = Loss(*interruption.args)
        except (OSError, RecursionError, Unfit) as error:
            loss = self._blame_the_machine(error)
        execution.salvage()
        self._workspace.discard()
        return attempt.abandoned(Loss(loss.cause, _one_line(loss.detail)))

    def check_python_worker(self, execution: Execution) -> str | None:
        """What keeps the recipe's class from being loaded, if anything is known to."""
        try:
            self._workspace.prepare(execution.attempt, execution.places, execution.params)
            problem = python_workers.check(execution)
        except (Interrupted, OSError):
            return None  # says nothing about the class; the trials will tell
        return problem and _one_line(problem)

    def tidy(self) -> None:
        self._workspace.tidy()

    def close(self) -> None:
        self._supervisor.close()
        self._workspace.discard()

    def _run(self, execution: Execution) -> Outcome:
        task = execution.attempt.task
        try:
            if isinstance(task, TrialTask):
                outcome = run_trial(execution, task)
            elif isinstance(task, BuildTask):
                outcome = run_build(execution, task)
            else:
                outcome = run_measurement(execution, task)
        except CannotStart as error:
            return Outcome(failure=str(error))
        if outcome.failure:
            disk = os.statvfs(self._resources.folder)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._resources.folder))
        return outcome

    def _blame_the_machine(self, error: Exception) -> Loss:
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
