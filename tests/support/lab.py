"""One local experiment, with a folder through which its trials and a test signal each other."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import psutil
import redis

import dispatcher as package
from dispatcher.store import registry
from dispatcher.store.contents import is_own
from measurer.shared.stored.filestore import open_filestore
from tests.support.cli import COMMAND, dispatcher
from tests.support.waiting import wait_until

# Pieces of commands. MARK notes a start, and HOLD waits for `Lab.open_gate`.
MARK = 'echo "$TRIAL_ID" >> "$SYNC/starts"'
HOLD = 'until [ -e "$SYNC/gate" ]; do sleep 0.05; done'

CPUS = sorted(os.sched_getaffinity(0))
ONE_CPU = ("--cpus", str(CPUS[0]))


class Lab:
    name = "lab"

    def __init__(self, folder):
        self.folder = folder
        self.sync = folder / "sync"
        self.sync.mkdir()
        self.file = folder / "lab.yaml"
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        for process in self._started:
            process.kill()
            process.wait()
        for entry in registry.entries():
            package.stop_experiment(entry.name)
        wait_until(lambda: not self.processes(), what="every process of the run to end")
        for entry in () if error else registry.entries():
            if not entry.filestore.startswith("gs://"):
                check_rm_knows(entry.filestore)

    def write(self, **keys):
        keys["env"] = {"SYNC": str(self.sync), **keys.get("env", {})}
        self.file.write_text(json.dumps(keys, indent=1))
        return self.file

    def run(self, *flags, **options):
        return dispatcher("run", self.file, *flags, **options)

    def start(self, *flags):
        with (self.folder / f"run-{len(self._started)}.log").open("w") as log:
            process = subprocess.Popen([*COMMAND, "run", self.file, *flags], stdout=log, stderr=log)
        self._started.append(process)
        return process

    def output_of(self, process):
        return (self.folder / f"run-{self._started.index(process)}.log").read_text()

    def rows(self):
        return package.Run(self.name).results()

    def status(self):
        return package.Run(self.name).status()

    def lines(self, name="starts"):
        path = self.sync / name
        return path.read_text().split() if path.exists() else []

    def wait_for_starts(self, count):
        wait_until(lambda: len(self.lines()) >= count, what=f"{count} starts")

    def wait_for(self, **counts):
        def reached():
            return registry.find(self.name) and counts.items() <= self.status()["trials"].items()

        wait_until(reached, what=counts)

    def open_gate(self):
        (self.sync / "gate").touch()

    @property
    def filestore(self):
        return Path(registry.locate(self.name).filestore)

    def worker_setup(self):
        return json.loads((self.filestore / "briefing.json").read_text())

    def redis(self):
        return redis.Redis.from_url(self.worker_setup()["redis"]["url"])

    def processes(self):
        """What this test's commands have started, known by the environment that they inherit."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                environment = process.environ()
                if process.pid != os.getpid() and (
                    environment.get("DISPATCHER_HOME") == os.environ["DISPATCHER_HOME"]
                    or environment.get("SYNC") == str(self.sync)
                ):
                    found.append(process)
        return found

    def workers(self):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if "--instance" in process.cmdline():
                    found.append(process)
        # A worker's child has the same command line for an instant.
        return [w for w in found if w.ppid() not in {other.pid for other in found}]


def check_rm_knows(folder):
    """So every test of a whole run notices a new kind of stored file."""
    paths = open_filestore(str(folder)).list("")
    unknown = [path for path in paths if not is_own(path) and path != "report.html"]
    assert not unknown, f"`rm` would leave {unknown}: add them to dispatcher/store/contents.py"


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
