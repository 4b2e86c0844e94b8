"""Chooses a run's backend. Each is imported when chosen, to keep start-up short."""

import contextlib
import os

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest
from dispatcher.store.place import ComputeEngine, SlurmCluster, SshHosts, ThisMachine, place_of


def backend_for(
    experiment: Experiment, *, emulate: bool = False, here: bool = False, series: str | None = None
) -> Backend:
    name = experiment.experiment
    url = registry.filestore_url(name, experiment.experiment_filestore)
    place = place_of(experiment)
    # Only Compute Engine can give the loop a machine of its own.
    here = here or not isinstance(place, ComputeEngine)
    host = os.uname().nodename if isinstance(place, SlurmCluster) else None  # one login node
    entry = registry.RunEntry(
        name=name, filestore=url, place=place, has_process_here=here, process_host=host
    )
    if emulate:
        from dispatcher.fleets.gce.emulation import EmulatedBackend

        return EmulatedBackend(backend_of(entry), series)
    return backend_of(entry)


def backend_of(entry: registry.RunEntry) -> Backend:
    match entry.place:
        case ThisMachine():
            from dispatcher.fleets.local.backend import LocalBackend

            return LocalBackend(entry)
        case ComputeEngine():
            from dispatcher.fleets.gce.backend import GceBackend

            return GceBackend(entry)
        case SshHosts():
            from dispatcher.fleets.ssh.backend import SshBackend

            return SshBackend(entry)
        case SlurmCluster():
            from dispatcher.fleets.slurm.backend import SlurmBackend

            return SlurmBackend(entry)


def backend_in(entry: registry.RunEntry) -> Backend:
    """As the stored experiment asks for it, even if that was then emulated."""
    with contextlib.suppress(DispatcherError):
        return backend_for(read_manifest(entry.open()).experiment)
    return backend_of(entry)
