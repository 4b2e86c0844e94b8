"""Cloud Scheduler. A job's name is `projects/P/locations/L/jobs/J`."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gcp import clients
from gcp.discovery import Json, every_item, send
from gcp.errors import CloudError, Kind
from gcp.retries import tolerating


def google_api_target(method: str, url: str, account: str, body: Json | None = None) -> Json:
    """An `httpTarget` that calls one of Google's own APIs as a service account."""
    target: Json = {
        "httpMethod": method,
        "uri": url,
        "oauthToken": {"serviceAccountEmail": account},
    }
    if body is not None:
        target["headers"] = {"Content-Type": "application/json"}
        target["body"] = base64.b64encode(json.dumps(body).encode()).decode()
    return target


def target_body(job: Json) -> Json:
    body: Json = json.loads(base64.b64decode(job["httpTarget"]["body"]))
    return body


def locations(project: str) -> list[str]:
    found = every_item(_locations().list, "locations", name=f"projects/{project}")
    return [location["locationId"] for location in found]


def nearest_location(project: str, region: str) -> str:
    """Not every region has Cloud Scheduler, but a job can act on any region."""
    continent = region.partition("-")[0]
    return min(
        locations(project), key=lambda name: (name != region, not name.startswith(continent), name)
    )


def put_job(job: Json) -> None:
    """Create the job, or give the existing one these settings."""
    with tolerating(Kind.EXISTS):
        send(_jobs().create(parent=job["name"].rpartition("/jobs/")[0], body=job))
        return
    fields = ",".join(key for key in job if key != "name")
    send(_jobs().patch(name=job["name"], updateMask=fields, body=job))


def delete_job(name: str) -> None:
    with tolerating(Kind.NOT_FOUND):
        send(_jobs().delete(name=name))


def list_jobs(project: str) -> list[Json]:
    """The jobs of every location."""
    jobs = _jobs()
    refusals: list[CloudError] = []

    def jobs_in(location: str) -> list[Json]:
        parent = f"projects/{project}/locations/{location}"
        try:
            return list(every_item(jobs.list, "jobs", parent=parent))
        except CloudError as error:
            if error.kind is not Kind.DENIED:
                raise
            refusals.append(error)
            return []

    everywhere = locations(project)
    with ThreadPoolExecutor(8) as pool:
        found = [job for some in pool.map(jobs_in, everywhere) for job in some]
    # Some regions are closed to most projects. Only a refusal from all is a missing permission.
    if refusals and len(refusals) == len(everywhere):
        raise refusals[0]
    return found


def _locations() -> Any:
    return clients.discovery_client("cloudscheduler", "v1", "projects.locations")


def _jobs() -> Any:
    return clients.discovery_client("cloudscheduler", "v1", "projects.locations.jobs")
