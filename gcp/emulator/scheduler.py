"""Cloud Scheduler. A job aimed at Google is delivered to the emulator; no other is ever sent."""

import re
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from gcp.emulator.access import ACT_AS, default_service_account
from gcp.emulator.cron import next_due
from gcp.emulator.errors import ApiError, Json, invalid, not_emulated, required, rpc_code
from gcp.emulator.rest.discovery import find_method
from gcp.emulator.rest.listener import HttpRequest, Responder
from gcp.emulator.rest.paging import take_page
from gcp.emulator.rest.request import Handlers, Request, without_empty
from gcp.emulator.rest.validation import decode_base64, parse_duration
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.timeline import Timeline, rfc3339

_WRITABLE = ("description", "schedule", "timeZone", "httpTarget", "retryConfig", "attemptDeadline")
_NEVER_ATTEMPTED = -1
# Fewer than at Google, where some regions of Compute Engine have no Cloud Scheduler either.
_LOCATIONS = ("asia-east1", "europe-west1", "us-central1", "us-east1")


@dataclass(eq=False)
class _Job:
    name: str
    body: Json
    due: float
    updated: float
    delivering: bool = False
    attempted: float | None = None
    code: int = _NEVER_ATTEMPTED
    failures: int = 0
    first_attempted: float = 0.0

    def render(self) -> Json:
        times = {
            "userUpdateTime": rfc3339(self.updated),
            "scheduleTime": rfc3339(self.due),
            "lastAttemptTime": self.attempted and rfc3339(self.attempted),
        }
        return {
            "name": self.name,
            **self.body,
            **without_empty(times),
            "state": "ENABLED",
            "status": {"code": self.code} if self.code else {},
        }

    def retry_delay_s(self, now: float) -> float | None:
        config = self.body.get("retryConfig", {})
        patience_s = parse_duration(config.get("maxRetryDuration", "0s"))
        if self.failures > config.get("retryCount", 0) and now >= self.first_attempted + patience_s:
            return None
        doublings = min(self.failures - 1, config.get("maxDoublings", 5))
        factor = (1 << doublings) * (self.failures - doublings)
        shortest_s = parse_duration(config.get("minBackoffDuration", "5s"))
        return min(shortest_s * factor, parse_duration(config.get("maxBackoffDuration", "3600s")))


class Scheduler:
    def __init__(self, timeline: Timeline, settings: EmulatorSettings, respond: Responder) -> None:
        self._timeline = timeline
        self._settings = settings
        self._respond = respond
        self._jobs: dict[str, _Job] = {}
        timeline.each_tick(self.fire_due_jobs)

    def handlers(self) -> Handlers:
        methods = {
            "create": self._create,
            "get": lambda request: self._find(request).render(),
            "list": self._list,
            "patch": self._patch,
            "delete": self._delete,
        }
        return {
            "cloudscheduler.projects.locations.list": self._list_locations,
            **{
                f"cloudscheduler.projects.locations.jobs.{name}": it for name, it in methods.items()
            },
        }

    def inventory(self) -> list[str]:
        return [name.split("/", 4)[4] for name in self._jobs]

    def fire_due_jobs(self) -> None:
        for job in self._jobs.values():
            if job.due <= self._timeline.now() and not job.delivering:
                job.due = self._next_due(job.body)
                self._fire(job)

    def skip_due_jobs(self) -> None:
        for job in self._jobs.values():
            job.due = self._next_due(job.body)

    def _next_due(self, body: Json) -> float:
        return next_due(
            body["schedule"],
            body["timeZone"],
            self._timeline.now(),
            literal_wall_clock=self._settings.literal_wall_clock,
        )

    def _fire(self, job: _Job) -> None:
        target, started = job.body["httpTarget"], self._timeline.now()

        def deliver() -> None:
            status = self._deliver(target)
            if self._settings.double_delivery:
                status = self._deliver(target)
            with self._timeline.lock:
                self._note_outcome(job, started, status)

        job.delivering = True
        threading.Thread(target=deliver, daemon=True).start()

    def _deliver(self, target: Json) -> int:
        url, verb = urlsplit(target["uri"]), target["httpMethod"]
        if not _is_google(target["uri"]):
            return 503
        method = find_method(verb, url.path, ())
        if method is None or url.hostname not in (
            "www.googleapis.com",
            f"{method.service}.googleapis.com",
        ):
            return 404
        if "oauthToken" not in target:
            return 401
        headers = {name.lower(): value for name, value in target["headers"].items()}
        payload = decode_base64(target.get("body", ""))
        response = self._respond(HttpRequest(verb, f"{url.path}?{url.query}", headers, payload))
        return response.status if response else 503

    def _note_outcome(self, job: _Job, started: float, status: int) -> None:
        job.delivering, job.attempted = False, started
        job.code = 0 if status // 100 == 2 else rpc_code(status)
        if not job.failures:
            job.first_attempted = started
        job.failures += 1
        now = self._timeline.now()
        delay_s = job.retry_delay_s(now) if job.code else None
        if delay_s is None:
            job.failures = 0
        else:
            job.due = now + delay_s

    def _find(self, request: Request) -> _Job:
        name = f"{_parent(request)}/jobs/{request['name'].rpartition('/')[2]}"
        if name not in self._jobs:
            raise ApiError(404, "Job not found.")
        return self._jobs[name]

    def _create(self, request: Request) -> Json:
        parent = _parent(request)
        name = request.body.get("name", f"{parent}/jobs/{int(self._timeline.now() * 1e6)}")
        folder, _, job_id = name.rpartition("/jobs/")
        if folder not in (parent, request["parent"]) or not re.fullmatch(
            r"[-\w]{1,500}", job_id, re.ASCII
        ):
            raise invalid("name", name, f"Must be {parent}/jobs/ and 1-500 of [a-zA-Z0-9_-].")
        name = f"{parent}/jobs/{job_id}"
        body = self._checked(request.body, request)
        due = self._next_due(body)
        if name in self._jobs:
            raise ApiError(409, f"Job {name} already exists.")
        self._jobs[name] = _Job(name, body, due, self._timeline.now())
        return self._jobs[name].render()

    def _patch(self, request: Request) -> Json:
        job = self._find(request)
        mask = request.get("updateMask")
        changed = dict(job.body)
        for path in mask.split(",") if mask else set(request.body) & set(_WRITABLE):
            if "." in path:
                raise not_emulated("an updateMask that names part of a field")
            field = re.sub("_(.)", lambda found: found[1].upper(), path)
            if field not in _WRITABLE:
                raise invalid("updateMask", path, "That field cannot be changed.")
            changed[field] = request.body.get(field)
        body = self._checked(without_empty(changed), request)
        job.due, job.body, job.updated = self._next_due(body), body, self._timeline.now()
        return job.render()

    def _list(self, request: Request) -> Json:
        prefix = f"{_parent(request)}/"
        own = {name: job for name, job in self._jobs.items() if name.startswith(prefix)}
        page, token = take_page(request, own, most=500)
        return without_empty({"jobs": [job.render() for job in page], "nextPageToken": token})

    def _list_locations(self, request: Request) -> Json:
        places = {
            region: {"name": f"projects/{request.project}/locations/{region}", "locationId": region}
            for region in _LOCATIONS
        }
        page, token = take_page(request, places, most=100)
        return without_empty({"locations": page, "nextPageToken": token})

    def _delete(self, request: Request) -> Json:
        del self._jobs[self._find(request).name]
        return {}

    def _checked(self, sent: Json, request: Request) -> Json:
        if "pubsubTarget" in sent or "appEngineHttpTarget" in sent:
            raise not_emulated("any target but httpTarget")
        body: Json = {"timeZone": "Etc/UTC", "attemptDeadline": "180s"}
        body |= {name: sent[name] for name in _WRITABLE if name in sent}
        for name in ("schedule", "httpTarget"):
            if name not in body:
                raise required(name)
        if len(body.get("description", "")) > 500:
            raise invalid("description", body["description"], "At most 500 characters.")
        if not 15 <= parse_duration(body["attemptDeadline"]) <= 1800:
            raise invalid("attemptDeadline", body["attemptDeadline"], "Must be 15 s to 30 min.")
        retries = body.get("retryConfig", {}).get("retryCount", 0)
        if not 0 <= retries <= 5:
            raise invalid("retryConfig.retryCount", retries, "Must be between 0 and 5.")
        body["httpTarget"] = _checked_target(body["httpTarget"], request.project)
        if {"oauthToken", "oidcToken"} & set(body["httpTarget"]):
            request.require(ACT_AS)
        return body


def _parent(request: Request) -> str:
    location = (request.get("parent") or request["name"]).split("/")[3]
    if location not in _LOCATIONS:
        raise ApiError(400, f"Location '{location}' is not a valid location.")
    return f"projects/{request.project}/locations/{location}"


def _is_google(uri: str) -> bool:
    return bool(re.match(r"https://[-a-z0-9.]+\.googleapis\.com(/|$)", uri))


def _checked_target(sent: Json, project: str) -> Json:
    target = {"httpMethod": "POST", **sent, "headers": dict(sent.get("headers", {}))}
    uri = target.get("uri", "")
    if not re.fullmatch(r"https?://[-\w.:]+(/.*)?", uri) or len(uri) > 2083:
        raise invalid("httpTarget.uri", uri, "Must be an HTTP URL of at most 2083 characters.")
    if target.get("body"):
        if target["httpMethod"] not in ("POST", "PUT", "PATCH"):
            raise invalid("httpTarget.httpMethod", target["httpMethod"], "It cannot have a body.")
        if "content-type" not in map(str.lower, target["headers"]):
            target["headers"]["Content-Type"] = "application/octet-stream"
    target["headers"]["User-Agent"] = "Google-Cloud-Scheduler"
    if "oauthToken" in target:
        if "oidcToken" in target or not _is_google(uri):
            raise invalid("httpTarget.oauthToken", uri, "Only alone, and only for Google's APIs.")
        email = target["oauthToken"].get("serviceAccountEmail", "")
        default = default_service_account(project)
        if email != default and not email.endswith(f"@{project}.iam.gserviceaccount.com"):
            why = "The service account must be in the job's project."
            raise invalid("httpTarget.oauthToken.serviceAccountEmail", email, why)
    return target
