import pytest

from tests.gcp.emulator.google_clients import GROUP, HERE, PROJECT, SPOT, ZONE, refusal
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def no_processes(emulator):
    emulator.settings.run_processes = False


@pytest.fixture
def group(google):
    google.make_template(scheduling=SPOT)
    google.do(google.insert_group())


def statuses(google):
    return {name: member.get("instanceStatus") for name, member in google.members().items()}


def settle(google):
    wait_until(lambda: google.groups.get(**GROUP).execute()["status"]["isStable"])


def target_size(google):
    return google.groups.get(**GROUP).execute()["targetSize"]


def delete_members(google, *names, zone=ZONE, **options):
    urls = [f"zones/{zone}/instances/{name}" for name in names]
    return google.groups.deleteInstances(**GROUP, body={"instances": urls, **options})


def test_members_come_and_go_by_name(emulator, google, group):
    assert google.groups.listManagedInstances(**GROUP).execute() == {}
    google.do(google.create_members("a", "b"))
    settle(google)
    assert refusal(google.create_members("b", "c")) == (409, "alreadyExists")
    assert refusal(google.create_members("Capital")) == (400, "invalid")
    assert "created-by" in [item["key"] for item in google.vm("a")["metadata"]["items"]]

    assert google.failure(delete_members(google, "a", "stranger"))[0] == 400
    assert target_size(google) == 2
    skip = {"skipInstancesOnValidationError": True}
    assert refusal(delete_members(google, "a", zone="us-central1-b", **skip)) == (400, "invalid")
    google.do(delete_members(google, "a", "stranger", **skip))
    assert target_size(google) == 1
    wait_until(lambda: statuses(google) == {"b": "RUNNING"})
    assert [vm.name for vm in emulator.vms()] == ["b"]


def test_a_stockout_fails_no_call_and_the_vm_comes_later(emulator, google, group):
    emulator.settings.stockout_zones.add(ZONE)
    google.do(google.create_members("a"))
    attempt = wait_until(lambda: google.members()["a"].get("lastAttempt"))
    assert attempt["errors"]["errors"][0]["code"] == "ZONE_RESOURCE_POOL_EXHAUSTED"
    assert google.members()["a"]["currentAction"] == "CREATING"
    assert not {"id", "instanceStatus"} & set(google.members()["a"])
    assert emulator.vms() == []

    emulator.settings.stockout_zones.clear()
    wait_until(lambda: statuses(google) == {"a": "RUNNING"})


def test_a_quota_holds_back_only_the_members_beyond_it(emulator, google, group):
    emulator.settings.quota_cpus = 5
    google.do(google.create_members("a", "b", "c"))
    wait_until(lambda: statuses(google) == {"a": "RUNNING", "b": "RUNNING", "c": None})
    assert google.members()["c"]["lastAttempt"]["errors"]["errors"][0]["code"] == "QUOTA_EXCEEDED"
    google.do(delete_members(google, "c"))
    wait_until(lambda: statuses(google) == {"a": "RUNNING", "b": "RUNNING"})


def test_without_repair_a_dead_vm_stays_a_member(emulator, google, group):
    google.do(google.create_members("preempted", "deleted", "vanished"))
    settle(google)
    emulator.preempt("preempted")
    google.do(google.instances.delete(**HERE, instance="deleted"))
    emulator.vanish("vanished")
    wait_until(lambda: statuses(google) == {"preempted": "TERMINATED", "deleted": None})
    assert target_size(google) == 2
    assert {member["currentAction"] for member in google.members().values()} == {"NONE"}


@pytest.mark.parametrize("keeps_id", [False, True])
def test_repair_brings_a_vm_back_under_its_name(emulator, google, keeps_id):
    emulator.settings.repair_keeps_id = keeps_id
    google.make_template(scheduling=SPOT)
    google.do(google.insert_group(repair=True))
    google.do(google.create_members("a"))
    settle(google)
    ((name, before),) = google.members().items()
    emulator.preempt(name)
    wait_until(lambda: statuses(google) == {name: "RUNNING"})
    assert (google.members()[name]["id"] == before["id"]) == keeps_id


def test_every_spot_vm_is_preempted_when_asked(emulator, google, group):
    emulator.settings.preempt_after_s = 0
    google.do(google.create_members("a", "b"))
    wait_until(lambda: statuses(google) == {"a": "TERMINATED", "b": "TERMINATED"})


@pytest.mark.parametrize(
    "scheduling",
    [
        SPOT | {"instanceTerminationAction": "DELETE"},
        SPOT | {"maxRunDuration": {"seconds": "60"}},
        {"maxRunDuration": {"seconds": "60"}, "instanceTerminationAction": "STOP"},
    ],
)
def test_a_group_refuses_a_template_that_a_single_vm_could_use(google, scheduling):
    google.make_template(scheduling=scheduling)
    assert refusal(google.insert_group()) == (400, "invalid")


def test_an_expired_member_lowers_the_target(emulator, google):
    limit = {"maxRunDuration": {"seconds": "60"}, "instanceTerminationAction": "DELETE"}
    google.make_template(scheduling=limit)
    google.do(google.insert_group(repair=True))
    google.do(google.create_members("a"))
    settle(google)
    emulator.advance_clock(60)
    wait_until(lambda: target_size(google) == 0)
    assert emulator.vms() == []


def test_a_new_template_serves_new_members_only(google, group):
    google.do(google.create_members("old"))
    google.make_template("second", labels={"version": "2"})
    body = {"instanceTemplate": "global/instanceTemplates/second"}
    google.do(google.groups.setInstanceTemplate(**GROUP, body=body))
    google.do(google.create_members("new"))
    settle(google)
    assert (google.vm("old").get("labels"), google.vm("new")["labels"]) == (None, {"version": "2"})
    delete_first = google.templates.delete(project=PROJECT, instanceTemplate="template")
    assert refusal(delete_first) == (400, "resourceInUseByAnotherResource")


def test_a_group_holds_1000_vms_and_lists_them_in_one_piece(emulator, google):
    google.make_template()
    assert refusal(google.insert_group(size=1))[0] == 501
    assert refusal(google.insert_group(listManagedInstancesResults="PAGINATED"))[0] == 501
    google.do(google.insert_group())
    google.do(google.create_members(*(f"vm-{number}" for number in range(1000))))
    assert refusal(google.create_members("one-more")) == (400, "limitExceeded")
    settle(google)
    assert len(google.members()) == len(emulator.vms()) == 1000
    google.do(google.groups.delete(**GROUP))
    assert emulator.inventory() == ["instanceTemplates/template"]
