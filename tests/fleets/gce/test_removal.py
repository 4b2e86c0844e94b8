import contextlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce import dispatcher_vm
from dispatcher.fleets.gce.cleanup.garbage import find_remains
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.preflight import preflight
from dispatcher.fleets.gce.site import _admit_workers, cloud_site
from dispatcher.store.removals import first_removal_after
from dispatcher.store.status import read_status, write_status
from gcp import metadata
from gcp.compute import Collection, Compute, Ref
from gcp.errors import CloudError
from measurer.shared.stored.filestore import open_filestore
from tests.fleets.gce.world import (
    FILESTORE,
    PROJECT,
    ZONE_A,
    ZONE_B,
    calls,
    files_of,
    kinds,
    launch,
    launch_running,
    prepared,
    seen,
    workers,
)
from tests.support.waiting import wait_until

OWN_VM = Ref(Collection.INSTANCES, Owner("exp").dispatcher_vm, ZONE_A)


def start_dispatcher_vm(folder, name="exp", **keys):
    """The VM, and the firewall rule that it makes."""
    manifest, store = prepared(folder, name, **keys)
    dispatcher_vm.start(manifest, store, redis_password=None)
    vm = Ref(Collection.INSTANCES, Owner(name).dispatcher_vm, ZONE_A)
    _admit_workers(preflight(manifest, store).blueprint, vm)
    return manifest, store


@pytest.fixture
def abandoned(records, open_fleet):
    """Leaves a run's VMs as a dispatcher that was killed would."""

    def leave(name="exp", **keys):
        fleet = open_fleet(name, **keys)
        launch_running(fleet, 2)
        fleet.close()

    return leave


@pytest.mark.parametrize(
    ("stopped", "spared"), [("2020-10-13", "2020-10-13-2"), ("my_exp", "my-exp")]
)
def test_removal_takes_all_of_one_experiment_and_none_of_another(
    records, abandoned, tmp_path, stopped, spared
):
    abandoned(spared)
    start_dispatcher_vm(tmp_path, spared)
    lookalike = Ref(Collection.FIREWALLS, f"{Owner(stopped).stem}-not-ours")
    Compute(PROJECT).insert(lookalike, {"allowed": [{"IPProtocol": "tcp"}]})
    before = records.inventory()
    abandoned(stopped, cloud_compute_zone="europe-west4-a")
    start_dispatcher_vm(tmp_path, stopped)

    records.settings.page_size, start = 1, len(records.calls)
    removal = remove_experiment(PROJECT, stopped)
    assert (len(removal.removed), removal.left) == (8, ())
    assert records.inventory() == before
    order = [
        call.method.split(".")[-2] for call in records.calls[start:] if call.http_method == "DELETE"
    ]
    assert order[:2] == ["instances", "instanceGroupManagers"]
    assert order[-1] == "jobs"
    assert remove_experiment(PROJECT, stopped).removed == ()


def test_what_cannot_be_removed_is_named_and_keeps_its_reaper(records, abandoned):
    abandoned()
    records.settings.denied_permissions.add("compute.instanceGroupManagers.delete")
    left = "\n".join(remove_experiment(PROJECT, "exp").left)
    assert "compute.instanceGroupManagers.delete" in left
    assert "kept, to delete its group at the deadline" in left
    assert kinds(records) == ["instanceGroupManagers", "instanceTemplates", "jobs"]


def test_a_listing_that_fails_confirms_nothing(records, abandoned):
    abandoned()
    records.settings.denied_permissions.add("compute.instanceGroupManagers.list")
    assert "could not list the instance groups" in remove_experiment(PROJECT, "exp").left[-1]
    assert "jobs" in kinds(records)


def test_a_zone_that_does_not_answer_confirms_nothing_and_holds_gc_back(
    records, abandoned, monkeypatch
):
    abandoned()
    monkeypatch.setattr("gcp.retries._ATTEMPTS", 2)
    records.settings.unreachable_zones.add(ZONE_A)
    files_of(records).delete("status.json")
    (remains,) = find_remains(PROJECT)
    assert not remains.is_dead and ZONE_A in remains.reason
    assert any(ZONE_A in left for left in remove_experiment(PROJECT, "exp").left)
    assert "jobs" in kinds(records)


def test_gc_removes_what_it_can_and_names_an_unrelated_zone(records, abandoned, command):
    abandoned()
    files_of(records).delete("status.json")
    records.settings.unreachable_zones.add("asia-east1-a")
    with pytest.raises(DispatcherError, match="asia-east1-a"):
        command("gc", "--project", PROJECT)
    assert records.inventory() == []


def test_apis_that_were_never_enabled_hold_nothing(records):
    records.settings.disabled_apis |= {
        "cloudscheduler.googleapis.com",
        "secretmanager.googleapis.com",
    }
    assert remove_experiment(PROJECT, "exp").left == ()


def test_an_api_that_is_off_in_the_logins_quota_project_confirms_nothing(records, abandoned):
    abandoned()
    records.settings.disabled_apis.add("secretmanager.googleapis.com")
    records.settings.quota_project = "another-project"
    (left,) = remove_experiment(PROJECT, "exp").left
    assert "another-project" in left
    assert "set-quota-project" in left
    with pytest.raises(DispatcherError, match="another-project"):
        find_remains(PROJECT)


def test_a_runs_end_needs_an_answer_only_from_its_own_zones(records, open_fleet):
    fleet = open_fleet()
    launch_running(fleet, 1)
    records.settings.unreachable_zones.add("asia-east1-a")
    assert (fleet.teardown(), records.inventory()) == ((), [])


def test_a_group_that_will_not_go_is_named_at_once_and_loses_its_vms(
    records, abandoned, monkeypatch
):
    abandoned()
    monkeypatch.setattr("gcp.retries._ATTEMPTS", 2)
    monkeypatch.setattr("dispatcher.fleets.gce.cleanup.removal.STEP_S", 0.5)
    is_late = property(lambda _: not records.vms())
    monkeypatch.setattr("dispatcher.fleets.gce.cleanup.removal._Sweep.is_late", is_late)
    records.settings.stuck_methods.add("compute.instanceGroupManagers.delete")
    waits = []
    left = remove_experiment(PROJECT, "exp", on_wait=waits.append).left
    assert "the deletion of instance group md-exp" in waits[0]
    assert "its deletion did not end" in left[0]
    assert kinds(records) == ["instanceGroupManagers", "instanceTemplates", "jobs"]


def test_a_reaper_that_fails_once_tries_again(records, abandoned):
    abandoned(deadline="10m")
    records.advance_clock(590)
    assert len(workers(records)) == 2
    fault = records.faults.fail("compute.instanceGroupManagers.delete")
    records.advance_clock(90)
    wait_until(lambda: fault.hits)
    records.advance_clock(60)
    wait_until(lambda: not records.vms())


def whole_life(manifest, store):
    """Every call of set-up and teardown, from the laptop and then from the dispatcher's VM."""
    dispatcher_vm.start(manifest, store, redis_password=None)
    fleet = cloud_site(manifest, store, vm=OWN_VM).fleet
    try:
        # A Spot pool in one zone, and a standard one in another.
        vms = [*launch(fleet, 1), *launch(fleet, 1, pool=-1, first=1)]
        wait_until(lambda: (now := seen(fleet)) and all(now[vm].state == "running" for vm in vms))
    finally:
        fleet.teardown()
    Compute(PROJECT).delete(OWN_VM)


@pytest.mark.parametrize("share", range(4))
def test_a_failure_of_each_single_call_followed_by_stop_leaves_nothing(
    records, tmp_path, monkeypatch, share
):
    monkeypatch.setattr(metadata, "internal_address", lambda: "127.0.0.1")
    manifest, store = prepared(
        tmp_path, cloud_compute_zone=[ZONE_A, ZONE_B], on_demand_fallback=0.5
    )
    start = len(records.calls)
    whole_life(manifest, store)
    assert records.inventory() == []
    made = Counter((call.method, call.http_method) for call in records.calls[start:])
    assert {"compute.firewalls.insert", "compute.firewalls.delete"} <= {m for m, _ in made}
    faults = [
        {"method": method, "nth": nth + 1, "after": after}
        for (method, verb), count in sorted(made.items())
        for nth in range(count)
        # A change can also take effect and then fail.
        for after in ([False] if verb == "GET" else [False, True])
    ]

    for fault in faults[share::4]:
        store.delete("pins.json")
        # No retry hides a refusal, so it cuts the work short at exactly this call.
        records.faults.fail(**fault, status=403, reason="forbidden")
        with contextlib.suppress(DispatcherError, CloudError, OSError):
            whole_life(manifest, store)
        records.faults.clear()
        assert remove_experiment(PROJECT, "exp").left == (), fault
        assert records.inventory() == [], fault


def test_the_dispatchers_vm_finds_a_zone_and_has_its_own_time_limit(records, tmp_path):
    records.settings.stockout_zones.add(ZONE_A)
    manifest, store = prepared(tmp_path, cloud_compute_zone=[ZONE_A, ZONE_B], deadline="1h")
    for _ in range(2):
        dispatcher_vm.start(manifest, store, redis_password=None)
    assert [(vm.zone, vm.spot) for vm in records.vms()] == [(ZONE_B, False)]
    assert len(calls(records, "instances.insert")) == 2, "a live one is adopted"
    wait_until(lambda: records.vms()[0].status == "RUNNING")
    records.advance_clock(3600)
    assert dispatcher_vm.trouble(manifest) is None
    records.advance_clock(1000)
    wait_until(lambda: records.inventory() == [])
    assert "gone" in dispatcher_vm.trouble(manifest)


def test_a_new_launch_replaces_the_dispatchers_vm_and_keeps_the_workers(
    records, abandoned, tmp_path
):
    earlier, store = start_dispatcher_vm(tmp_path, deadline="1h")
    abandoned()
    start_dispatcher_vm(tmp_path, deadline="5h")
    dispatcher_vm.start(earlier, store, redis_password=None)
    records.advance_clock(3 * 3600)
    assert (len(records.vms()), len(calls(records, "instances.delete"))) == (3, 1)


def test_a_launch_that_finds_no_room_leaves_nothing(records, tmp_path):
    records.settings.stockout_zones.add(ZONE_A)
    manifest, store = prepared(tmp_path, redis_host="127.0.0.1:1")
    with pytest.raises(DispatcherError, match="add another zone"):
        dispatcher_vm.start(manifest, store, redis_password="given")
    assert calls(records, "addVersion")
    assert records.inventory() == []


def let_status_lapse(name):
    store = open_filestore(f"{FILESTORE}/{name}")
    write_status(store, msgspec.structs.replace(read_status(store), stale_at=time.time() - 1))


def test_gc_removes_dead_runs_and_spares_live_ones(
    records, abandoned, tmp_path, command, monkeypatch
):
    monkeypatch.setattr("dispatcher.store.liveness.RENEWAL_S", 0.1)
    abandoned("reporting")
    abandoned("rebooting")
    start_dispatcher_vm(tmp_path, "rebooting")
    let_status_lapse("rebooting")
    live = records.inventory()
    abandoned("dead")
    let_status_lapse("dead")
    everything = records.inventory()

    preview = command("gc", "--project", PROJECT, "--dry-run").stdout
    assert "would remove dead: its dispatcher is dead" in preview
    assert "spared rebooting: its dispatcher's VM is running" in preview
    assert "spared reporting: it is running" in preview
    assert records.inventory() == everything
    assert command("gc", "--project", PROJECT).exit_code == 0
    assert records.inventory() == live
    assert first_removal_after(files_of(records, "dead"), 0) < time.time() + 1


def test_gc_spares_a_run_that_it_cannot_read_until_its_deadline(records, abandoned):
    abandoned(deadline="1h")
    records.settings.denied_permissions.add("storage.objects.get")
    assert [remains.is_dead for remains in find_remains(PROJECT)] == [False]
    assert [remains.is_dead for remains in find_remains(PROJECT, time.time() + 3700)] == [True]


def test_gc_with_a_clock_an_hour_ahead_spares_a_run_that_goes_on_writing(records, abandoned):
    abandoned()
    store = open_filestore(f"{FILESTORE}/exp")
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(find_remains, PROJECT, time.time() + 3600)

        def has_judged():
            status = msgspec.structs.replace(read_status(store), updated_at=time.time())
            write_status(files_of(records), status)
            return found.done()

        wait_until(has_judged)
    assert [remains.is_dead for remains in found.result()] == [False]
