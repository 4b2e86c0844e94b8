"""The one function that an RQ job may name, and how a worker performs a job."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from measurer.shared.tasks import Task

_runner: contextvars.ContextVar[Callable[[Sequence[Task]], None]] = contextvars.ContextVar("runner")


class Job(Protocol):
    """What a worker needs of an RQ job."""

    @property
    def id(self) -> str: ...

    @property
    def args(self) -> Sequence[Any]: ...

    def perform(self) -> object: ...


def run_tasks(tasks: Sequence[Task]) -> None:
    """Run tasks in turn, in the slot that took the job."""
    _runner.get()(tasks)


def perform(job: Job, runner: Callable[[Sequence[Task]], None]) -> None:
    _runner.set(runner)
    job.perform()


def first_task(job: Job) -> Task | None:
    return next(iter(job.args[0]), None)
