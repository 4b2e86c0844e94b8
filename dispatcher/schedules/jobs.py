"""Adds and removes schedules: Cloud Scheduler jobs that create a dispatcher's VM.

The VM's name is fixed, so Google refuses a second while the first exists. That is the lock which
keeps runs from overlapping.
"""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from dispatcher.config import Cells, LoadedExperiment
from dispatcher.config.findings import Refused
from dispatcher.config.names import experiment_name
from dispatcher.config.repository import AXIS, WORKING_TREE
from dispatcher.config.secret_values import from_shell
from dispatcher.errors import ConfigError, DispatcherError, Problem
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce import user_secrets
from dispatcher.fleets.gce.accounts import accounts_of
from dispatcher.fleets.gce.checks.readiness import check_ready
from dispatcher.fleets.gce.cleanup.inventory import JOB, find
from dispatcher.fleets.gce.machines.blueprint import Blueprint
from dispatcher.fleets.gce.machines.images import (
    OS_FAMILY,
    OS_PROJECT,
    dispatcher_image,
    with_digest,
    worker_image,
    worker_images,
)
from dispatcher.fleets.gce.machines.offers import checked_offers
from dispatcher.fleets.gce.ownership import Owner, mark_for, read_mark
from dispatcher.fleets.gce.preflight import NameTaken, project_of
from dispatcher.fleets.gce.remedies import explained
from dispatcher.planning.pools import region_of
from dispatcher.schedules.cron_times import Timetable, is_ambiguous
from dispatcher.schedules.nights import check_repository
from dispatcher.schedules.store import ScheduleSettings, ScheduleStore, run_name
from dispatcher.store.manifest import FORMAT, Manifest, read_manifest
from dispatcher.store.prepare import prepare
from gcp import clients, scheduler
from gcp.compute import API_URL, Compute
from gcp.discovery import Json

_COMMAND = "host-schedule"
_OF_A_VM = ("https://", "http://", "git://")  # it has no key for ssh


@dataclass(frozen=True)
class Schedule:
    name: str
    project: str
    store_url: str
    jobs: tuple[Json, ...]


def add_schedule(loaded: LoadedExperiment, tell: Callable[[str], None]) -> datetime:
    """Create the schedule, or update the one of this name. Return when it runs next."""
    timetable, values = _checked_timetable(loaded), from_shell(loaded.experiment)
    experiment, now = loaded.experiment, datetime.now(UTC)
    compute, owner = Compute(project_of(experiment)), Owner(experiment.experiment, is_schedule=True)
    store = ScheduleStore.beside(experiment)
    earlier = find_schedules(compute.project, owner.name)
    if earlier and earlier[0].store_url != store.url:
        raise NameTaken(
            f"{compute.project} already has a schedule named {owner.name}, kept in "
            f"{earlier[0].store_url}\n  -> choose another --name, or remove that one first"
        )
    for warning in check_ready(loaded):
        tell(f"warning: {warning}")
    had_secrets = any(map(_names_secrets, earlier))
    if any(file and file.format < FORMAT for file in map(_stored_file, earlier)):
        tell(
            "warning: an earlier release added this schedule, and its images cannot run the file "
            "as it is stored now\n  -> build them with `dispatcher image FILE`, "
            "if you have not done so since the upgrade"
        )
    with explained(f"add the schedule {owner.name}"):
        checked_offers(compute, experiment)
        if experiment.repository:
            check_repository(experiment)
        for image in (*worker_images(experiment).values(), dispatcher_image(experiment)):
            with_digest(image)
        jobs = _jobs(compute, loaded, store, [timetable.cron, timetable.gap_cron(now)])
        folder = f"file-{secrets.token_hex(4)}"
        prepare(loaded, store.template(folder), emulated=clients.endpoint() is not None)
        if values:
            user_secrets.keep(experiment, mark_for(owner, store.url), values)
        settings = ScheduleSettings(
            cron=timetable.cron, timezone=experiment.timezone, template=folder
        )
        is_new = store.write_settings(settings, now=now, is_update=bool(earlier))
        for job in jobs:
            scheduler.put_job(job)
        # All this takes seconds, and a time that passed before its job existed was never due.
        began, now = now, datetime.now(UTC)
        if is_new and timetable.next_due_at(began) <= now:
            store.write_settings(settings, now=now, is_update=False)
        stale = {job["name"] for schedule in earlier for job in schedule.jobs}
        for name in stale - {job["name"] for job in jobs}:
            scheduler.delete_job(name)
        if earlier and not values:
            user_secrets.discard(compute.project, owner, is_expected=had_secrets)
    return timetable.next_due_at(now)


def remove_schedule(project: str, name: str) -> Schedule | None:
    """Results stay, and a run under way goes on. None if there was no such schedule."""
    found = find_schedules(project, name)
    with explained(f"remove the schedule {name}"):
        for job in (job for schedule in found for job in schedule.jobs):
            scheduler.delete_job(job["name"])
        had_secrets = any(map(_names_secrets, found))
        user_secrets.discard(project, Owner(name, is_schedule=True), is_expected=had_secrets)
    return found[0] if found else None


def _names_secrets(schedule: Schedule) -> bool:
    file = _stored_file(schedule)
    return bool(file and file.experiment.secrets)


def _stored_file(schedule: Schedule) -> Manifest | None:
    if schedule.store_url:
        with contextlib.suppress(OSError, DispatcherError):
            store = ScheduleStore(schedule.store_url)
            return read_manifest(store.template(store.settings().template))
    return None


def find_schedules(project: str, name: str | None = None) -> list[Schedule]:
    owner = None if name is None else Owner(name, is_schedule=True)
    with explained(f"list the schedules of {project}"):
        items = find(Compute(project), owner, JOB).items
    jobs: dict[tuple[str, str], list[Json]] = {}
    for item in items:
        if item.mark and item.mark.is_schedule:
            # The job's own description is too short to hold the URL, but that of its VM is not.
            mark = read_mark(scheduler.target_body(item.resource).get("description"))
            url = mark.filestore if mark else None
            jobs.setdefault((item.mark.name, url or ""), []).append(item.resource)
    return [Schedule(name, project, url, tuple(jobs[name, url])) for name, url in sorted(jobs)]


def _checked_timetable(loaded: LoadedExperiment) -> Timetable:
    experiment, problems = loaded.experiment, []

    def refuse(key: str, problem: str, remedy: str) -> None:
        problems.append(Problem(f"{loaded.path}: {key}", problem, remedy))

    if experiment.schedule is None:
        refuse("schedule", "is missing", 'add a cron line, such as `schedule: "30 2 * * *"`')
    elif is_ambiguous(experiment.schedule):
        remedy = "write the step as a range, such as 1-31/2, to run when either field matches"
        refuse("schedule", "sets both day fields, one of them with a step from *", remedy)
    if backend_for(experiment).remote is None:
        remedy = "add the cloud keys; on one machine, let cron call `dispatcher run --dated`"
        refuse("cloud_project", "a schedule runs on Compute Engine, and this file is local", remedy)
    # An emulated VM has this machine's disk.
    is_emulated = clients.endpoint() is not None
    if experiment.repository and not (is_emulated or experiment.repository.startswith(_OF_A_VM)):
        remedy = "give an https URL, with a token from `secrets` if it is private"
        refuse("repository", "is out of reach of a schedule's VM", remedy)
    if experiment.tags:
        remedy = "list the tags by name, or let cron call `dispatcher run --dated`"
        refuse("matrix", "a schedule's values are fixed, so `tags` would miss new tags", remedy)
    if experiment.repository and WORKING_TREE in Cells(experiment).values(AXIS):
        refuse("matrix", f"a schedule's VM has no `{WORKING_TREE}`", "name a branch, and push it")
    if loaded.redis_password is not None:
        remedy = "remove the key: each run then starts a private server"
        refuse("redis_host", "has a password, which a schedule has nowhere to keep", remedy)
    try:
        experiment_name(run_name(experiment.experiment, datetime.now(UTC)))
    except Refused:
        refuse("experiment", "is too long to have a date added", "choose a shorter name")
    if problems:
        raise ConfigError(problems)
    return Timetable(str(experiment.schedule), ZoneInfo(experiment.timezone))


def _jobs(
    compute: Compute, loaded: LoadedExperiment, store: ScheduleStore, lines: list[str | None]
) -> list[Json]:
    experiment = loaded.experiment
    owner, zone = Owner(experiment.experiment, is_schedule=True), experiment.cloud_compute_zone[0]
    workers, dispatcher = accounts_of(compute, experiment)
    # Neither image is fixed: a schedule outlives both. Each run fixes those of its workers.
    blueprint = Blueprint(
        experiment=experiment,
        mark=mark_for(owner, store.url),
        os_image=f"projects/{OS_PROJECT}/global/images/family/{OS_FAMILY}",
        worker_image=worker_image(experiment),
        worker_account=workers,
        dispatcher_account=dispatcher,
    )
    assert experiment.deadline is not None
    vm = blueprint.dispatcher_vm(
        zone,
        dispatcher_image(experiment),
        [_COMMAND, store.url],
        lifetime_s=experiment.deadline,
    )
    url = f"{API_URL}/projects/{compute.project}/zones/{zone}/instances"
    location = scheduler.nearest_location(compute.project, region_of(zone))
    return [
        {
            "name": f"projects/{compute.project}/locations/{location}/jobs/{owner.stem}-{purpose}",
            "description": blueprint.mark.short_text(),
            "schedule": line,
            "timeZone": "Etc/UTC" if experiment.timezone == "UTC" else experiment.timezone,
            "httpTarget": scheduler.google_api_target("POST", url, dispatcher, vm),
            "retryConfig": {"retryCount": 3, "minBackoffDuration": "5s"},
        }
        for purpose, line in zip(("schedule", "clock-change"), lines, strict=True)
        if line is not None
    ]
