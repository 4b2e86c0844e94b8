"""Keeps a short window of jobs in the queue, and takes back what does not get started."""

import itertools
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from dispatcher.loop.ports import Bus
from dispatcher.loop.tasks.work import Work
from measurer.shared.messages import Lane
from measurer.shared.tasks import Task

# A task of this length is the last of its job, since a worker gives back what follows a slow one.
LONG_TASK_S = 0.25
WINDOW_S = 1.0
MAX_TASKS_IN_JOB = 1024
MAX_CHARS_IN_JOB = 4_000_000  # of params, since each task carries its own
MAX_JOBS_PER_SLOT = 6
# How long a job may be in neither the queue nor a heartbeat. Too short costs only a refused start.
VANISHED_AFTER_S = 2.5


class _Job(msgspec.Struct):
    id: str
    lane: Lane
    missed_at: float | None = None  # when a sweep first found it gone
    tasks: list[str] = []
    work_s: float = 0.0
    kept: set[str] = set()  # those that the next must follow on their slot


class Feeder:
    def __init__(self, bus: Bus, work: Work, id_prefix: str, most_slots: int, job_s: float) -> None:
        self._bus = bus
        self._most_slots = most_slots
        self._job_s = job_s
        self._tasks = work.tasks
        fitting = MAX_CHARS_IN_JOB // (work.tasks.catalog.cells.most_chars or 1)
        self._most_tasks = min(MAX_TASKS_IN_JOB, fitting or 1)
        self._waiting = work.waiting
        self._counting = work.counting
        self._ids = (f"{id_prefix}-{number}" for number in itertools.count(1))
        self._queued: dict[str, _Job] = {}
        self._held: dict[str, dict[str, _Job]] = {}  # by worker
        self._cleared: set[Lane] = set()

    def feed(self, lane: Lane, slots: int, free_slots: int) -> None:
        if not slots:
            return
        if lane not in self._cleared:
            self._bus.clear(lane)  # of an earlier dispatcher's jobs
            self._cleared.add(lane)
        queued = [job for job in self._queued.values() if job.lane == lane]
        count, work_s = len(queued), sum(job.work_s for job in queued)
        fresh: dict[str, list[Task]] = {}
        while count <= free_slots or (
            work_s < slots * WINDOW_S and count < slots * MAX_JOBS_PER_SLOT
        ):
            job = self._fill(_Job(next(self._ids), lane), slots)
            if not job.tasks:
                break
            self._queued[job.id] = job
            fresh[job.id] = [self._describe(task, job) for task in job.tasks]
            count, work_s = count + 1, work_s + job.work_s
        if fresh:
            self._bus.enqueue(lane, fresh)

    @property
    def queued_tasks(self) -> int:
        return sum(len(job.tasks) for job in self._queued.values())

    def note_taken(self, worker: str, job_id: str | None) -> None:
        if job_id in self._queued:
            self._held.setdefault(worker, {})[job_id] = self._queued.pop(job_id)

    def note_holding(self, worker: str, job_ids: Collection[str]) -> None:
        """A job that its worker no longer names has been finished, or given back."""
        for job_id in job_ids:
            self.note_taken(worker, job_id)
        held = self._held.get(worker, {})
        for job_id in [job_id for job_id in held if job_id not in job_ids]:
            self._take_back(held.pop(job_id))
        if not held:
            self._held.pop(worker, None)

    def sweep(self, now: float) -> None:
        """One remedy for a wiped Redis, a failed enqueue and a worker killed at dequeue."""
        for lane in self._waiting.lanes:
            jobs = [job for job in self._queued.values() if job.lane == lane]
            present = self._bus.queued(lane) if jobs else ()
            for job in jobs:
                if job.id in present:
                    continue
                if job.missed_at is None:
                    job.missed_at = now
                elif now - job.missed_at > VANISHED_AFTER_S:
                    self._take_back(self._queued.pop(job.id))

    def _fill(self, job: _Job, slots: int) -> _Job:
        most = min(self._most_tasks, self._waiting.share(job.lane, slots))
        before_s, job_s, backlog = 0.0, self._job_s, self._waiting.backlog
        is_measured = self._waiting.is_measured(job.lane)
        unmeasured: set[int | None] = set()
        while len(job.tasks) < most and job.work_s < job_s and job.work_s - before_s < LONG_TASK_S:
            before_s = job.work_s
            taken = self._waiting.take(job.lane, job.id, max(slots, self._most_slots))
            if not taken:
                break
            tasks = [task for task in taken if not self._counting.fail_if_unbuilt(task)]
            job.kept.update(tasks[:-1])
            for task in tasks:
                seconds = self._waiting.expected_s(task)
                job.tasks.append(task)
                job.work_s += WINDOW_S if seconds is None else seconds
            if not is_measured:
                # Such a cell may be slow, and its trials come in a row.
                cells = set(map(backlog.unmeasured_cell, tasks)) - {None}
                if cells & unmeasured:
                    break
                unmeasured |= cells
        return job

    def _describe(self, task: str, job: _Job) -> Task:
        described = self._tasks.describe(task)
        if (expected_s := self._waiting.needed_s(task)) >= LONG_TASK_S:
            described = replace(described, expected_s=expected_s)
        return replace(described, keeps_job=True) if task in job.kept else described

    def _take_back(self, job: _Job) -> None:
        for task in job.tasks:
            if self._waiting.job_of(task) == job.id:
                self._waiting.offer(task)
