"""The guard that needs none of our processes: Cloud Scheduler deletes a group at the deadline."""

import math
from datetime import UTC, datetime

from dispatcher.fleets.gce.ownership import Mark
from dispatcher.planning.pools import region_of
from gcp import scheduler
from gcp.compute import API_URL, Collection, Ref
from gcp.discovery import Json

# A live dispatcher gets a head start, so that it is the one to end the run.
_HEAD_START_S = 15


def reaper_cron(deadline_at: float) -> str:
    """A line that first fires within 75 s after the deadline, and then again and again.

    Each field runs from the deadline's value to its end, so no earlier time of that year matches.
    One failed delivery thus costs a minute, where a single date would cost a year.
    """
    first = datetime.fromtimestamp(math.ceil((deadline_at + _HEAD_START_S) / 60) * 60, UTC)
    spans = ((first.minute, 59), (first.hour, 23), (first.day, 31))
    fields = (f"{start}-{end}" if start < end else str(end) for start, end in spans)
    return f"{' '.join(fields)} {first.month} *"


def arm_reaper(project: str, group: Ref, mark: Mark, account: str) -> None:
    """Create the group's job, or move it to this mark's deadline."""
    assert group.zone is not None and mark.deadline_at is not None
    location = scheduler.nearest_location(project, region_of(group.zone))
    target = scheduler.google_api_target("DELETE", f"{API_URL}/{group.path(project)}", account)
    scheduler.put_job(
        {
            "name": f"projects/{project}/locations/{location}/jobs/{group.name}-{group.zone}",
            "description": mark.short_text(),
            "schedule": reaper_cron(mark.deadline_at),
            "timeZone": "Etc/UTC",
            "httpTarget": target,
            # These matter when the first time is the last minute of an hour.
            "retryConfig": {
                "retryCount": 5,
                "minBackoffDuration": "5s",
                "maxBackoffDuration": "30s",
            },
        }
    )


def reaped_group(job: Json) -> Ref:
    *_, zone, _, name = job["httpTarget"]["uri"].split("/")
    return Ref(Collection.GROUPS, name, zone)
