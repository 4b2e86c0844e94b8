"""What runs on the dispatcher's VM. Each of its boots starts here, and it deletes itself last."""

import contextlib
import os
import signal
import sys
import traceback
from datetime import datetime, timedelta

from dispatcher.config.secret_values import Secrets, masked
from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce.backend import GceBackend
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.preflight import NameTaken
from dispatcher.fleets.gce.remedies import explained
from dispatcher.run.end import describe_failure, record_failure
from dispatcher.run.notify import catch_up
from dispatcher.run.serving.serve import serve
from dispatcher.schedules.nights import at_new_commits, dated_copy
from dispatcher.schedules.store import ScheduleStore, copy_file, run_name
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest, create_manifest, find_manifest, read_manifest
from dispatcher.store.place import ComputeEngine
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import read_status
from gcp import metadata
from gcp.compute import Collection, Compute, Ref
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable, open_filestore

# Between the clocks of Cloud Scheduler and Compute Engine.
_CLOCK_SKEW = timedelta(seconds=2)


def serve_run(filestore_url: str) -> None:
    """If the filestore cannot be read, the VM stays: its console is all that can say why."""
    compute, vm = _settle_in()
    store = open_filestore(filestore_url)
    _serve(compute, vm, read_manifest(store), store)
    _depart(compute, vm)


def serve_schedule(schedule_url: str) -> None:
    compute, vm = _settle_in()
    try:
        if run := _claim_run(compute, vm, schedule := ScheduleStore(schedule_url)):
            _serve(compute, vm, *run, schedule.name)
    except FilestoreUnavailable:
        raise  # systemd starts us again
    except (DispatcherError, OSError) as error:
        # Nobody is watching, and while this VM exists no later cron time can run.
        print(error, file=sys.stderr)
    _depart(compute, vm)


def _settle_in() -> tuple[Compute, Ref]:
    # A reboot must tear nothing down, and as a container's first process we would ignore SIGTERM.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    with explained("ask this VM who it is"):
        vm = Ref(Collection.INSTANCES, metadata.instance_name(), metadata.instance_zone())
        return Compute(metadata.project_id()), vm


def _serve(
    compute: Compute, vm: Ref, manifest: Manifest, store: Filestore, schedule: str | None = None
) -> None:
    name = manifest.experiment.experiment
    backend = GceBackend(
        RunEntry(name=name, filestore=store.url, place=ComputeEngine(compute.project)), vm, schedule
    )
    if not _has_ended(manifest, store):
        try:
            serve(manifest, backend)
            return
        except Superseded:
            return
        except Exception as error:  # noqa: BLE001 (whatever it is, the user must hear of it)
            values: Secrets = {}
            with contextlib.suppress(DispatcherError):
                values = backend.secrets(manifest.experiment)
            print(masked(traceback.format_exc(), values), file=sys.stderr)
            if not _has_ended(manifest, store):
                reason = describe_failure(store, manifest, error, values)
                record_failure(store, manifest, reason, values)
            if isinstance(error, NameTaken):
                return
    if read_manifest(store).launch == manifest.launch:
        backend.remove()


def _has_ended(manifest: Manifest, store: Filestore) -> bool:
    status = read_status(store)
    return status is not None and status.launch == manifest.launch and status.has_ended


def _depart(compute: Compute, vm: Ref) -> None:
    with explained("delete this VM"):
        compute.delete(vm, wait=False)


def _claim_run(
    compute: Compute, vm: Ref, schedule: ScheduleStore
) -> tuple[Manifest, Filestore] | None:
    """The run that this VM was created for; None if that cron time is taken or too long past."""
    settings = schedule.settings()
    with explained("read this VM's record"):
        record = compute.get(vm)
        if record is None:
            return None
        created_at = datetime.fromisoformat(record["creationTimestamp"])
        cron_time = settings.timetable.time_for(created_at + _CLOCK_SKEW)
        if cron_time is None or not schedule.claim(cron_time, record["id"]):
            return None
        name, store = run_name(schedule.name, cron_time), schedule.run(cron_time)
        # From here on, stopping the run by its name deletes this VM too.
        labels = record.get("labels", {}) | Owner(name).labels
        compute.set_labels(vm, labels, record["labelFingerprint"])
    launch = f"vm-{record['id']}"
    if find_manifest(store) is None:
        template = schedule.template(settings.template)
        manifest = dated_copy(read_manifest(template), schedule.name, name, launch)
        begun = Summary(name=name, started_at=settings.timetable.due_at(cron_time).timestamp())
        schedule.series.claim(begun)
        if manifest.experiment.repository:
            entry = RunEntry(name=name, filestore=store.url, place=ComputeEngine(compute.project))
            backend = GceBackend(entry, vm, schedule.name)
            if (resolved := _at_new_commits(manifest, backend, schedule.series, begun)) is None:
                return None
            manifest = resolved
        if manifest.inputs is not None:
            copy_file(manifest.inputs, template, store)
        create_manifest(store, manifest)
    manifest = read_manifest(store)
    return (manifest, store) if manifest.launch == launch else None


def _at_new_commits(
    manifest: Manifest, backend: GceBackend, series: Series, begun: Summary
) -> Manifest | None:
    """None if no revision has moved. If git fails, the run has ended before it exists."""
    store = backend.entry.open()
    values: Secrets = {}
    try:
        values = backend.secrets(manifest.experiment)
        if manifest.experiment.secrets and not values:
            raise DispatcherError(
                "the schedule's secrets are gone, as after `schedule remove`\n"
                "  -> if it is still wanted, add it again"
            )
        for warning in catch_up(series, manifest.experiment, values):
            _tell(warning)
        return at_new_commits(manifest, series, begun, {**os.environ, **values}, _tell)
    except FilestoreUnavailable:
        raise
    except Exception as error:  # noqa: BLE001 (whatever it is, the user must hear of it)
        record_failure(store, manifest, describe_failure(store, manifest, error, values), values)
        return manifest


def _tell(text: str) -> None:
    print(text, file=sys.stderr)
