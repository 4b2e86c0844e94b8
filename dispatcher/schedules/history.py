"""What became of a schedule's latest cron times."""

import itertools
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from dispatcher.schedules.jobs import Schedule
from dispatcher.schedules.store import ScheduleStore, run_name
from dispatcher.series import wording
from dispatcher.series.summary import Summary
from dispatcher.statistics.sequential.decisions import Gate
from dispatcher.store.status import Status, read_status

# How long a VM may take from its cron time to the first status of its run.
_START_UP = timedelta(minutes=15)
_ALREADY_EXISTS = 6  # in google.rpc.Code
_GOOD = (None, "pass")

RunState = Literal["starting", "running", "finished", "failed", "skipped", "missed"]


@dataclass(frozen=True)
class ScheduledRun:
    due_at: datetime
    result: RunState
    detail: str = ""
    run: str | None = None
    filestore: str | None = None
    gate: Gate | None = None
    verdict: str = ""  # the gate, and the worst comparison


@dataclass(frozen=True)
class ScheduleHistory:
    name: str
    project: str
    cron: str
    timezone: str
    next_at: datetime | None  # None while its job is paused
    outcomes: tuple[ScheduledRun, ...]  # newest first


def history_of(schedule: Schedule, now: datetime, count: int = 10) -> ScheduleHistory:
    store = ScheduleStore(schedule.store_url)
    settings = store.settings()
    timetable = settings.timetable
    deliveries = [
        (datetime.fromisoformat(job["lastAttemptTime"]), job.get("status", {}))
        for job in schedule.jobs
        if "lastAttemptTime" in job
    ]
    # Google's clock decides when cron times fire, and ours may be behind it.
    present = max([now, *(delivered_at for delivered_at, _ in deliveries)])
    expected = itertools.takewhile(
        lambda cron_time: timetable.due_at(cron_time).timestamp() >= settings.since,
        timetable.times_back_from(present),
    )
    claimed = store.claimed()
    cron_times = sorted({*itertools.islice(expected, count), *claimed[-count:]})[-count:]
    statuses = {cron_time: read_status(store.run(cron_time)) for cron_time in claimed[-count - 1 :]}

    def scheduled_run(cron_time: datetime) -> ScheduledRun:
        due_at = timetable.due_at(cron_time).astimezone(timetable.zone)
        recent = present - due_at < _START_UP
        if cron_time in statuses:
            name, status = run_name(store.name, cron_time), statuses[cron_time]
            summary = store.series.stored(name)
            if summary and summary.state == "skipped":
                return ScheduledRun(due_at, "skipped", summary.reason)
            result, detail = _of_run(status, now, recent=recent)
            run = ScheduledRun(due_at, result, detail, name, store.run(cron_time).url)
            if status and status.state == "finished":
                return _with_verdict(run, store.series.current(name))
            if status is None and summary and summary.state == "finished":
                result = "failed" if summary.failed or summary.gate not in _GOOD else "finished"
                return _with_verdict(ScheduledRun(due_at, result, "removed", name), summary)
            return run
        codes = [
            max(0, status.get("code", 0))
            for at, status in deliveries
            if timetable.time_for(at) == cron_time
        ]
        before = next((statuses[run] for run in reversed(statuses) if run < cron_time), None)
        overlapped = before and (
            before.is_live(now.timestamp()) or before.updated_at > due_at.timestamp()
        )
        if overlapped:
            return ScheduledRun(due_at, "skipped", "the run before was still going")
        if _ALREADY_EXISTS in codes:
            detail = "the schedule's VM already existed; if it is stuck, `dispatcher gc` removes it"
            return ScheduledRun(due_at, "skipped", detail)
        if any(codes):
            detail = f"Cloud Scheduler could not create the VM (error code {max(codes)})"
            return ScheduledRun(due_at, "failed", f"{detail}; try `dispatcher doctor FILE`")
        if recent and cron_time == cron_times[-1]:
            return ScheduledRun(due_at, "starting")
        if codes:
            return ScheduledRun(
                due_at, "failed", "a VM was ordered, but no dispatcher came up on it"
            )
        return ScheduledRun(due_at, "missed", "no run started")

    enabled = any(job.get("state") == "ENABLED" for job in schedule.jobs)
    next_at = timetable.next_due_at(present).astimezone(timetable.zone) if enabled else None
    runs = tuple(map(scheduled_run, reversed(cron_times)))
    return ScheduleHistory(
        store.name, schedule.project, settings.cron, settings.timezone, next_at, runs
    )


def _with_verdict(run: ScheduledRun, summary: Summary) -> ScheduledRun:
    return replace(run, gate=summary.gate, verdict=wording.headline(summary))


def _of_run(status: Status | None, now: datetime, *, recent: bool) -> tuple[RunState, str]:
    if status is None:
        return ("starting", "") if recent else ("failed", "its dispatcher never reported")
    counts = status.trials
    progress = f"{counts.done} of {counts.total} trials done, {counts.failed} failed"
    if status.is_live(now.timestamp()):
        return "running", progress
    if status.state == "finished":
        return "failed" if status.exit_status else "finished", progress
    return "failed", status.reason if status.has_ended else f"its dispatcher died with {progress}"
