import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gcp import clients, secrets
from gcp.compute import Collection, Compute, Ref
from gcp.errors import CloudError, Kind, from_code, from_reply
from measurer.shared.stored.bucket_store import BucketStore
from measurer.shared.stored.filestore import FilestoreUnavailable, FolderStore, open_filestore
from tests.fleets.gce.world import PROJECT, calls

RULE = Ref(Collection.FIREWALLS, "rule")
RULE_BODY = {"network": "global/networks/default", "allowed": [{"IPProtocol": "tcp"}]}


@pytest.mark.parametrize(
    "text",
    [
        "http://192.0.2.1:80",
        "http://example.invalid:80",
        "https://127.0.0.1:80",
        "http://127.0.0.1",
        "http://127.0.0.1:80@example.invalid",
        "http://127.0.0.1.example.invalid:80",
        "http://127.0.0.1:80/path",
        "127.0.0.1:80",
    ],
)
def test_only_a_loopback_endpoint_is_accepted(text, monkeypatch):
    monkeypatch.setenv(clients.ENDPOINT_VARIABLE, text)
    with pytest.raises(CloudError, match="on this machine"):
        clients.endpoint()


@pytest.mark.parametrize(
    ("status", "reason", "kind"),
    [
        (403, "rateLimitExceeded", Kind.TRANSIENT),
        (403, "forbidden", Kind.DENIED),
        (403, "quotaExceeded", Kind.QUOTA),
        (403, "accessNotConfigured", Kind.API_DISABLED),
        (400, "resourceNotReady", Kind.BUSY),
        (400, "resourceInUseByAnotherResource", Kind.IN_USE),
        (400, "invalid", Kind.INVALID),
        (502, None, Kind.TRANSIENT),
    ],
)
def test_the_reason_decides_before_the_status(status, reason, kind):
    body = {"error": {"message": "no", "errors": [{"reason": reason}]}}
    assert from_reply(status, json.dumps(body).encode() if reason else b"<html>").kind is kind


def test_too_many_operations_is_no_lack_of_quota():
    assert from_code({"code": "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"}, 403).transient
    assert from_code({"code": "QUOTA_EXCEEDED"}, 403).kind is Kind.QUOTA


@pytest.mark.parametrize("fault", [{"status": 503}, {"drop": True}])
def test_a_request_whose_answer_was_lost_is_repeated_under_its_id(records, fault):
    records.faults.fail("compute.firewalls.insert", after=True, **fault)
    Compute(PROJECT).insert(RULE, RULE_BODY)
    first, second = calls(records, "firewalls.insert")
    assert first.query["requestId"] == second.query["requestId"]
    assert records.inventory() == ["firewalls/rule"]


def test_a_failed_operation_is_repeated_under_a_new_id(records):
    records.faults.fail_operation("compute.firewalls.insert")
    Compute(PROJECT).insert(RULE, RULE_BODY)
    assert len({call.query["requestId"] for call in calls(records, "firewalls.insert")}) == 2
    assert records.inventory() == ["firewalls/rule"]


def test_a_refusal_is_not_repeated(records):
    records.settings.denied_permissions.add("compute.firewalls.create")
    with pytest.raises(CloudError) as caught:
        Compute(PROJECT).insert(RULE, RULE_BODY)
    assert (caught.value.kind, len(records.calls)) == (Kind.DENIED, 1)


def test_a_deletion_outwaits_a_resource_that_is_busy(records, monkeypatch):
    monkeypatch.setattr("gcp.retries._ATTEMPTS", 1)
    Compute(PROJECT).insert(RULE, RULE_BODY)
    records.faults.fail("compute.firewalls.delete", times=3, status=400, reason="resourceNotReady")
    Compute(PROJECT).delete(RULE)
    assert records.inventory() == []


def test_waiting_for_an_operation_has_an_end(records):
    records.faults.stick("compute.firewalls.insert")
    with pytest.raises(CloudError, match="took over"):
        Compute(PROJECT, patience_s=0.1).insert(RULE, RULE_BODY)


def test_a_secret_is_read_by_its_version(records):
    name = f"projects/{PROJECT}/secrets/s"
    assert secrets.latest_version(name) is None
    secrets.create_secret(name, region="us-central1", annotations={})
    first, _ = secrets.add_version(name, "één"), secrets.add_version(name, "two")
    records.faults.fail("secretmanager.*")
    assert (secrets.read_secret(first.name), secrets.latest_version(name).value) == ("één", "two")


@pytest.fixture(params=["folder", "bucket", "flaky bucket"])
def store(request, tmp_path):
    if request.param == "folder":
        return FolderStore(tmp_path / "runs" / "é (1) a+b")
    emulator = request.getfixturevalue("records")
    if request.param == "flaky bucket":
        emulator.settings.api_error_rate, emulator.settings.page_size = 0.1, 1
    return BucketStore("gs://bucket/runs/é (1) a+b")


def test_a_bucket_behaves_like_a_folder(store, tmp_path):
    for path in ("b/2", "b/10", "bb", "a/id:0,x %41?#"):
        store.write(path, path.encode())
    assert list(store.list("b")) == ["b/10", "b/2"]
    assert [store.read(path).decode() for path in store.list("")] == list(store.list(""))
    assert (store.exists("bb"), store.exists("b")) == (True, False)
    assert [store.create("c", data) for data in (b"", b"", b"other")] == [True, True, False]
    store.delete("c")
    store.delete("c")
    for attempt in (lambda: store.read("c"), lambda: store.download("c", tmp_path / "copy")):
        with pytest.raises(FileNotFoundError):
            attempt()
    assert not (tmp_path / "copy").exists()
    with pytest.raises(PermissionError):
        store.read("../other")

    aside = open_filestore(store.move_aside(".old"))
    assert (list(store.list("")), aside.read("b/10")) == ([], b"b/10")


def test_a_large_file_survives_a_failure_in_mid_upload(records, tmp_path):
    store, data = BucketStore("gs://bucket/x"), bytes(range(256)) * (17 << 12)
    (tmp_path / "large").write_bytes(data)
    fault = records.faults.fail("storage.*", nth=3)
    store.upload("large", tmp_path / "large")
    store.download("large", tmp_path / "copy")
    assert fault.hits == 1
    assert (tmp_path / "copy").read_bytes() == data


def test_one_of_many_creators_wins_even_if_its_answer_is_lost(records):
    store = BucketStore("gs://bucket/x")
    records.faults.fail("storage.objects.insert", after=True)
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda n: store.create("once", bytes([n])), range(4)))
    assert won == [bytes([n]) == store.read("once") for n in range(4)]


def test_a_buckets_faults_are_those_of_a_file(records, monkeypatch):
    monkeypatch.setattr("gcp.retries._ATTEMPTS", 2)
    store = BucketStore("gs://bucket/x")
    records.settings.denied_permissions.add("storage.objects.create")
    with pytest.raises(PermissionError, match="gs://bucket/x/file"):
        store.write("file", b"")
    records.faults.fail("storage.*", times=None)
    with pytest.raises(FilestoreUnavailable):
        list(store.list(""))
