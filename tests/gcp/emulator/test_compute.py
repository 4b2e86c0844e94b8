"""Templates, single VMs, firewalls and look-ups."""

import json

import pytest
from google.auth.credentials import AnonymousCredentials

from tests.gcp.emulator.google_clients import (
    ACCOUNT,
    HERE,
    PROJECT,
    SPOT,
    ZONE,
    boot_disk,
    cloud_config,
    properties,
    refusal,
)
from tests.support.waiting import wait_until

HOUR = {"maxRunDuration": {"seconds": "3600"}}
VM = {**HERE, "instance": "vm"}


@pytest.fixture(autouse=True)
def no_processes(emulator):
    emulator.settings.run_processes = False


def test_the_compute_client_takes_a_group_through_its_life(emulator):
    from google.api_core.exceptions import BadRequest
    from google.cloud import compute_v1

    def client(name):
        options = {"api_endpoint": emulator.endpoint}
        kind = getattr(compute_v1, f"{name}Client")
        return kind(credentials=AnonymousCredentials(), client_options=options)

    def finish(operation):
        scope, place = ("Zone", HERE) if operation.zone else ("Global", {"project": PROJECT})
        done = client(f"{scope}Operations").wait(**place, operation=operation.name)
        assert done.status == compute_v1.Operation.Status.DONE
        assert not done.error.errors

    emulator.settings.page_size = 2
    templates, groups = client("InstanceTemplates"), client("InstanceGroupManagers")
    body = json.dumps({"name": "t", "properties": properties(scheduling=SPOT)})
    template = compute_v1.InstanceTemplate.from_json(body)
    finish(templates.insert_unary(project=PROJECT, instance_template_resource=template))
    group = {"name": "g", "instance_template": "global/instanceTemplates/t", "target_size": 0}
    finish(groups.insert_unary(**HERE, instance_group_manager_resource=group))
    named = {**HERE, "instance_group_manager": "g"}
    members = {"instances": [{"name": name} for name in "abc"]}
    request = {"instance_group_managers_create_instances_request_resource": members}
    finish(groups.create_instances_unary(**named, **request))
    wait_until(lambda: groups.get(**named).status.is_stable)

    assert [m.instance_status for m in groups.list_managed_instances(**named)] == ["RUNNING"] * 3
    listed = list(client("Instances").list(**HERE))
    assert len({vm.network_interfaces[0].network_i_p for vm in listed}) == 3
    with pytest.raises(BadRequest) as caught:
        templates.delete_unary(project=PROJECT, instance_template="t")
    assert caught.value.errors[0]["reason"] == "resourceInUseByAnotherResource"
    finish(groups.delete_unary(**named))
    finish(templates.delete_unary(project=PROJECT, instance_template="t"))
    assert emulator.inventory() == []


def test_templates_that_google_refuses(emulator, google):
    def metadata(*pairs):
        return {"metadata": {"items": [{"key": key, "value": value} for key, value in pairs]}}

    for status, changes in [
        (503, {"machineType": f"zones/{ZONE}/machineTypes/n2-standard-2"}),
        (400, {"machineType": "n2-standard-3"}),
        (400, {"machineType": "t2a-standard-2"}),
        (400, {"disks": []}),
        (501, {"disks": boot_disk(auto_delete=False)}),
        (400, {"disks": boot_disk(diskSizeGb="9")}),
        (400, {"disks": boot_disk(sourceImage="cos-stable")}),
        (400, {"disks": boot_disk(diskType=f"zones/{ZONE}/diskTypes/pd-ssd")}),
        (400, {"disks": boot_disk(diskType="pd-balanced"), "machineType": "c4-standard-2"}),
        (400, {"networkInterfaces": []}),
        (400, {"labels": {"Run": "a"}}),
        (400, {"labels": {"run": "a.b"}}),
        (400, {"tags": {"items": ["my_tag"]}}),
        (400, metadata(("a", ""), ("a", ""))),
        (400, metadata(("k" * 128, ""))),
        (413, metadata(("a", "x" * 262_145))),
        (400, {"scheduling": SPOT | {"automaticRestart": True}}),
        (400, {"scheduling": SPOT | {"onHostMaintenance": "MIGRATE"}}),
        (400, {"scheduling": SPOT | {"preemptionNoticeDuration": {"seconds": "60"}}}),
        (400, {"scheduling": {"instanceTerminationAction": "STOP"}}),
        (400, {"scheduling": HOUR}),
        (501, {"scheduling": {"preemptible": True}}),
        (501, {"scheduling": {"terminationTime": "2020-01-01T00:00:00Z"}}),
        (400, {"scheduling": SPOT | {"maxRunDuration": {"seconds": "29"}}}),
        (400, {"machineType": "t2d-standard-2", "advancedMachineFeatures": {"threadsPerCore": 1}}),
        (400, {"machineType": "e2-standard-2", "minCpuPlatform": "AMD Milan"}),
        (400, {"serviceAccounts": [{"email": ACCOUNT, "scopes": ["cloud-platform"]}]}),
    ]:
        body = {"name": "template", "properties": properties(**changes)}
        assert refusal(google.templates.insert(project=PROJECT, body=body))[0] == status, changes
    assert emulator.inventory() == []


def test_a_single_vm_has_the_fields_of_its_request(google):
    operation = google.do(google.insert_vm(labels={"own": "1"}, description="kept"))
    vm = google.vm()
    assert (vm["labels"], vm["description"], vm["status"]) == ({"own": "1"}, "kept", "RUNNING")
    assert (operation["targetId"], operation["targetLink"]) == (vm["id"], vm["selfLink"])
    assert refusal(google.insert_vm("bare", machineType="n2-standard-2")) == (400, "invalid")
    assert refusal(google.insert_vm("protected", deletionProtection=True))[0] == 501


def test_scarcity_fails_the_operation_of_a_single_vm(emulator, google):
    emulator.settings.quota_cpus = 3
    google.do(google.insert_vm())
    assert google.failure(google.insert_vm("second")) == (403, "QUOTA_EXCEEDED")
    region = google.compute.regions().get(project=PROJECT, region="us-central1").execute()
    assert {"metric": "N2_CPUS", "limit": 3, "usage": 2} in region["quotas"]

    google.do(google.instances.delete(**VM))
    emulator.settings.stockout_zones.add(ZONE)
    assert google.failure(google.insert_vm()) == (503, "ZONE_RESOURCE_POOL_EXHAUSTED")
    assert emulator.vms() == []
    emulator.settings.stockout_zones.clear()
    google.do(google.insert_vm())
    assert google.vm()["status"] == "RUNNING"


def test_a_time_limit_ends_only_a_vm_that_is_running(emulator, google):
    for name, action in (("deleted", "DELETE"), ("stopped", "STOP")):
        google.do(google.insert_vm(name, scheduling={**HOUR, "instanceTerminationAction": action}))
    emulator.settings.run_processes = True
    limit = {**HOUR, "instanceTerminationAction": "DELETE"}
    google.do(google.insert_vm(scheduling=limit, user_data=cloud_config(runcmd=["poweroff"])))
    wait_until(lambda: google.vm()["status"] == "TERMINATED")
    emulator.advance_clock(3000)
    assert google.vm("deleted")["status"] == "RUNNING"
    emulator.advance_clock(600)
    assert {vm.name: vm.status for vm in emulator.vms()} == {
        "stopped": "TERMINATED",
        "vm": "TERMINATED",
    }


def test_maintenance_preempts_a_spot_vm_and_leaves_a_record(google):
    google.do(google.insert_vm(scheduling=SPOT))
    google.do(google.insert_vm("standard"))
    for name in ("vm", "standard"):
        google.do(google.instances.simulateMaintenanceEvent(**HERE, instance=name))
    assert (google.vm()["status"], google.vm("standard")["status"]) == ("TERMINATED", "RUNNING")
    wanted = 'operationType="compute.instances.preempted"'
    (event,) = google.compute.zoneOperations().list(**HERE, filter=wanted).execute()["items"]
    assert event["name"].startswith("systemevent-")
    assert (event["status"], event["user"], event["targetId"]) == (
        "DONE",
        "system",
        google.vm()["id"],
    )
    assert refusal(google.instances.getSerialPortOutput(**VM)) == (400, "resourceNotReady")


def test_switches_take_away_what_the_documents_do_not_promise(emulator, google):
    settings = emulator.settings
    settings.record_preemptions = settings.spot_reads_preemptible = settings.report_quotas = False
    settings.console_when_stopped = True
    google.do(google.insert_vm(scheduling=SPOT))
    emulator.preempt("vm")
    events = google.compute.zoneOperations().list(**HERE, filter="user = system")
    region = google.compute.regions().get(project=PROJECT, region="us-central1").execute()
    assert "items" not in events.execute()
    assert "quotas" not in region
    assert google.vm()["scheduling"]["preemptible"] is False
    assert google.instances.getSerialPortOutput(**VM).execute()["contents"] == ""

    settings.record_preemptions, settings.preemption_listing_lag_s = True, 600
    google.do(google.insert_vm("second", scheduling=SPOT))
    emulator.preempt("second")
    assert "items" not in events.execute()


def test_a_ghost_is_listed_but_not_found(emulator, google):
    google.do(google.insert_vm())
    emulator.ghost("vm")
    assert google.instances.list(**HERE).execute()["items"][0]["status"] == "RUNNING"
    assert refusal(google.instances.get(**VM)) == (404, "notFound")
    assert refusal(google.instances.delete(**VM)) == (404, "notFound")
    assert "items" not in google.instances.list(**HERE).execute()


def test_labels_change_only_with_the_current_fingerprint(google):
    google.do(google.insert_vm())
    body = {"labels": {"run": "a"}, "labelFingerprint": google.vm()["labelFingerprint"]}
    google.do(google.instances.setLabels(**VM, body=body))
    assert google.vm()["labels"] == {"run": "a"}
    assert refusal(google.instances.setLabels(**VM, body=body)) == (412, "conditionNotMet")


def test_firewall_rules(emulator, google):
    firewalls = google.compute.firewalls()
    rule = {"name": "redis", "allowed": [{"IPProtocol": "tcp", "ports": ["6379"]}]}
    for changes in (
        {"sourceTags": ["a"], "targetServiceAccounts": [ACCOUNT]},
        {"allowed": []},
        {"allowed": [{"IPProtocol": "tcp", "ports": ["70000"]}]},
        {"sourceRanges": ["everyone"]},
    ):
        assert refusal(firewalls.insert(project=PROJECT, body=rule | changes))[0] == 400
    google.do(firewalls.insert(project=PROJECT, body=rule))
    assert firewalls.list(project=PROJECT).execute()["items"][0]["sourceRanges"] == ["0.0.0.0/0"]
    google.do(firewalls.delete(project=PROJECT, firewall="redis"))
    assert emulator.inventory() == []


def test_everything_exists_until_a_setting_says_otherwise(emulator, google):
    compute, settings = google.compute, emulator.settings
    image = compute.images().getFromFamily(project="cos-cloud", family="cos-stable")
    network = compute.networks().get(project=PROJECT, network="lab")
    subnetwork = compute.subnetworks().get(project=PROJECT, region="us-central1", subnetwork="lab")
    project = compute.projects().get(project=PROJECT)
    machine = compute.machineTypes().get(**HERE, machineType="n2-highmem-4").execute()
    assert (machine["guestCpus"], machine["memoryMb"]) == (4, 32768)
    assert compute.zones().get(**HERE).execute()["region"].endswith("/us-central1")
    assert image.execute()["family"] == "cos-stable"
    assert network.execute()["autoCreateSubnetworks"]
    assert subnetwork.execute()["privateIpGoogleAccess"]
    assert project.execute()["defaultServiceAccount"].endswith("gserviceaccount.com")

    settings.missing_images.add("cos-stable")
    settings.missing_networks.add("lab")
    assert google.failure(google.insert_vm()) == (404, "RESOURCE_NOT_FOUND")
    assert [refusal(request)[0] for request in (image, network, subnetwork)] == [404] * 3
    settings.denied_permissions.add("iam.serviceAccounts.actAs")
    assert refusal(google.insert_vm()) == (403, "forbidden")
    settings.disabled_apis.add("compute.googleapis.com")
    assert refusal(project) == (403, "accessNotConfigured")
    settings.missing_projects.add(PROJECT)
    assert refusal(project) == (404, "notFound")
