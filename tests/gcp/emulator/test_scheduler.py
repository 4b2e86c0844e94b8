import base64
import json
import socket
from datetime import datetime

import pytest

from gcp.emulator.cron import next_due
from tests.gcp.emulator.google_clients import ACCOUNT, PROJECT, ZONE, refusal, vm_body
from tests.support.waiting import wait_until

PARENT = f"projects/{PROJECT}/locations/us-central1"
NAME = f"{PARENT}/jobs/nightly"
DAY_S = 86400
TARGET = {
    "uri": f"https://compute.googleapis.com/compute/v1/projects/{PROJECT}/zones/{ZONE}/instances",
    "headers": {"Content-Type": "application/json"},
    "body": base64.b64encode(json.dumps(vm_body("vm")).encode()).decode(),
    "oauthToken": {"serviceAccountEmail": ACCOUNT},
}


@pytest.fixture
def jobs(emulator, google):
    emulator.settings.run_processes = False
    emulator.advance_clock(DAY_S - emulator.now() % DAY_S)  # to midnight, UTC
    return google.api("cloudscheduler").projects().locations().jobs()


def create(jobs, target=None, **changes):
    body = {"name": NAME, "schedule": "0 12 * * *", "httpTarget": TARGET | (target or {})}
    return jobs.create(parent=PARENT, body=body | changes)


def attempted(jobs, since=None):
    def newer():
        job = jobs.get(name=NAME).execute()
        return job.get("lastAttemptTime") != (since or {}).get("lastAttemptTime") and job

    return wait_until(newer)


def deliveries(emulator):
    return [call.status for call in emulator.calls if call.method == "compute.instances.insert"]


def test_a_job_fires_by_itself_in_its_time_zone(emulator, jobs):
    job = create(jobs, timeZone="Asia/Tokyo").execute()
    assert job["scheduleTime"].endswith("T03:00:00.000Z")
    assert "lastAttemptTime" not in job
    emulator.advance_clock(
        datetime.fromisoformat(job["scheduleTime"]).timestamp() - emulator.now() - 0.2
    )
    after = attempted(jobs)
    assert after["status"] == {}
    assert after["lastAttemptTime"] >= job["scheduleTime"]
    assert after["scheduleTime"] > job["scheduleTime"]
    assert emulator.inventory() == ["instances/vm", "jobs/nightly"]


def test_missed_slots_are_not_made_up(emulator, jobs):
    create(jobs).execute()
    emulator.advance_clock(3 * DAY_S, deliver=False)
    emulator.advance_clock(3 * DAY_S)
    attempted(jobs)
    assert deliveries(emulator) == [200]


def test_a_delivery_can_be_doubled(emulator, jobs):
    emulator.settings.double_delivery = True
    create(jobs).execute()
    emulator.advance_clock(DAY_S)
    attempted(jobs)
    assert deliveries(emulator) == [200, 409]


def test_a_failed_attempt_is_retried_as_often_as_asked(emulator, jobs):
    emulator.faults.fail("compute.*", times=None)
    create(jobs, retryConfig={"retryCount": 1, "minBackoffDuration": "600s"}).execute()
    emulator.advance_clock(DAY_S / 2)
    first = attempted(jobs)
    assert first["status"] == {"code": 14}
    emulator.advance_clock(601)
    assert attempted(jobs, since=first)["scheduleTime"].endswith("T12:00:00.000Z")
    assert deliveries(emulator) == [503, 503]


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ({"headers": {}}, 3),
        ({"oauthToken": None}, 16),
        ({"uri": TARGET["uri"].replace("//compute", "//storage")}, 5),
    ],
)
def test_a_job_that_is_accepted_may_still_be_refused_by_its_target(emulator, jobs, target, code):
    create(jobs, target).execute()
    emulator.advance_clock(DAY_S)
    assert attempted(jobs)["status"] == {"code": code}
    assert emulator.vms() == []


def test_a_target_outside_google_is_never_dialled(emulator, jobs):
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"http://127.0.0.1:{server.getsockname()[1]}/"
        create(jobs, {"uri": uri, "oauthToken": None}).execute()
        emulator.advance_clock(DAY_S)
        assert attempted(jobs)["status"] == {"code": 14}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_job_can_be_changed_and_deleted(emulator, jobs):
    create(jobs).execute()
    assert refusal(create(jobs)) == (409, "ALREADY_EXISTS")
    body = {"schedule": "30 6 * * MON-SAT,7", "description": "not in the mask"}
    jobs.patch(name=NAME, updateMask="schedule", body=body).execute()
    (job,) = jobs.list(parent=PARENT).execute()["jobs"]
    assert job["scheduleTime"].endswith("T06:30:00.000Z")
    assert not {"description", "lastAttemptTime"} & set(job)
    jobs.delete(name=NAME).execute()
    assert emulator.inventory() == []


def test_jobs_that_google_refuses(emulator, jobs):
    for changes in (
        {"schedule": "* * * * * *"},
        {"schedule": "0 0 L * *"},
        {"schedule": "61 * * * *"},
        {"timeZone": "Mars/Olympus"},
        {"timeZone": "../etc"},
        {"name": f"{PARENT}/jobs/a.b"},
        {"name": "nightly"},
        {"description": "x" * 501},
        {"attemptDeadline": "5s"},
        {"retryConfig": {"retryCount": 6}},
        {"target": {"httpMethod": "DELETE"}},
        {"target": {"body": "{not base64}"}},
        {"target": {"uri": "https://googleapis.com.example/"}},
        {"target": {"oauthToken": {"serviceAccountEmail": "a@other.iam.gserviceaccount.com"}}},
    ):
        assert refusal(create(jobs, **changes)) == (400, "INVALID_ARGUMENT"), changes
    assert emulator.inventory() == []


@pytest.mark.parametrize(
    ("start", "literal", "expected"),
    [
        ("2026-03-28T12:00Z", True, ["2026-03-30T00:30Z", "2026-03-31T00:30Z"]),
        ("2026-03-28T12:00Z", False, ["2026-03-29T01:00Z", "2026-03-30T00:30Z"]),
        ("2026-10-24T12:00Z", True, ["2026-10-25T00:30Z", "2026-10-25T01:30Z"]),
        ("2026-10-24T12:00Z", False, ["2026-10-25T00:30Z", "2026-10-26T01:30Z"]),
    ],
)
def test_a_clock_change_may_skip_or_repeat_a_slot(start, literal, expected):
    due = datetime.fromisoformat(start).timestamp()
    for text in expected:
        due = next_due("30 2 * * *", "Europe/Berlin", due, literal_wall_clock=literal)
        assert due == datetime.fromisoformat(text).timestamp()
