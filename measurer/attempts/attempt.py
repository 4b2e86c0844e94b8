"""One attempt of the real worker."""

import os
import time
from random import Random

import msgspec

from measurer.processes.wakeup import Wakeup
from measurer.shared.messages import Running
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import BlockTask, Task
from measurer.shared.worker_state import AttemptState

_random = Random()


def quick_token() -> str:
    """With no system call, at each of which two slots would hand Python's lock back and forth."""
    return _random.randbytes(6).hex()


class Attempt(AttemptState):
    def __init__(self, task: Task, recipe: Recipe, job: str, wakeup: Wakeup, cores: int) -> None:
        super().__init__(task, quick_token(), job)
        self.recipe = recipe
        self.wakeup = wakeup  # of the thread that carries it out
        self.began_at = time.monotonic()
        self.cores = cores  # that it holds
        self.share = cores  # of those, that its commands now run on
        self.cpus: tuple[int, ...] | None = None

    def run_on(self, cpus: tuple[int, ...] | None) -> None:
        if cpus and self.recipe.folder:  # it holds every core, and may use all their threads
            self.cpus = tuple(sorted(os.sched_getaffinity(os.getpid())))
        else:
            self.cpus = cpus and cpus[: self.share]

    def describe(self, now: float) -> Running:
        running = super().describe(now)
        if isinstance(self.task, BlockTask):
            # The attempt's clock starts again with each trial, and a block is never frozen.
            return msgspec.structs.replace(running, elapsed_s=now - self.began_at)
        return running
