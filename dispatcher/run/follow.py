"""Watching a run whose loop is on a dispatcher VM."""

import contextlib
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from dispatcher.fleets.gce.dispatcher_vm import await_departure, dispatcher_vm_trouble
from dispatcher.run.stop import stop_in_cloud
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.status import Status, ended, read_status, write_failure, write_status
from measurer.shared.filestore import Filestore, FilestoreUnavailable

_POLL_S = 0.5
_VM_CHECK_S = 4.0


def follow(
    manifest: Manifest,
    store: Filestore,
    stop: threading.Event,
    on_status: Callable[[Status], None] | None,
) -> Status:
    """Returns once nothing of the run is left, or with a status that names what is."""
    checked_at = time.monotonic()
    while not stop.wait(_POLL_S):
        # A laptop may lose its network for any length of time; the run does not depend on it.
        with contextlib.suppress(FilestoreUnavailable):
            trouble = None
            if time.monotonic() - checked_at > _VM_CHECK_S:
                trouble, checked_at = dispatcher_vm_trouble(manifest), time.monotonic()
                if read_manifest(store).launch != manifest.launch:
                    raise Superseded(store)
            status = read_status(store)
            if status and status.launch == manifest.launch and status.has_ended:
                return _naming(await_departure(manifest), status)
            if trouble:
                left = _tear_down(manifest, store)
                return _naming(left, write_failure(store, manifest, trouble))
            if status and on_status:
                on_status(status)
    left = _tear_down(manifest, store)
    status = read_status(store) or write_failure(store, manifest, "")
    if status.state != "finished":
        status = ended(status, "interrupted", "interrupted; run again to continue")
        write_status(store, status)
    return _naming(left, status)


def _tear_down(manifest: Manifest, store: Filestore) -> tuple[str, ...]:
    experiment = manifest.experiment
    assert experiment.cloud_project is not None
    return stop_in_cloud(experiment.experiment, experiment.cloud_project, store.url).left


def _naming(left: tuple[str, ...], status: Status) -> Status:
    if not left:
        return status
    warning = f"could not remove: {', '.join(left)}\n  -> run `dispatcher stop` again"
    return replace(status, reason=f"{status.reason}\n{warning}".strip(), exit_status=3)
