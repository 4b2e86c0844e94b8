"""This machine as a fleet: each "VM" is a measure-worker process.

Workers outlive a killed dispatcher, as VMs do, so each is written down for the next one to adopt.
"""

import contextlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import psutil

from dispatcher.config import Experiment, sizes_in
from dispatcher.errors import UsageError
from dispatcher.fleets.local import processes
from dispatcher.fleets.protocol import Vm, VmStatus
from dispatcher.planning.pools import MAIN, Pool
from dispatcher.store.run_folder import remove_abandoned_run_folders
from measurer.shared.cores import count_slots
from measurer.shared.scratch import remove_abandoned_scratch
from measurer.shared.stored.filestore import FolderStore
from measurer.shared.user_locale import users_environment

# -P keeps modules in the user's working folder from standing in for ours.
_WORKER = (sys.executable, "-P", "-m", "measurer")
_GRACE_S = 30.0
_CONSOLE_LINES = 20


class Worker(msgspec.Struct, frozen=True):
    """The record by which a later command finds a worker's process."""

    pid: int
    started_s: float
    format: int = 1

    def find(self) -> psutil.Process | None:
        return processes.find(self.pid, self.started_s)


def _recorded_workers(folder: Path) -> dict[str, Worker]:
    workers = {}
    for path in folder.glob("*.json"):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            workers[path.stem] = msgspec.json.decode(path.read_bytes(), type=Worker)
    return workers


def remove_abandoned_folders() -> None:
    """Remove the temporary folders that killed commands and workers have left."""
    remove_abandoned_scratch()
    remove_abandoned_run_folders(
        lambda path: any(map(Worker.find, _recorded_workers(path).values()))
    )


def local_slots(experiment: Experiment, cpus: frozenset[int] | None) -> int:
    """Slots of the narrowest trial, if the widest fits."""
    cores = [size.cores for size in sizes_in(experiment)]
    slots_here(max(cores), cpus)
    return slots_here(min(cores), cpus)


def slots_here(cores_each: int, cpus: frozenset[int] | None = None) -> int:
    try:
        return count_slots(cpus, cores_each)
    except ValueError as error:
        raise UsageError(str(error)) from error


def local_pool(slots: int) -> Pool:
    return Pool(zone="local", machine_type="local", lane=MAIN, slots=slots, spot=False)


class LocalFleet:
    name_prefix = "local"

    def __init__(self, folder: Path, filestore_url: str, slots: int) -> None:
        self.pools = (local_pool(slots),)
        self._folder = folder
        self._filestore_url = filestore_url
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._workers = _recorded_workers(folder)
        self._secrets: dict[str, str] = {}

    def give_secrets(self, secrets: Mapping[str, str]) -> None:
        """New workers get these values, and workers that have others are removed."""
        self._secrets = dict(secrets)
        for name in [*self._workers] if secrets else ():
            if (process := self._workers[name].find()) and processes.lacks(process, secrets):
                self._remove([name], _GRACE_S)

    def observe(self) -> tuple[Vm, ...]:
        return tuple(
            Vm(name, self.pools[0], VmStatus.RUNNING)
            if self._is_running(name)
            else Vm(name, self.pools[0], VmStatus.STOPPED, detail=self._cause_of_death(name))
            for name in self._workers
        )

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._workers:
                self._start(name)

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        """They are drained or given up, so nothing is gained by waiting for them."""
        self._remove([name for name in names if name in self._workers], grace_s=0.2)

    def console(self, name: str) -> str:
        try:
            text = (self._folder / f"{name}.log").read_text(errors="replace")
        except FileNotFoundError:
            return ""
        return "\n".join(text.splitlines()[-_CONSOLE_LINES:])

    def teardown(self) -> tuple[str, ...]:
        return self._remove(list(self._workers), _GRACE_S)

    def close(self) -> None:
        """It has no threads, and the workers are meant to live on."""

    def _start(self, name: str) -> None:
        self._folder.mkdir(exist_ok=True)
        arguments = ["run", "--lane", self.pools[0].lane, "--filestore", self._filestore_url]
        with (self._folder / f"{name}.log").open("wb") as log:
            # Once this folder is gone, no command could find the worker to end it.
            arguments += ["--instance", name, "--stop-without", log.name]
            child = self._children[name] = subprocess.Popen(
                [*_WORKER, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=users_environment() | self._secrets,
                start_new_session=True,
            )
        self._workers[name] = Worker(child.pid, processes.started_s(psutil.Process(child.pid)))
        FolderStore(self._folder).write(f"{name}.json", msgspec.json.encode(self._workers[name]))

    def _is_running(self, name: str) -> bool:
        if name in self._children:
            return self._children[name].poll() is None
        return self._workers[name].find() is not None

    def _cause_of_death(self, name: str) -> str:
        code = self._children[name].returncode if name in self._children else None
        if code is None:
            return "its worker is gone"
        return (
            f"its worker died of signal {-code}" if code < 0 else f"its worker exited with {code}"
        )

    def _remove(self, names: Sequence[str], grace_s: float) -> tuple[str, ...]:
        running = [process for name in names if (process := self._workers[name].find())]
        if left := processes.end(running, grace_s):
            return tuple(f"process {process.pid}" for process in left)
        for name in names:
            if child := self._children.pop(name, None):
                child.wait()
            del self._workers[name]
            (self._folder / f"{name}.json").unlink(missing_ok=True)
        remove_abandoned_scratch()
        return ()
