"""A worker's dealings with RQ. For a worker on an SSH host, its dispatcher has them."""

import contextlib
import itertools
import sys
import time

import msgspec
from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import DeserializationError, InvalidJobOperation, NoSuchJobError
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

from measurer.shared.channels import JOB_FUNCTION
from measurer.shared.tasks import Task

# RQ raises the timeout of our sockets to about this, so it has to be short.
_SHOWN_FOR_S = 15
_SHOW_EVERY_S = 5.0


def _parse_tasks(job: Job) -> bool:
    """Turn the job's argument into tasks. Return False if it is not a call of `run_tasks`."""
    try:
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

    most_at_once = 1

    def __init__(self, redis: Redis, name: str, worker: str) -> None:
        self._redis = redis
        self._queue = Queue(name, connection=redis, serializer=JSONSerializer)
        self._worker = SimpleWorker(
            [self._queue],
            name=worker,
            connection=redis,
            serializer=JSONSerializer,
            worker_ttl=_SHOWN_FOR_S,
        )
        self._shown_at = float("-inf")

    def has_jobs(self) -> bool:
        with contextlib.suppress(RedisError):  # whoever listens for orders reconnects
            return self._queue.count > 0
        return False

    def ask_ahead(self) -> None:
        """Redis is near, so nothing is gained."""

    def take_up_to(self, count: int) -> list[Job]:
        return list(itertools.islice(iter(self.take, None), count))

    def take(self) -> Job | None:
        """Return the next job, without waiting. A job that is not ours is dropped, never run."""
        with contextlib.suppress(RedisError):
            return self._take()
        return None

    def _take(self) -> Job | None:
        while popped := Queue.lpop([self._queue.key], None, self._redis):
            try:
                job = Job.fetch(popped[1].decode(), self._redis, JSONSerializer)
                with self._redis.pipeline() as pipeline:
                    job.delete(pipeline, remove_from_queue=False)
                    pipeline.execute()
            except (NoSuchJobError, InvalidJobOperation, ValueError):
                continue  # the dispatcher has withdrawn it, or it is not a job at all
            if _parse_tasks(job):
                return job
            print(
                f"measure-worker: dropped job {job.id!r}, which is no call of {JOB_FUNCTION}",
                file=sys.stderr,
            )
        return None

    def show_worker(self, *, busy: bool) -> None:
        state = WorkerStatus.BUSY if busy else WorkerStatus.IDLE
        now = time.monotonic()
        if state == self._worker.get_state() and now - self._shown_at < _SHOW_EVERY_S:
            return
        if now - self._shown_at >= _SHOWN_FOR_S:
            self.sign_off()  # RQ refuses the name while an earlier entry lasts
            self._worker.register_birth()  # type: ignore[no-untyped-call]
        self._shown_at = now
        with self._redis.pipeline() as pipeline:
            self._worker.set_state(state, pipeline)
            self._worker.heartbeat(_SHOWN_FOR_S, pipeline)
            pipeline.execute()

    def sign_off(self) -> None:
        self._worker.register_death()  # type: ignore[no-untyped-call]
        self._worker.heartbeat(timeout=-1)  # the entry expires at once, not after a minute
