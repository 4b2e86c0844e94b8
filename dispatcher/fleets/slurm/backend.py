"""A Slurm cluster as a backend. The loop and Redis run here, and the nodes share the filestore."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from dispatcher.config import Experiment, LoadedExperiment, sizes_in
from dispatcher.errors import UsageError
from dispatcher.fleets.backend import Backend, Capacity, Finding, Removal
from dispatcher.fleets.pace import SLURM_PACE
from dispatcher.fleets.protocol import FleetUnreachable
from dispatcher.fleets.site import Site
from dispatcher.fleets.slurm import checks, cleanup, commands, jobs
from dispatcher.fleets.slurm.address import address_for_nodes, free_port
from dispatcher.fleets.slurm.fleet import SlurmFleet
from dispatcher.planning.pools import MAIN, Pool
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted
from measurer.shared.stored.filestore import Filestore

_ADMIT_NODES = (
    "run `dispatcher` on a machine that the nodes can reach, such as inside a job of its own; "
    "or set redis_host to a server that they can reach"
)


class SlurmBackend(Backend):
    pace = SLURM_PACE
    runs_trials_here = False
    pause_warning = "The time limits of its jobs keep running, and idle jobs are cancelled."

    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        return _warnings(checks.in_the_file(experiment, self.entry.filestore))

    def check_name(self, experiment: Experiment) -> None:
        """Jobs are known by their filestore, so names cannot meet."""

    def check_ready(self, loaded: LoadedExperiment) -> list[str]:
        warnings = _warnings([("cluster", checks.of_the_cluster(self.entry.filestore))])
        return warnings + _warnings(checks.of_the_partition(loaded.experiment))

    def examine(self, experiment: Experiment, file: str) -> Iterator[tuple[str, Finding]]:
        return checks.examine(experiment, self.entry.filestore)

    def capacity(self, experiment: Experiment) -> Capacity:
        assert experiment.slurm is not None
        slots = jobs.cores_of(experiment) // min(size.cores for size in sizes_in(experiment))
        pool = Pool(experiment.slurm.partition or "slurm", "slurm", MAIN, max(1, slots), spot=False)
        return Capacity((pool,), experiment.max_instances)

    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        partition = experiment.slurm and experiment.slurm.partition
        return f"on Slurm, in the partition {partition}" if partition else "on Slurm"

    def describe_size(self, instances: int) -> str:
        return counted(instances, "job") if instances else ""

    def open(self, manifest: Manifest, store: Filestore, redis_password: str | None) -> Site:
        experiment, bind = manifest.experiment, None
        assert experiment.slurm is not None
        if not experiment.redis_host:
            address = address_for_nodes(experiment.slurm.partition)
            bind, redis_password = (address, free_port(address)), secrets.token_hex(32)
        values = self.secrets(experiment)
        environment = commands.environment([*values.values(), f":{redis_password}@"])
        password_file = self._store_password(redis_password or "", manifest.launch)
        pool, requests = self.capacity(experiment).pools[0], jobs.requests_of(experiment)
        return Site(
            fleet=SlurmFleet(self.entry.filestore, pool, requests, environment, password_file),
            redis_bind=bind,
            redis_password=redis_password,
            password_file=password_file,
            published_secrets=dict(values),
            if_redis_is_out_of_reach=_ADMIT_NODES,
        )

    def is_dispatcher_gone(self, status: Status | None) -> bool:
        """The lock is kept, so that no other dispatcher starts here during the removal."""
        is_free_here = self.folder.descriptor is not None or self.folder.try_lock()
        is_elsewhere = self.entry.is_alive_here() is None
        return is_free_here and not (is_elsewhere and status and status.is_live(time.time()))

    def leftovers(self) -> tuple[str, ...]:
        try:
            return tuple(map(cleanup.describe, cleanup.living_jobs(self._prefix)))
        except FleetUnreachable as error:
            return (f"perhaps Slurm jobs, which cannot be listed ({error})",)

    def remove(self) -> Removal:
        if not shutil.which("squeue"):
            return Removal((), ("its Slurm jobs, if it has any, since squeue is not on PATH",))
        removal = cleanup.remove_jobs(self._prefix)
        if self.folder.descriptor is None:
            silent = "its dispatcher, which does not answer; is it suspended?"
            return Removal(removal.removed, (*removal.left, silent))
        if not removal.left:
            shutil.rmtree(Path(self.entry.filestore, jobs.FOLDER), ignore_errors=True)
        return removal

    @property
    def _prefix(self) -> str:
        return jobs.name_prefix(self.entry.filestore)

    def _store_password(self, password: str, launch: str) -> str:
        """Each launch has a new path: no node has cached it, and it makes workers reconnect."""
        path = Path(self.entry.filestore, jobs.FOLDER, f"{launch}.password")
        path.parent.mkdir(exist_ok=True)
        for earlier in path.parent.glob("*.password"):
            earlier.unlink()
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(password)
        return str(path)


def _warnings(findings: Iterable[tuple[str, Finding]]) -> list[str]:
    """Raises the first problem."""
    warnings = []
    for _, finding in findings:
        if finding.level == "problem":
            raise UsageError(f"slurm: {finding.text}\n  -> {finding.remedy}")
        if finding.level == "warning":
            warnings.append(finding.text)
    return warnings
