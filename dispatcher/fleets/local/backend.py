"""This machine as a backend. The holder of the run's lock is its dispatcher."""

from collections.abc import Iterator

from dispatcher.config import Experiment
from dispatcher.errors import UsageError
from dispatcher.fleets.backend import Backend, Capacity, Finding, Removal
from dispatcher.fleets.local.fleet import LocalFleet, local_pool, local_slots
from dispatcher.fleets.local.processes import check_process_limit
from dispatcher.fleets.pace import LOCAL_PACE
from dispatcher.fleets.protocol import VmStatus
from dispatcher.fleets.site import Site
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from measurer.shared.cores import allowed_cpus
from measurer.shared.stored.filestore import Filestore


class LocalBackend(Backend):
    pace = LOCAL_PACE
    runs_trials_here = True

    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        check_process_limit(local_slots(experiment, cpus))
        unpinned = "this system cannot pin processes to cores, so trials run unpinned"
        return [unpinned] if allowed_cpus() is None else []

    def check_name(self, experiment: Experiment) -> None:
        """Workers are known by their filestore, so names cannot meet."""

    def examine(self, experiment: Experiment, file: str) -> Iterator[tuple[str, Finding]]:
        raise UsageError(
            f"{file} runs on this machine, so there is no project to check\n"
            "  -> add cloud_project and the other cloud keys, or use `dispatcher plan`"
        )

    def capacity(self, experiment: Experiment) -> Capacity:
        return Capacity((local_pool(local_slots(experiment, None)),), 1)  # it has all the cores

    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        return "on this machine"

    def describe_size(self, instances: int) -> str:
        return ""

    def open(self, manifest: Manifest, store: Filestore, redis_password: str | None) -> Site:
        password_file = self.folder.path / "redis-password"
        if redis_password:
            password_file.write_text(redis_password)
        cpus = None if manifest.cpus is None else frozenset(manifest.cpus)
        slots = local_slots(manifest.experiment, cpus)
        fleet = LocalFleet(self.folder.workers, store.url, slots)
        fleet.give_secrets(self.secrets(manifest.experiment))
        return Site(
            fleet=fleet,
            redis_bind=self.folder.path / "redis.sock",
            redis_password=redis_password,
            password_file=str(password_file) if redis_password else None,
        )

    def is_dispatcher_gone(self, status: Status | None) -> bool:
        """The lock is kept, so that no other dispatcher starts during the removal."""
        return self.folder.descriptor is not None or self.folder.try_lock()

    def leftovers(self) -> tuple[str, ...]:
        fleet = LocalFleet(self.folder.workers, self.entry.filestore, slots=1)
        return tuple(f"worker {vm.name}" for vm in fleet.observe() if vm.state is VmStatus.RUNNING)

    def remove(self) -> Removal:
        fleet = LocalFleet(self.folder.workers, self.entry.filestore, slots=1)
        workers = tuple(f"worker {vm.name}" for vm in fleet.observe())
        left = fleet.teardown()
        if self.folder.descriptor is None:
            left += ("its dispatcher, which does not answer; is it suspended?",)
        return Removal(workers, left)
