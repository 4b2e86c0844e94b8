"""The hosts of `hosts` as a backend. The holder of the run's lock is its dispatcher."""

import contextlib
import resource
from collections.abc import Iterator

from dispatcher.config import Experiment
from dispatcher.fleets.backend import Backend, Capacity, Finding, Removal
from dispatcher.fleets.pace import SSH_PACE
from dispatcher.fleets.site import Site
from dispatcher.fleets.ssh.command import require_ssh
from dispatcher.planning.hosts import plan_hosts, pool_of
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted, listed
from measurer.shared.stored.filestore import Filestore

# A worker outlasts the loop's patience by this much, so that it is the loop that gives up first.
_LONGER_SILENCE_S = 15.0
_OPEN_FILES = 10_240


class SshBackend(Backend):
    pace = SSH_PACE
    runs_trials_here = False

    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        """Only a host knows its CPUs."""
        require_ssh()
        return []

    def check_name(self, experiment: Experiment) -> None:
        """Workers are known by their connections, so names cannot meet."""

    def examine(self, experiment: Experiment, file: str) -> Iterator[tuple[str, Finding]]:
        from dispatcher.fleets.ssh.checks import examine_hosts

        return examine_hosts(experiment)

    def capacity(self, experiment: Experiment) -> Capacity:
        return Capacity(tuple(map(pool_of, experiment.hosts)), len(experiment.hosts))

    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        return f"on {listed([host.host for host in experiment.hosts])}"

    def describe_size(self, instances: int) -> str:
        return counted(instances, "host")

    def open(self, manifest: Manifest, store: Filestore, redis_password: str | None) -> Site:
        from dispatcher.fleets.ssh.fleet import SshFleet
        from dispatcher.fleets.ssh.session import Access

        experiment = manifest.experiment
        _allow_open_files()
        access = Access(
            store=store,
            ssh_options=experiment.ssh_options,
            secrets=self.secrets(experiment),
            redis_password=redis_password,
            silence_s=experiment.worker_timeout + _LONGER_SILENCE_S,
        )
        fleet = SshFleet(experiment.hosts, access, experiment.boot_timeout)
        return Site(
            fleet=fleet,
            redis_bind=self.folder.path / "redis.sock",
            redis_password=redis_password,
            planner=plan_hosts,
            notes=fleet.notes,
            usable_hosts=fleet.usable_hosts,
            set_aside=fleet.set_aside,
        )

    def is_dispatcher_gone(self, status: Status | None) -> bool:
        """The lock is kept, so that no other dispatcher starts during the removal."""
        return self.folder.descriptor is not None or self.folder.try_lock()

    def leftovers(self) -> tuple[str, ...]:
        """Workers end with their dispatcher."""
        return ()

    def remove(self) -> Removal:
        if self.is_dispatcher_gone(None):
            return Removal((), ())
        return Removal((), ("its dispatcher, which does not answer; is it suspended?",))


def _allow_open_files() -> None:
    """Each host takes about ten, and the usual limit is 1024."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
    if 0 <= allowed < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
