"""Watching a run whose loop is on another machine."""

import contextlib
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from dispatcher.fleets.backend import Backend
from dispatcher.run.end import record_failure, record_interruption
from dispatcher.run.stop import tear_down
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.status import Status, read_status
from measurer.shared.stored.filestore import FilestoreUnavailable

_POLL_S = 0.5
_CHECK_S = 4.0


def follow(
    manifest: Manifest,
    backend: Backend,
    stop: threading.Event,
    on_status: Callable[[Status], None] | None,
) -> Status:
    """Returns once nothing of the run is left, or with a status that names what is."""
    remote, store, checked_at = backend.remote, backend.entry.open(), time.monotonic()
    assert remote is not None
    began, has_started = checked_at, False
    while not stop.wait(_POLL_S):
        # A laptop may lose its network for any length of time; the run does not depend on it.
        with contextlib.suppress(FilestoreUnavailable):
            trouble = None
            if time.monotonic() - checked_at > _CHECK_S:
                trouble, checked_at = remote.trouble(manifest), time.monotonic()
                if read_manifest(store).launch != manifest.launch:
                    raise Superseded(store)
            status = read_status(store)
            if status and status.launch == manifest.launch and status.has_ended:
                return _naming(remote.await_departure(manifest), status)
            has_started |= status is not None and status.stage != "starting"
            if not (has_started or trouble):
                trouble = remote.overdue(manifest, time.monotonic() - began)
            if trouble:
                left = tear_down(backend).left
                return _naming(left, record_failure(store, manifest, trouble))
            if status and on_status:
                on_status(status)
    return _naming(tear_down(backend).left, record_interruption(store, manifest))


def _naming(left: tuple[str, ...], status: Status) -> Status:
    if not left:
        return status
    warning = f"could not remove: {', '.join(left)}\n  -> run `dispatcher stop` again"
    return replace(status, reason=f"{status.reason}\n{warning}".strip(), exit_status=3)
