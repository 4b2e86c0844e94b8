"""What holds for every call: routing, checks against the documents, lists, and planted faults."""

import json
import uuid

import pytest

from tests.gcp.emulator.google_clients import HERE, PROJECT, ZONE, refusal, vm_body
from tests.support.waiting import wait_until

INSTANCES = f"/compute/v1/projects/{PROJECT}/zones/{ZONE}/instances"


@pytest.fixture(autouse=True)
def no_processes(emulator):
    emulator.settings.run_processes = False


def send(google, verb, target, body=None, content_type="application/json"):
    response, content = google.http.request(
        google.endpoint + target, verb, body, {"Content-Type": content_type}
    )
    return response.status, json.loads(content)


@pytest.mark.parametrize(
    ("verb", "target", "body", "status", "said"),
    [
        ("GET", "/nowhere", None, 404, "No Google API"),
        ("PUT", INSTANCES, None, 404, "No Google API"),
        ("GET", f"/compute/v1/projects/{PROJECT}/global/snapshots", None, 501, "snapshots.list"),
        ("GET", f"{INSTANCES}?colour=red", None, 400, "colour"),
        ("GET", f"{INSTANCES}?maxResults=many", None, 400, "integer"),
        ("GET", f"{INSTANCES}?maxResults=501", None, 400, "500"),
        ("GET", f"{INSTANCES}?pageToken=made-up", None, 400, "pageToken"),
        ("GET", f"{INSTANCES}?fields=items(colour)", None, 400, "colour"),
        ("GET", f"{INSTANCES}?orderBy=name", None, 501, "orderBy"),
        ("GET", f"{INSTANCES}?filter=name%3Da+OR+name%3Db", None, 501, "OR"),
        ("GET", f"{INSTANCES}/Capital", None, 400, "regex"),
        ("GET", INSTANCES.replace(ZONE, "us-east1-a"), None, 400, "Unknown zone"),
        ("POST", INSTANCES, "{", 400, "Invalid JSON"),
        ("POST", INSTANCES, "[]", 400, "object"),
        ("POST", INSTANCES, "{}", 400, "resource.name"),
        ("POST", INSTANCES, '{"name": "a", "lables": {}}', 400, "lables"),
        ("POST", INSTANCES, '{"name": "a", "labels": {"k": 1}}', 400, "string"),
        (
            "POST",
            INSTANCES,
            '{"name": "a", "scheduling": {"onHostMaintenance": "X"}}',
            400,
            "one of",
        ),
        ("POST", f"{INSTANCES}/a/reset", '{"name": "a"}', 400, "no request body"),
        ("DELETE", f"{INSTANCES}/a?requestId=1", None, 400, "UUID"),
        ("DELETE", f"{INSTANCES}/a?requestId={uuid.UUID(int=0)}", None, 400, "UUID"),
    ],
)
def test_a_request_that_the_documents_do_not_allow_is_refused(
    google, verb, target, body, status, said
):
    got, reply = send(google, verb, target, body)
    assert got == reply["error"]["code"] == status
    assert said in reply["error"]["message"]


def test_a_body_must_be_declared_as_json(google):
    body = json.dumps(vm_body("vm"))
    assert send(google, "POST", INSTANCES, body, "application/octet-stream")[0] == 400


def names(google, **parameters):
    found, request = [], google.instances.list(**HERE, **parameters)
    while request:
        page = request.execute()
        found += [item["name"] for item in page.get("items", ())]
        request = google.instances.list_next(request, page)
    return found


def test_filters_and_pages(emulator, google):
    assert "items" not in google.instances.list(**HERE).execute()
    google.do(google.insert_vm("foo-2", labels={"run": "foo", "x": "1"}))
    google.do(google.insert_vm("bar"))
    google.do(google.insert_vm("foo", labels={"run": "foo2"}))
    emulator.settings.page_size = 1

    assert len(google.instances.list(**HERE).execute()["items"]) == 1
    for text, expected in {
        "": ["bar", "foo", "foo-2"],
        'labels.run = "foo"': ["foo-2"],
        "labels.run:*": ["foo", "foo-2"],
        "name != foo": ["bar", "foo-2"],
        "(labels.run:*) (labels.x = 1)": ["foo-2"],
        "name != foo-2 AND labels.run:*": ["foo"],
        "scheduling.automaticRestart = false": [],
        "name eq foo": ["foo"],
        "name eq (bar|foo)-.*": ["foo-2"],
        "(name eq 'foo.*') (name ne \".*2\")": ["foo"],
    }.items():
        assert names(google, filter=text) == expected, text
    for text in (
        "(name eq foo) (status = RUNNING)",
        "colour = red",
        "name =",
        "(name = a",
        "name eq [",
    ):
        assert refusal(google.instances.list(**HERE, filter=text)) == (400, "invalid"), text


def test_a_deletion_between_pages_hides_nothing_else(emulator, google):
    for name in "abc":
        google.do(google.insert_vm(name))
    first = google.instances.list(**HERE, maxResults=1).execute()
    emulator.vanish("a")
    assert names(google, pageToken=first["nextPageToken"]) == ["b", "c"]


def test_fields_selects_parts_of_a_reply(google):
    google.do(google.insert_vm())
    reply = google.instances.list(**HERE, fields="items(name,scheduling/preemptible)").execute()
    assert reply == {"items": [{"name": "vm", "scheduling": {"preemptible": False}}]}


def test_an_aggregated_list_leaves_out_a_zone_that_it_cannot_reach(emulator, google):
    google.do(google.insert_vm())
    request = google.instances.aggregatedList(project=PROJECT)
    assert request.execute()["items"][f"zones/{ZONE}"]["instances"][0]["name"] == "vm"
    emulator.settings.unreachable_zones.add(ZONE)
    assert request.execute()["items"][f"zones/{ZONE}"]["warning"]["code"] == "UNREACHABLE"


def test_a_repeated_request_id_is_ignored(emulator, google):
    request = google.insert_vm(request_id=str(uuid.uuid4()))
    assert google.do(request)["name"] == request.execute()["name"]
    assert refusal(google.insert_vm()) == (409, "alreadyExists")
    emulator.settings.replay_request_id = False
    assert refusal(request) == (409, "alreadyExists")


def test_the_nth_call_fails_and_is_logged(emulator, google):
    fault = emulator.faults.fail("*.list", nth=2, status=403, reason="rateLimitExceeded")
    request = google.instances.list(**HERE)
    request.execute()
    assert refusal(request) == (403, "rateLimitExceeded")
    request.execute()
    assert fault.hits == 1
    assert [call.status for call in emulator.calls] == [200, 403, 200]
    assert {call.method for call in emulator.calls} == {"compute.instances.list"}


@pytest.mark.parametrize(("after", "left"), [(False, []), (True, ["instances/vm"])])
def test_a_call_fails_before_or_after_its_effect(emulator, google, after, left):
    emulator.faults.fail(after=after)
    assert refusal(google.insert_vm()) == (503, "backendError")
    assert emulator.inventory() == left


def test_a_dropped_connection_gets_no_answer(emulator, google):
    emulator.faults.fail(times=None, drop=True)
    with pytest.raises(ConnectionError):
        google.instances.list(**HERE).execute()


def test_a_share_of_calls_fails(emulator, google):
    emulator.settings.api_error_rate = 0.5
    statuses = [send(google, "GET", INSTANCES)[0] for _ in range(200)]
    assert 50 < statuses.count(200) < 150
    assert set(statuses) == {200, 403, 500, 503}


def test_a_stuck_operation_keeps_its_resource_unusable(emulator, google):
    emulator.settings.wait_returns_early = True
    emulator.faults.stick("compute.instances.insert")
    operation = google.insert_vm().execute()
    google.insert_vm("other").execute()
    assert google.wait(operation)["status"] == "RUNNING"
    assert refusal(google.instances.delete(**HERE, instance="vm")) == (400, "resourceNotReady")
    emulator.faults.clear()
    wait_until(lambda: google.wait(operation)["status"] == "DONE")
    assert google.vm()["status"] == "RUNNING"


def test_a_failed_operation_has_no_effect(emulator, google):
    google.do(google.insert_vm())
    emulator.faults.fail_operation("compute.instances.*", times=2)
    assert google.failure(google.insert_vm("other")) == (503, "INTERNAL_ERROR")
    assert google.failure(google.instances.delete(**HERE, instance="vm")) == (503, "INTERNAL_ERROR")
    assert emulator.inventory() == ["instances/vm"]
    google.do(google.instances.delete(**HERE, instance="vm"))
    assert emulator.inventory() == []
