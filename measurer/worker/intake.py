"""Takes a job whenever cores are free to start it, and runs it in a slot of its own."""

import functools
import time
from collections.abc import Callable, Sequence

from redis import RedisError
from rq.job import Job

from measurer import jobs
from measurer.attempts.slot import Slot
from measurer.attempts.state import Board, HeldJob
from measurer.processes.core_pool import Lease
from measurer.processes.polling import next_look_s
from measurer.shared.tasks import Task
from measurer.worker.redis_link import RedisLink


class Intake:
    """An idle worker holds no cores, since another experiment on the machine may want them."""

    def __init__(
        self,
        board: Board,
        link: RedisLink,
        open_slot: Callable[[], Slot],
        in_background: Callable[[Callable[[], None]], None],
    ) -> None:
        self._board = board
        self._link = link
        self._open_slot = open_slot
        self._in_background = in_background
        self._idle_slots: list[Slot] = []

    def serve(self) -> None:
        board = self._board
        empty_since: float | None = time.monotonic()
        while True:
            with board.changed:
                board.changed.wait_for(lambda: board.open_for_jobs)
            try:
                if (queue := self._link.queue) and (empty_since is None or queue.has_jobs()):
                    empty_since = None if self._take_job(queue) else time.monotonic()
                    continue
            except RedisError:
                pass  # the link finds that out too, and mends it
            empty_since = empty_since or time.monotonic()
            with board.changed:
                board.changed.wait(next_look_s(time.monotonic() - empty_since))

    def _take_job(self, queue: jobs.JobQueue) -> bool:
        board = self._board
        with board.changed:
            lease = board.cores.acquire(
                lambda: not board.open_for_jobs or self._link.queue is not queue
            )
            if lease is None:
                return False
            board.dequeuing = True
        job = None
        try:
            if job := queue.take():
                held = board.hold(job.id)
                self._link.publish()
                held.announced = True
                if not board.open_for_jobs:
                    board.give_back(job.id)
                self._in_background(functools.partial(self._perform, job, held, lease))
        finally:
            with board.changed:
                board.dequeuing = False
                if job is None:
                    board.cores.release(lease)
                if not board.open_for_jobs:
                    board.changed.notify_all()
                    board.wakeup.set()
        return job is not None

    def _perform(self, job: Job, held: HeldJob, lease: Lease) -> None:
        board = self._board
        with board.changed:
            # A slot that was on these cores before has no processes to move.
            self._idle_slots.sort(key=lambda slot: slot.last_cpus == lease.cpus)
            slot = self._idle_slots.pop() if self._idle_slots else self._open_slot()
        slot.take_over(lease)
        try:
            jobs.perform(job, functools.partial(self._run_tasks, slot, held))
        except RedisError:
            pass  # RQ calls Redis before the function, so no task has started
        finally:
            board.give_back(held.id)
        self._link.publish()
        slot.tidy()
        with board.changed:
            slot.release_cores()
            # Parents that waited have left more slots than can run at once.
            if len(self._idle_slots) < board.cores.slots:
                self._idle_slots.append(slot)
                return
        slot.close()

    def _run_tasks(self, slot: Slot, held: HeldJob, tasks: Sequence[Task]) -> None:
        board = self._board
        for execution in slot.plan(tasks, held.id):
            attempt = execution.attempt
            if not board.begin(held, attempt, last=attempt.task is tasks[-1]):
                return
            self._link.publish()
            board.end(attempt, slot.carry_out(execution))
