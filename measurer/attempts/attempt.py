"""One attempt of the real worker."""

import os
import time

from measurer.processes.wakeup import Wakeup
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import Task, attempt_folder
from measurer.shared.worker_state import AttemptState


class Attempt(AttemptState):
    def __init__(self, task: Task, recipe: Recipe, job: str, wakeup: Wakeup) -> None:
        super().__init__(task, os.urandom(6).hex(), job)
        self.recipe = recipe
        self.wakeup = wakeup  # of the thread that carries it out
        self.folder = attempt_folder(task.id, self.id)
        self.began_at = time.monotonic()
        self.cpus: tuple[int, ...] | None = None
