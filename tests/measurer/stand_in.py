"""A small dispatcher for real workers: real Redis, real RQ jobs, and no ledger but a list."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import msgspec
import psutil
from redis import RedisError
from rq import Queue
from rq.serializers import JSONSerializer

from measurer.shared.channels import JOB_FUNCTION, Channels, connect
from measurer.shared.messages import Abandoned, Ended, Heartbeat, Orders, Started
from measurer.shared.recipe import WORKER_SETUP_PATH, Recipe, RedisAddress, WorkerSetup
from measurer.shared.stored.archives import pack
from measurer.shared.stored.filestore import FolderStore
from measurer.shared.tasks import TrialTask, attempt_folder
from tests.support.waiting import wait_until

PASSWORD = "a-password-for-tests"


def trial(name, number=1, **fields):
    """Keywords that are no field of a task are its axes."""
    known = {key: fields.pop(key) for key in ("builds", "restore", "depth") if key in fields}
    return TrialTask(id=name, number=number, params=fields, repetition=1, seed=7, **known)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class StandIn:
    def __init__(self):
        # Short enough for a socket, and open to the user that some trials run as.
        self.folder = Path(tempfile.mkdtemp(prefix="stand-in-"))
        self.folder.chmod(0o755)
        self.shared = self.folder / "shared"
        self.shared.mkdir()
        self.shared.chmod(0o777)
        self.store = FolderStore(self.folder / "store")
        self.channels = Channels(os.urandom(4).hex())
        self.workers = []
        self.heartbeats = []
        self.events = []
        self.acknowledging = True
        self.answering = True
        self._received = {}
        self._steering = {}
        self._term = 1
        self._counts = itertools.count(1)
        self._lock = threading.RLock()
        self._closing = False
        self._server = None
        self._worker_setup = None
        self.start_redis()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def start_redis(self, name="redis"):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o600)
        path = self.folder / f"{name}.sock"
        options = ["--port", "0", "--unixsocket", path, "--save", "", "--requirepass", PASSWORD]
        self._server = subprocess.Popen(
            [shutil.which("redis-server") or "valkey-server", *options],
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
        )
        self.address = RedisAddress(url=f"unix://{path}", password_file=f"{self.folder}/password")
        self.redis = connect(self.address.url, PASSWORD)
        self.queue = Queue(
            self.channels.queue("main"), connection=self.redis, serializer=JSONSerializer
        )
        wait_until(self._redis_answers)
        if self._worker_setup:
            self.change_setup(redis=self.address)

    def kill_redis(self):
        self._server.kill()
        self._server.wait()

    def write_setup(self, *, orphan_s=600.0, inputs=None, **recipe):
        if inputs:
            pack(inputs, self.folder / "inputs.tar")
            self.store.upload("inputs/all.tar", self.folder / "inputs.tar")
            recipe["inputs"] = "inputs/all.tar"
        recipe["env"] = {"SHARED": str(self.shared), **recipe.get("env", {})}
        self._worker_setup = WorkerSetup(
            uid=self.channels.uid,
            recipe=Recipe(experiment="test", **recipe),
            redis=self.address,
            heartbeat_s=0.3,
            orphan_s=orphan_s,
        )
        self.change_setup()

    def change_setup(self, **changes):
        self._worker_setup = msgspec.structs.replace(self._worker_setup, **changes)
        self.store.write(WORKER_SETUP_PATH, msgspec.json.encode(self._worker_setup))

    def start_worker(self, *options, prefix=(), **popen):
        where = ["--filestore", self.store.url, "--work-dir", self.folder / "work"]
        worker = subprocess.Popen(
            [
                *prefix,
                sys.executable,
                "-m",
                "measurer",
                "run",
                *where,
                "--instance",
                "vm",
                *options,
            ],
            **popen,
        )
        self.workers.append(worker)
        return worker

    def start(self, *options, **recipe):
        self.write_setup(**recipe)
        return self.start_worker(*options)

    def submit(self, *tasks):
        """All in one job."""
        arguments = (msgspec.to_builtins(tasks),)
        return self.queue.enqueue_call(JOB_FUNCTION, arguments, timeout=-1, result_ttl=0).id

    def await_job(self, job):
        """Until a worker has taken it, and has started all of it that it means to."""
        wait_until(lambda: any(job in heartbeat.jobs for heartbeat in self.heartbeats))
        self.heartbeat_where(lambda heartbeat: job not in heartbeat.jobs)

    def run(self, task):
        self.submit(task)
        return self.outcome(task.id)

    def order(self, *, new_term=False, **steering):
        """Returns the stamp, once the workers have been told."""
        with self._lock:
            self._steering.update(steering)
            self._term += new_term
            stamp = (self._term, next(self._counts))
            for worker in self._received:
                self._answer(worker)
        return stamp

    def enforce(self, **steering):
        stamp = self.order(**steering)
        return self.heartbeat_where(lambda heartbeat: heartbeat.obeyed >= stamp)

    def heartbeat_where(self, condition):
        """The first heartbeat from now on that fits, or the latest one."""
        start = max(len(self.heartbeats) - 1, 0)
        return wait_until(lambda: next(filter(condition, self.heartbeats[start:]), None))

    def await_heartbeats(self, count):
        wanted = len(self.heartbeats) + count
        wait_until(lambda: len(self.heartbeats) >= wanted)

    def all(self, kind, task=None):
        return [e for e in self.events if isinstance(e, kind) and task in (None, e.task)]

    def first(self, kind, task=None):
        return wait_until(lambda: self.all(kind, task), what=f"{kind} of {task}")[0]

    def outcome(self, task):
        event = self.first(Ended | Abandoned, task)
        assert isinstance(event, Ended), event
        return event.outcome

    def folder_of(self, task):
        return attempt_folder(task, self.first(Started, task).attempt)

    def files_of(self, task):
        folder = self.folder_of(task)
        return [path.removeprefix(f"{folder}/") for path in self.store.list(folder)]

    def read(self, task, name):
        return self.store.read(f"{self.folder_of(task)}/{name}")

    def line(self, name):
        """What a trial wrote to `$SHARED/name`, once it has written a whole line."""
        path = self.shared / name
        return wait_until(lambda: path.exists() and (t := path.read_text())[-1:] == "\n" and t)[:-1]

    def touch(self, name):
        (self.shared / name).touch()

    def close(self):
        for worker in self.workers:
            worker.send_signal(signal.SIGCONT)
            worker.terminate()
        for worker in self.workers:
            try:
                worker.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                worker.kill()
                raise
        self._closing = True
        self.kill_redis()
        self._thread.join()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _redis_answers(self):
        with contextlib.suppress(RedisError):
            return self.redis.ping()

    def _serve(self):
        while not self._closing:
            try:
                if popped := self.redis.blpop([self.channels.heartbeats], 1):
                    self._take(msgspec.json.decode(popped[1], type=Heartbeat))
            except RedisError:
                time.sleep(0.01)

    def _take(self, heartbeat):
        with self._lock:
            have = self._received.get(heartbeat.worker, 0)
            gap = heartbeat.first_event > have
            if not gap:
                self.events += heartbeat.events[have - heartbeat.first_event :]
                have = max(have, heartbeat.first_event + len(heartbeat.events))
            self._received[heartbeat.worker] = have
            self.heartbeats.append(heartbeat)
            if self.answering and not heartbeat.leaving:
                self._answer(heartbeat.worker, resend=gap)

    def _answer(self, worker, resend=False):
        orders = Orders(
            stamp=(self._term, next(self._counts)),
            acknowledged=self._received[worker] if self.acknowledging else 0,
            resend=resend,
            **self._steering,
        )
        self.redis.rpush(self.channels.orders(worker), msgspec.json.encode(orders))
