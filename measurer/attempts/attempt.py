"""What a worker's threads know about one attempt. The board's lock guards it."""

import os
import time

from measurer.processes.wakeup import Wakeup
from measurer.shared.messages import Orders, Running
from measurer.shared.recipe import Recipe
from measurer.shared.results import Row
from measurer.shared.tasks import Task, attempt_folder


class Stopwatch:
    def __init__(self) -> None:
        # One attribute, so that another thread never reads half a change.
        self._state: tuple[float, float | None] = (0.0, None)

    def read(self, now: float) -> float:
        counted_s, since = self._state
        return counted_s if since is None else counted_s + max(now - since, 0.0)

    def run_from(self, counted_s: float) -> None:
        self._state = (counted_s, time.monotonic())

    def stop_at(self, counted_s: float) -> None:
        self._state = (counted_s, None)


class Attempt:
    def __init__(self, task: Task, recipe: Recipe, job_id: str, wakeup: Wakeup) -> None:
        self.task = task
        self.recipe = recipe
        self.job_id = job_id
        self.wakeup = wakeup  # wakes the thread that carries it out
        self.id = f"{task.number}-{os.urandom(6).hex()}"
        self.folder = attempt_folder(task.id, self.id)
        self.began_at = time.monotonic()
        self.clock = Stopwatch()
        self.cpus: tuple[int, ...] | None = None
        self.has_tree = False
        self.complied = 0  # the last of the board's generations that its tree has followed
        self.revoked = False
        self.children: set[str] = set()
        self.spawn_counts: dict[str, int] = {}  # by the id of the first child with those params
        self.waits: list[frozenset[str]] = []
        self.rows: dict[str, Row] = {}

    @property
    def waiting(self) -> bool:
        return any(not self.rows.keys() >= wanted for wanted in self.waits)

    def hear(self, orders: Orders) -> None:
        self.rows.update((row.trial, row) for row in orders.rows if row.trial in self.children)
        if self.id in orders.revoked:
            self.revoked = True
            self.wakeup.set()

    def describe(self, now: float) -> Running:
        needs_rows = sorted(set().union(*self.waits) - self.rows.keys()) if self.waits else ()
        return Running(
            task=self.task.id,
            attempt=self.id,
            elapsed_s=self.clock.read(now),
            waiting=bool(needs_rows),
            needs_rows=tuple(needs_rows),
        )
