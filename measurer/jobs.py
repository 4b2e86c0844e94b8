"""The one function that an RQ job may name, and the worker's dealings with RQ."""

import contextvars
import sys
import time
from collections.abc import Callable, Sequence

import msgspec
from redis import Redis
from rq import Queue, SimpleWorker
from rq.exceptions import DeserializationError
from rq.job import Job
from rq.worker import WorkerStatus

from measurer.shared.channels import JOB_FUNCTION, JobSerializer
from measurer.shared.tasks import Task

_SHOWN_FOR_S = 30
_SHOW_EVERY_S = 5.0

_runner: contextvars.ContextVar[Callable[[Sequence[Task]], None]] = contextvars.ContextVar("runner")


def run_tasks(tasks: Sequence[Task]) -> None:
    """Run tasks in turn, in the slot that took the job."""
    _runner.get()(tasks)


def perform(job: Job, runner: Callable[[Sequence[Task]], None]) -> None:
    _runner.set(runner)
    job.perform()


def first_task(job: Job) -> Task | None:
    return next(iter(job.args[0]), None)


def _read(job: Job, data: bytes) -> bool:
    """Fill it in, with its argument as tasks. False if it is not ours."""
    try:
        job.restore({b"data": data})
        if job.func_name != JOB_FUNCTION or job.instance is not None or job.kwargs:
            return False
        job.args = msgspec.convert(job.args, tuple[list[Task]])
    except (DeserializationError, msgspec.ValidationError):
        return False
    return True


class JobQueue:
    """One lane's queue, and this worker's entry in `rq info`.

    RQ's own work loop is not used: it sends no heartbeat during a job, and settles a job's fate
    in Redis, where here the ledger does. So a job leaves Redis altogether when it is taken.
    """

    def __init__(self, redis: Redis, name: str, worker: str) -> None:
        self._redis = redis
        self._queue = Queue(name, connection=redis, serializer=JobSerializer)
        self._worker = SimpleWorker(
            [self._queue], name=worker, connection=redis, serializer=JobSerializer
        )
        self._shown_at = float("-inf")

    def has_jobs(self) -> bool:
        return self._queue.count > 0

    def take(self) -> Job | None:
        """The next job, without waiting. One that is not ours is dropped unrun."""
        # RQ's own dequeue takes a third round trip, for which the cores would stand idle.
        while isinstance(popped := self._redis.lpop(self._queue.key), bytes):
            try:
                job = Job(popped.decode(), connection=self._redis, serializer=JobSerializer)
            except ValueError:  # no job can have this id
                continue
            with self._redis.pipeline(transaction=False) as pipeline:
                pipeline.hget(job.key, "data")
                pipeline.delete(job.key)
                data, _ = pipeline.execute()
            if data is None:
                continue
            if _read(job, data):
                return job
            print(
                f"measure-worker: dropped job {job.id!r}, which is no call of {JOB_FUNCTION}",
                file=sys.stderr,
            )
        return None

    def show_worker(self, *, busy: bool) -> None:
        state = WorkerStatus.BUSY if busy else WorkerStatus.IDLE
        if state == self._worker.get_state() and time.monotonic() - self._shown_at < _SHOW_EVERY_S:
            return
        self._shown_at = time.monotonic()
        if not self._redis.hexists(self._worker.key, "birth"):
            self._redis.delete(self._worker.key)
            self._worker.register_birth()  # type: ignore[no-untyped-call]
        with self._redis.pipeline() as pipeline:
            self._worker.set_state(state, pipeline)
            self._worker.heartbeat(_SHOWN_FOR_S, pipeline)
            pipeline.execute()

    def sign_off(self, *other_keys: str) -> None:
        self._worker.register_death()  # type: ignore[no-untyped-call]
        self._redis.delete(self._worker.key, *other_keys)
