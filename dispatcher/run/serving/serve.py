"""Gives the loop its real surroundings: Redis, a fleet and the clock."""

import contextlib
import functools
import secrets
import threading
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from dispatcher.config.secret_values import Secrets
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.fleets.site import Site
from dispatcher.loop.loop import Ending, Loop
from dispatcher.loop.ports import BusUnreachable, SystemClock
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.loop.tasks.work import Work
from dispatcher.run.end import (
    INTERRUPTED,
    announced,
    describe_failure,
    record_end,
    record_failure,
    summarised,
)
from dispatcher.run.serving.deleted_store import StoreDeleted, check_not_deleted, clear_late_writes
from dispatcher.run.serving.redis_server import RedisServer
from dispatcher.run.shared_places import working_files
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest
from dispatcher.store.pruning import prune
from dispatcher.store.recipe import recipe_of
from dispatcher.store.status import Status
from measurer.shared.recipe import WORKER_SETUP_PATH, RedisAddress, WorkerSetup
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

_RESTORE_SETUP_S = 10.0
_FOLDER_REMOVED = (
    "something deleted the run's files in {}\n"
    "  -> exclude that folder from whatever cleans /tmp, and run again to continue"
)


def serve(
    manifest: Manifest,
    backend: Backend,
    redis_password: str | None = None,
    stop: threading.Event | None = None,
    on_status: Callable[[Status], None] | None = None,
    profile: str | None = None,
) -> Status:
    """Run the loop to its end. Unless it raises `Superseded`, the fleet is gone afterwards."""
    store, stop = backend.entry.open(), stop or threading.Event()
    values: Secrets = {}
    try:
        values = backend.secrets(manifest.experiment)
        with contextlib.ExitStack() as profiling:
            if profile:
                import cProfile

                profiling.callback(profiling.enter_context(cProfile.Profile()).dump_stats, profile)
            work = Work(manifest, store, secrets.token_hex(8), time.time())
            work.ledger.commit()
            most = backend.capacity(manifest.experiment).max_instances
            limited = replace(manifest, experiment=replace(manifest.experiment, max_instances=most))
            site = backend.open(manifest, store, redis_password)
            status = _run(limited, store, work, site, backend, stop, on_status)
    except Superseded:
        raise
    except StoreDeleted:
        clear_late_writes(store)
        raise
    except Exception as error:
        with contextlib.suppress(OSError):
            reason = describe_failure(store, manifest, error, values)
            record_failure(store, manifest, reason, values, aloud=True)
        raise
    if work.ledger.is_committed:
        with contextlib.suppress(OSError):  # the next launch tries again
            prune(store, manifest.experiment, work.ledger.state.has_ended)
    problem = manifest.experiment.report_filestore and _publish_report(manifest, store, status)
    if problem:
        status = replace(status, notes=(*status.notes, problem))
    # A series moves on only once its message cannot be lost.
    move_on = functools.partial(summarised, store, manifest, status)
    status = announced(store, manifest, status, values, has_page=not problem, once_owed=move_on)
    with contextlib.suppress(OSError):  # on a full disk, the caller still hears how it ended
        record_end(store, status)
    return status


def _publish_report(manifest: Manifest, store: Filestore, status: Status) -> str | None:
    """Return a note if it could not be written."""
    from dispatcher.reporting.stored.loading import publish_report

    try:
        publish_report(manifest, store, status.state)
    except OSError as error:
        return f"the report could not be written to report_filestore: {error}"
    return None


def _run(
    manifest: Manifest,
    store: Filestore,
    work: Work,
    site: Site,
    backend: Backend,
    stop: threading.Event,
    on_status: Callable[[Status], None] | None,
) -> Status:
    pace = backend.pace
    try:
        with _redis(manifest, site) as (url, bus):
            worker_setup = WorkerSetup(
                uid=manifest.uid,
                recipe=msgspec.structs.replace(
                    recipe_of(manifest), working_files=working_files(manifest.experiment)
                ),
                redis=RedisAddress(
                    url=url, password_file=site.password_file, password_secret=site.password_secret
                ),
                heartbeat_s=pace.heartbeat_s,
                orphan_s=pace.orphan_s,
                salt=manifest.salt,
                secrets_version=site.secrets_version,
                publishes_secrets=bool(site.published_secrets),
                image_digest=site.image_digest,
                arm_image_digests=site.arm_image_digests,
            )
            store.write(WORKER_SETUP_PATH, msgspec.json.encode(worker_setup))
            loop = Loop(manifest, store, work, site, bus, SystemClock(), pace, on_status=on_status)
            publish = functools.partial(bus.publish_secrets, site.published_secrets)
            ending = _tick_until_ending(loop, backend, stop, store, worker_setup, publish)
            check_not_deleted(store)
            return loop.close(ending)
    except Superseded:
        site.fleet.close()
        raise
    except BaseException:
        site.fleet.teardown()
        raise


def _tick_until_ending(
    loop: Loop,
    backend: Backend,
    stop: threading.Event,
    store: Filestore,
    worker_setup: WorkerSetup,
    publish_secrets: Callable[[], None],
) -> Ending:
    pace, folder = backend.pace, backend.folder
    restored_at = checked_at = time.monotonic()
    wait_s = 0.0
    while not stop.is_set():
        began = time.monotonic()
        if began - checked_at > 2 * pace.control_s:
            check_not_deleted(store)
            if folder.was_removed():
                return Ending("stopped", _FOLDER_REMOVED.format(folder.path))
            if worker_setup.publishes_secrets:
                with contextlib.suppress(BusUnreachable):
                    publish_secrets()
            checked_at = began
        if ending := loop.tick(wait_s):
            return ending
        if began - restored_at > _RESTORE_SETUP_S:
            _restore(worker_setup, store)
            restored_at = began
        gap_s, wait_s = loop.next_tick()
        time.sleep(max(0.0, began + gap_s - time.monotonic()))
    return Ending("interrupted", INTERRUPTED)


def _restore(worker_setup: WorkerSetup, store: Filestore) -> None:
    """A dispatcher that started at the same moment, and lost, may have written its own."""
    wanted = msgspec.json.encode(worker_setup)
    with contextlib.suppress(FilestoreUnavailable):
        if not store.exists(WORKER_SETUP_PATH) or store.read(WORKER_SETUP_PATH) != wanted:
            store.write(WORKER_SETUP_PATH, wanted)


@contextlib.contextmanager
def _redis(manifest: Manifest, site: Site) -> Iterator[tuple[str, RedisBus]]:
    """Give the URL of the run's Redis, and a bus to it."""
    if url := manifest.experiment.redis_host:
        with contextlib.closing(RedisBus(url, site.redis_password, manifest.uid)) as bus:
            try:
                bus.ping()
            except BusUnreachable as error:
                raise DispatcherError(
                    f"redis_host: cannot use {url}: {error}\n"
                    "  -> check the address and password, or drop the key for a private server"
                ) from error
            yield url, bus
            with contextlib.suppress(BusUnreachable):
                bus.erase()
        return
    assert site.redis_bind is not None
    with (
        RedisServer(site.redis_bind, site.redis_password) as server,
        contextlib.closing(RedisBus(server.url, site.redis_password, manifest.uid)) as bus,
    ):
        server.wait_until_listening()
        yield server.url, bus
