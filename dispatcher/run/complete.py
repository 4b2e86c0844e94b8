"""Takes a launch to its end: serves its loop in this process, or follows it elsewhere."""

import contextlib
import threading
from collections.abc import Callable

from dispatcher.errors import DispatcherError, Stopped
from dispatcher.fleets.backend import Backend
from dispatcher.run.end import record_failure, record_stop
from dispatcher.run.follow import follow
from dispatcher.run.start import Launch
from dispatcher.store import registry
from dispatcher.store.status import Status


def complete(
    launch: Launch, stop: threading.Event, on_status: Callable[[Status], None] | None = None
) -> Status:
    """Setting `stop` tears the run down."""
    manifest, entry, folder = launch.manifest, launch.backend.entry, launch.backend.folder
    try:
        with launch.backend.connected() as backend:
            if backend.remote is None:
                from dispatcher.run.serving.serve import serve

                password, profile = launch.redis_password, launch.options.profile
                status = serve(manifest, backend, password, stop, on_status, profile)
            else:
                start_remote(launch, backend)
                if not launch.backend.needs_this_machine:
                    folder.unlock()  # any number of commands may follow one loop
                status = follow(manifest, backend, stop, on_status)
    finally:
        folder.unlock()
    if status.state != "stopped" and status.exit_status != DispatcherError.exit_status:
        registry.note_cleared(entry)
    return status


def start_remote(launch: Launch, backend: Backend) -> None:
    assert backend.remote is not None
    store = backend.entry.open()
    try:
        if not launch.is_running:
            backend.remote.start(launch.manifest, store, redis_password=launch.redis_password)
    except Stopped:
        with contextlib.suppress(OSError):
            record_stop(store)
        raise
    except DispatcherError as error:
        with contextlib.suppress(OSError):
            record_failure(store, launch.manifest, str(error), aloud=True)
        raise
