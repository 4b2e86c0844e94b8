"""Chooses a run's backend. Each is imported when chosen, to keep start-up short."""

import contextlib

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest


def backend_for(
    experiment: Experiment, *, emulate: bool = False, here: bool = False, series: str | None = None
) -> Backend:
    name = experiment.experiment
    url = registry.filestore_url(name, experiment.experiment_filestore)
    entry = registry.Entry(name=name, filestore=url, has_process_here=True)
    if not experiment.local_experiment:
        entry = replace(entry, project=experiment.cloud_project, has_process_here=here)
    if emulate:
        from dispatcher.fleets.gce.emulation import EmulatedBackend

        return EmulatedBackend(backend_of(entry), series)
    return backend_of(entry)


def backend_of(entry: registry.Entry) -> Backend:
    if entry.project is not None:
        from dispatcher.fleets.gce.backend import GceBackend

        return GceBackend(entry)
    from dispatcher.fleets.local.backend import LocalBackend

    return LocalBackend(entry)


def backend_in(entry: registry.Entry) -> Backend:
    """As the stored experiment asks for it, even if that was then emulated."""
    with contextlib.suppress(DispatcherError):
        return backend_for(read_manifest(entry.open()).experiment)
    return backend_of(entry)
