import json
import os
import time

import msgspec
import pytest

from dispatcher.errors import ConfigError, DispatcherError, UsageError
from dispatcher.fleets.gce.cleanup.removal import find_filestore, remove_experiment
from dispatcher.fleets.gce.machines import boot
from dispatcher.fleets.gce.workers import changes, group, inspector
from dispatcher.fleets.protocol import (
    FleetBroken,
    FleetUnreachable,
    Obstacle,
    PartlyListed,
    VmStatus,
)
from gcp.compute import Collection, Compute, Ref
from measurer.shared.recipe import WORKER_SETUP_PATH, Recipe, RedisAddress, WorkerSetup
from measurer.shared.stored.filestore import open_filestore
from tests.fleets.gce.world import (
    FILESTORE,
    PROJECT,
    ZONE_A,
    ZONE_B,
    calls,
    kinds,
    launch,
    launch_running,
    open_site,
    seen,
    workers,
)
from tests.support.fleet_contract import FleetContract
from tests.support.waiting import wait_until


class TestGceFleet(FleetContract):
    @pytest.fixture
    def fleet(self, records, open_fleet):
        return open_fleet()


def failure_of(fleet, error_type):
    def raised():
        try:
            fleet.observe()
        except error_type as error:
            return str(error)

    return wait_until(raised)


def test_a_pool_is_made_on_first_use_and_its_reaper_comes_before_any_vm(records, open_fleet):
    fleet = open_fleet(cloud_compute_zone=[ZONE_A, ZONE_B], on_demand_fallback=0.5)
    assert kinds(records) == ["secrets"]
    launch_running(fleet, 1)
    made = [c.method.split(".", 1)[1] for c in records.calls if c.http_method == "POST"]
    order = ["instanceTemplates.insert", "projects.locations.jobs.create"]
    order += ["instanceGroupManagers.insert", "instanceGroupManagers.createInstances"]
    assert [method for method in made if method in order] == order

    launch_running(fleet, 1, pool=3, first=1)
    assert [(vm.zone, vm.spot) for vm in workers(records)] == [(ZONE_A, True), (ZONE_B, False)]
    assert kinds(records).count("jobs") == 2
    assert len(calls(records, "images.getFromFamily")) == 1


def test_the_password_goes_to_secret_manager_and_nowhere_else(records, tmp_path):
    site = open_site(tmp_path)
    launch_running(site.fleet, 1)
    site.fleet.close()
    assert site.redis_bind[0] == "127.0.0.1"
    assert len(site.redis_password) > 40
    assert site.redis_password not in json.dumps([[c.path, c.query, c.body] for c in records.calls])

    again = open_site(tmp_path)
    again.fleet.close()
    assert (again.redis_password, again.password_secret) == (
        site.redis_password,
        site.password_secret,
    )


@pytest.mark.parametrize("password", ["given", None])
def test_an_existing_redis_keeps_its_own_password(records, tmp_path, password):
    site = open_site(tmp_path, redis_host="127.0.0.1:1", redis_password=password)
    site.fleet.close()
    assert (site.redis_bind, site.redis_password) == (None, password)
    assert kinds(records) == (["secrets"] if password else [])


def test_a_second_dispatcher_adopts_the_group_with_a_new_deadline_and_image(records, open_fleet):
    first = open_fleet(deadline="1h")
    (old,) = launch_running(first, 1)
    first.close()

    second = open_fleet(deadline="3h", image=f"us-central1-docker.pkg.dev/{PROJECT}/tools/new:2")
    assert seen(second)[old].pool == second.pools[0]
    records.advance_clock(2 * 3600)
    launch_running(second, 1, first=1)
    assert kinds(records).count("instanceGroupManagers") == kinds(records).count("jobs") == 1
    assert len(workers(records)) == 2
    (switch,) = calls(records, "setInstanceTemplate")
    template = calls(records, "instanceTemplates.insert")[-1].body
    assert switch.body["instanceTemplate"].endswith(template["name"])
    assert "new:2@sha256:" in json.dumps(template)

    records.advance_clock(3600 + 90)
    wait_until(lambda: not workers(records))


def test_vms_of_an_earlier_machine_type_and_zone_are_still_managed(records, open_fleet):
    first = open_fleet()
    (old,) = launch_running(first, 1)
    first.close()
    second = open_fleet(runner_machine_type="n2d-standard-8", cloud_compute_zone=ZONE_B)
    pool = seen(second)[old].pool
    assert (pool.zone, pool.machine_type, pool.slots) == (ZONE_A, "n2d-standard-2", 1)
    second.delete(pool, [old])
    wait_until(lambda: not workers(records))
    assert second.teardown() == ()
    assert records.inventory() == []


def test_a_name_that_lives_with_another_filestore_is_refused(records, open_fleet):
    fleet = open_fleet()
    launch_running(fleet, 1)
    before = records.inventory()
    with pytest.raises(UsageError, match=f"{FILESTORE}/exp"):
        open_fleet(experiment_filestore="gs://elsewhere")
    assert records.inventory() == before
    assert find_filestore(PROJECT, "exp") == f"{FILESTORE}/exp"
    fleet.teardown()
    assert find_filestore(PROJECT, "exp") is None
    assert open_fleet(experiment_filestore="gs://elsewhere").pools


def test_a_preemption_is_told_from_another_end(records, open_fleet, monkeypatch):
    monkeypatch.setattr(inspector, "RECORD_LAG_S", 2.0)
    records.settings.preemption_listing_lag_s = 0.3
    fleet = open_fleet()
    preempted, deleted, vanished, _ = launch_running(fleet, 4)
    records.preempt(preempted)
    Compute(PROJECT).delete(Ref(Collection.INSTANCES, deleted, ZONE_A))
    records.vanish(vanished)

    def told_apart():
        vms = seen(fleet)
        assert vms[preempted].state is not VmStatus.STOPPED
        return sorted(vm.state for vm in vms.values()) == ["preempted", "running", "stopped"]

    wait_until(told_apart)
    assert seen(fleet)[preempted].state is VmStatus.PREEMPTED
    assert {vm.boots for vm in workers(records)} == {1}, "the group must repair nothing"


def test_a_vm_that_vanishes_between_two_calls_counts_as_deleted(records, open_fleet):
    fleet = open_fleet()
    (ghost,) = launch_running(fleet, 1)
    records.ghost(ghost)
    assert fleet.console(ghost) == ""
    fleet.delete(fleet.pools[0], [ghost])
    (replacement,) = launch_running(fleet, 1, first=1)
    wait_until(lambda: [*seen(fleet)] == [replacement])


@pytest.mark.parametrize("obstacle", [Obstacle.STOCKOUT, Obstacle.QUOTA])
def test_scarcity_is_named_and_withdrawn_vms_never_appear(records, open_fleet, obstacle):
    fleet = open_fleet()
    launch_running(fleet, 1)
    if obstacle is Obstacle.QUOTA:
        records.settings.quota_cpus = 2
    else:
        records.settings.stockout_zones.add(ZONE_A)
    (name,) = launch(fleet, 1, first=1)
    wait_until(lambda: seen(fleet)[name].obstacle is obstacle)
    assert seen(fleet)[name].state is VmStatus.PENDING
    fleet.delete(fleet.pools[0], [name])
    wait_until(lambda: name not in seen(fleet))
    (managed,) = Compute(PROJECT).find(Collection.GROUPS, "name eq md-.*").items
    assert managed[1]["targetSize"] == 1


def test_a_stuck_operation_holds_up_neither_listings_nor_other_groups(records, open_fleet):
    fleet = open_fleet(cloud_compute_zone=[ZONE_A, ZONE_B])
    (early,) = launch_running(fleet, 1)
    records.faults.stick("compute.instanceGroupManagers.createInstances", times=1)
    (stuck,) = launch(fleet, 1, first=1)
    wait_until(lambda: len(calls(records, "createInstances")) == 2)

    launch_running(fleet, 1, pool=1, first=2)
    records.preempt(early)
    wait_until(lambda: seen(fleet)[early].state is VmStatus.PREEMPTED)
    assert seen(fleet)[stuck].state is VmStatus.PENDING
    assert fleet.teardown() == ()
    assert records.inventory() == []


def test_a_listing_that_fails_is_unknown_and_never_empty(records, open_fleet, monkeypatch):
    fleet = open_fleet()
    names = launch_running(fleet, 2)
    monkeypatch.setattr(group, "STALE_S", 0.5)
    records.faults.fail("*.listManagedInstances", times=None)
    assert "us-central1-a" in failure_of(fleet, FleetUnreachable)
    records.faults.clear()
    assert [*seen(fleet)] == names


def test_a_group_that_was_deleted_from_outside_is_made_again(records, open_fleet):
    fleet = open_fleet()
    launch_running(fleet, 1)
    assert remove_experiment(PROJECT, "exp").left == ()
    wait_until(lambda: not seen(fleet))
    launch_running(fleet, 1, first=1)
    assert "jobs" in kinds(records)


@pytest.mark.parametrize(
    "permission", ["compute.instanceTemplates.create", "cloudscheduler.jobs.create"]
)
def test_a_missing_permission_ends_the_run_before_any_vm_exists(records, open_fleet, permission):
    records.settings.denied_permissions.add(permission)
    fleet = open_fleet()
    launch(fleet, 1)
    message = failure_of(fleet, FleetBroken)
    assert permission in message
    assert "dispatcher doctor" in message
    assert records.vms() == []


@pytest.mark.parametrize(
    ("keys", "error", "words"),
    [
        (
            {"image": f"us-central1-docker.pkg.dev/{PROJECT}/t/absent"},
            DispatcherError,
            "image FILE",
        ),
        ({"runner_machine_type": "n2d-standard-3"}, ConfigError, "has no n2d-standard-3"),
    ],
)
def test_what_cannot_work_fails_at_once_and_leaves_nothing(records, open_fleet, keys, error, words):
    records.settings.missing_images.add("absent")
    with pytest.raises(error, match=words):
        open_fleet(**keys)
    assert records.inventory() == []


def test_a_worker_that_cannot_start_shows_why_and_powers_off(emulator, open_fleet, monkeypatch):
    emulator.settings.missing_images.add("absent")
    fleet = open_fleet(image="ghcr.io/lab/absent:1")
    (name,) = launch(fleet, 1)
    wait_until(lambda: seen(fleet)[name].obstacle is Obstacle.BROKEN)
    assert "ghcr.io/lab/absent" in fleet.console(name)
    fleet.close()

    monkeypatch.setattr(boot, "LINGER_S", 0)
    (name,) = launch(open_fleet(image="ghcr.io/lab/absent:1"), 1, first=1)
    wait_until(lambda: (name, "TERMINATED") in [(vm.name, vm.status) for vm in emulator.vms()])


def test_a_worker_with_no_work_and_no_dispatcher_powers_its_vm_off(emulator, open_fleet):
    fleet = open_fleet(preemptible_runners=False)
    redis = RedisAddress(url=f"redis://{os.environ['GCE_METADATA_HOST']}")  # refuses connections
    recipe = Recipe(experiment="exp", command="true")
    worker_setup = WorkerSetup(uid="u", recipe=recipe, redis=redis, heartbeat_s=0.1, orphan_s=0.2)
    open_filestore(f"{FILESTORE}/exp").write(WORKER_SETUP_PATH, msgspec.json.encode(worker_setup))
    (name,) = launch(fleet, 1)
    wait_until(lambda: seen(fleet)[name].state is VmStatus.STOPPED)
    assert boot.WORKER_FAILED not in emulator.console(name)


def test_1200_vms_spill_into_a_second_group_and_cost_no_more_calls(records, open_fleet):
    fleet = open_fleet(max_instances=1200)
    launch_running(fleet, 1200)
    assert len(seen(fleet)) == len(records.vms()) == 1200
    assert kinds(records).count("instanceGroupManagers") == kinds(records).count("jobs") == 2
    assert len(calls(records, "createInstances")) == 2

    start, began = len(records.calls), time.monotonic()
    wait_until(lambda: fleet.observe() and len(records.calls) > start + 12)
    periods = (time.monotonic() - began) / group.LISTING_PERIOD_S + 1
    assert len(records.calls) - start <= 4 * periods, "two listings and two consoles each period"
    fleet.close()

    records.settings.page_size = 500
    removal = remove_experiment(PROJECT, "exp")
    assert sum(item.startswith("VM ") for item in removal.removed) == 1200
    assert (removal.left, records.inventory()) == ((), [])


def test_a_vm_that_is_stopping_for_want_of_capacity_has_not_crashed(records, open_fleet):
    records.settings.member_error, records.settings.stockout_stopping_s = (
        "INSUFFICIENT_CAPACITY",
        0.5,
    )
    fleet = open_fleet(preemptible_runners=False)
    (name,) = launch(fleet, 1)

    def is_out_of_stock():
        vm = seen(fleet)[name]
        assert vm.state is VmStatus.PENDING
        return vm.obstacle is Obstacle.STOCKOUT

    wait_until(is_out_of_stock)


def test_a_stuck_request_is_named_and_holds_up_no_other_of_its_group(
    records, open_fleet, monkeypatch
):
    monkeypatch.setattr(changes, "STUCK_S", 0.1)
    monkeypatch.setattr(changes, "_TURN_S", 0.1)
    fleet = open_fleet()
    stuck, other = launch_running(fleet, 2)
    records.faults.stick("*.deleteInstances", times=1)
    records.faults.stick("*.createInstances", times=1)
    fleet.delete(fleet.pools[0], [stuck])
    (unmade,) = launch(fleet, 1, first=2)
    wait_until(lambda: all("not done it" in seen(fleet)[name].detail for name in (stuck, unmade)))

    launch_running(fleet, 1, first=3)
    fleet.delete(fleet.pools[0], [other])
    wait_until(lambda: other not in seen(fleet))
    assert seen(fleet)[stuck].state is VmStatus.DELETING

    fleet.delete(fleet.pools[0], [unmade])
    wait_until(lambda: unmade not in seen(fleet))
    records.faults.clear()
    wait_until(lambda: len(calls(records, "deleteInstances")) == 4)
    wait_until(lambda: len(workers(records)) == 1)


def test_a_zone_that_cannot_be_listed_hides_no_other(records, open_fleet, monkeypatch):
    fleet = open_fleet(cloud_compute_zone=[ZONE_A, ZONE_B])
    launch_running(fleet, 1)
    elsewhere = launch_running(fleet, 1, pool=1, first=1)
    monkeypatch.setattr(group, "STALE_S", 0.5)
    records.settings.unreachable_zones.add(ZONE_A)

    def is_partly_listed():
        try:
            fleet.observe()
        except PartlyListed as partly:
            return ([vm.name for vm in partly.vms], [*partly.unlisted]) == (
                elsewhere,
                [fleet.pools[0]],
            )

    wait_until(is_partly_listed)


def test_an_earlier_vm_of_the_same_name_does_not_make_a_stop_a_preemption(
    records, open_fleet, monkeypatch
):
    monkeypatch.setattr(inspector, "RECORD_LAG_S", 0.5)
    first = open_fleet()
    (name,) = launch_running(first, 1)
    records.preempt(name)
    first.teardown()
    second = open_fleet()
    assert launch_running(second, 1) == [name]
    records.settings.record_preemptions = False
    wait_until(lambda: [vm.status for vm in records.vms() if vm.name == name] == ["RUNNING"])
    records.preempt(name)
    # While its group still counts it as being made, a VM that stops is pending.
    wait_until(lambda: seen(second)[name].state in (VmStatus.STOPPED, VmStatus.PREEMPTED))
    assert seen(second)[name].state is VmStatus.STOPPED


def test_a_withdrawn_vm_is_deleted_though_it_is_listed_before_its_request_ends(
    records, open_fleet, monkeypatch
):
    monkeypatch.setattr(changes, "_TURN_S", 0.1)
    fleet, create = open_fleet(), Compute.create_members

    def overtaken(compute, ref, names):
        fleet.delete(fleet.pools[0], names)
        wait_until(lambda: not seen(fleet))
        create(compute, ref, names)
        wait_until(lambda: seen(fleet))

    monkeypatch.setattr(Compute, "create_members", overtaken)
    launch(fleet, 1)
    wait_until(lambda: len(calls(records, "deleteInstances")) == 2)
    wait_until(lambda: not workers(records))
