"""What VMs are made of, as the emulator receives it."""

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import ConfigError
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce import dispatcher_vm
from tests.fleets.gce.world import ZONE_A, calls, experiment_file, launch_running, prepared

NOTICE = "preemptionNoticeDuration"


@pytest.fixture
def worker(records, open_fleet):
    def properties(**keys):
        launch_running(open_fleet(**keys), 1)
        return calls(records, "instanceTemplates.insert")[-1].body["properties"]

    return properties


def disk_of(vm):
    return vm["disks"][0]["initializeParams"]


def user_data_of(vm):
    return next(item["value"] for item in vm["metadata"]["items"] if item["key"] == "user-data")


@pytest.mark.parametrize(
    ("machine", "disk", "maintenance"),
    [
        ("n2d-standard-2", "pd-balanced", "TERMINATE"),
        ("e2-standard-2", "pd-balanced", None),
        ("c4-standard-2", None, "TERMINATE"),
        ("z3-highmem-88", None, None),
    ],
)
def test_a_worker_has_no_hard_disk_and_does_not_migrate_if_its_family_allows(
    records, worker, machine, disk, maintenance
):
    records.settings.constraints.add("compute.requireShieldedVm")
    vm = worker(runner_machine_type=machine, preemptible_runners=False)
    assert disk_of(vm).get("diskType") == disk
    assert vm["scheduling"].get("onHostMaintenance") == maintenance
    assert "seccomp" not in user_data_of(vm)


def test_a_family_that_turns_out_to_need_migration_gets_it(records, worker):
    records.settings.migrating_families.add("n2d")
    assert "onHostMaintenance" not in worker(preemptible_runners=False)["scheduling"]


@pytest.mark.parametrize("machine", ["e2-standard-2", "t2a-standard-2", "g1-small"])
def test_a_type_with_no_choice_of_processor_gets_no_minimum(worker, tmp_path, machine):
    keys = {"runner_machine_type": machine, "min_cpu_platform": "AMD Milan"}
    assert "minCpuPlatform" not in worker(**keys)
    experiment = load_experiment(experiment_file(tmp_path, **keys)).experiment
    (warning,) = backend_for(experiment).check(experiment, None)
    assert f"min_cpu_platform does not apply to {machine}" in warning


def test_an_operators_keys_reach_the_workers(worker):
    vm = worker(
        runner_disk_type="pd-ssd",
        min_cpu_platform="AMD Milan",
        labels={"team": "compilers"},
        container_seccomp="unconfined",
        boot_timeout="20m",
    )
    assert (disk_of(vm)["diskType"], vm["minCpuPlatform"]) == ("pd-ssd", "AMD Milan")
    assert vm["labels"]["team"] == disk_of(vm)["labels"]["team"] == "compilers"
    assert "seccomp=unconfined" in user_data_of(vm)
    assert "TimeoutStartSec=1200" in user_data_of(vm)
    assert NOTICE not in vm["scheduling"], "with no checkpoint, there is nothing to save"


def test_the_dispatchers_vm_has_an_ssd_and_the_labels(records, tmp_path):
    records.settings.constraints.add("compute.requireShieldedVm")
    keys = {"labels": {"team": "compilers"}, "min_cpu_platform": "AMD Milan"}
    dispatcher_vm.start(*prepared(tmp_path, **keys), redis_password=None)
    (insert,) = calls(records, "instances.insert")
    assert disk_of(insert.body)["diskType"] == f"zones/{ZONE_A}/diskTypes/pd-balanced"
    assert insert.body["labels"]["team"] == "compilers"
    assert "gcr-online" not in user_data_of(insert.body)


@pytest.mark.parametrize("is_taken", [True, False])
def test_a_checkpoint_asks_for_the_long_notice_and_does_without(records, worker, is_taken):
    records.settings.groups_take_notice = is_taken
    assert (NOTICE in worker(checkpoint=["state"])["scheduling"]) == is_taken


@pytest.mark.parametrize(
    "labels", [["a"], {"Team": "a"}, {"1": "a"}, {"a": "B c"}, {"measure-dispatcher-id": "a"}]
)
def test_labels_that_google_would_refuse_or_that_are_ours_are_refused(tmp_path, labels):
    with pytest.raises(ConfigError, match="labels"):
        load_experiment(experiment_file(tmp_path, labels=labels))


def test_naming_the_default_seccomp_changes_nothing(tmp_path):
    plain = load_experiment(experiment_file(tmp_path)).experiment
    named = load_experiment(experiment_file(tmp_path, container_seccomp="default")).experiment
    assert named == plain
