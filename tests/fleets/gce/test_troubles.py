"""Whole runs in a project that misbehaves. Each says why, and leaves nothing."""

import dataclasses
import itertools
import os
import threading

import pytest

from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce import dispatcher_vm
from dispatcher.fleets.gce.backend import GceBackend
from dispatcher.fleets.gce.machines import blueprint
from dispatcher.fleets.gce.workers import changes
from dispatcher.loop import publisher
from dispatcher.loop.loop import Loop
from dispatcher.loop.vms import deletions, shortages
from dispatcher.run.follow import follow
from dispatcher.run.serving import serve
from dispatcher.store.status import write_status
from measurer.shared.recipe import RedisAddress
from tests.fleets.gce.world import ZONE_A, ZONE_B, calls, files_of, prepared, status_of, workers
from tests.support.cli import results
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    pace = dataclasses.replace(GceBackend.pace, heartbeat_s=0.2, plan_s=0.1)
    monkeypatch.setattr(GceBackend, "pace", pace)
    monkeypatch.setattr(shortages, "FIRST_WAIT_S", 0.1)
    monkeypatch.setattr(deletions, "REPLACE_AFTER_S", 0.5)
    monkeypatch.setattr(changes, "STUCK_S", 0.5)
    monkeypatch.setattr(blueprint, "LEAST_DISPATCHER_START_S", 0)


def assert_ended(emulator, ending, cause, remedy):
    said, _, advice = ending.reason.partition("\n  -> ")
    assert cause in said
    assert remedy in advice
    assert (ending.exit_status, emulator.inventory()) == (3, [])


def test_with_deletions_stuck_a_preempted_vm_is_replaced(emulator, run_here, gate, monkeypatch):
    written_at = []

    def write_and_note(store, status):
        write_status(store, status)
        written_at.append(status.updated_at)

    monkeypatch.setattr(publisher, "write_status", write_and_note)
    emulator.settings.object_write_interval_s = 1
    emulator.settings.stuck_methods.add("compute.instanceGroupManagers.deleteInstances")
    run = run_here(max_instances=1, **gate.keys)
    wait_until(gate.began)
    (preempted,) = (vm.name for vm in workers(emulator))
    emulator.preempt(preempted)
    wait_until(lambda: len(gate.began()) == 2)
    wait_until(lambda: "deletion of 1 VM is stuck" in status_of(emulator).reason)
    assert [vm.status for vm in workers(emulator)] == ["TERMINATED", "RUNNING"]
    assert len(calls(emulator, "deleteInstances")) == 1, "it did not wait for that to time out"
    gate.open()

    ending = run.result(180)
    assert (ending.exit_status, emulator.inventory()) == (0, [])
    assert any(preempted in note for note in ending.notes)
    assert all(later - earlier > 1 for earlier, later in itertools.pairwise(written_at))
    assert [row["lost_attempts"] for row in results(files_of(emulator).url)] == [1]


def test_with_deletions_stuck_an_idle_vm_still_makes_room_for_the_next_type(emulator, run_here):
    emulator.settings.stuck_methods.add("compute.instanceGroupManagers.deleteInstances")
    matrix = {"runner_machine_type": ["n2d-standard-2", "n2-standard-2"]}
    ending = run_here(runner_machine_type=None, matrix=matrix, max_instances=1).result(120)
    assert (ending.exit_status, ending.trials.done, emulator.inventory()) == (0, 2, [])


def test_an_unknown_error_code_is_shown_as_it_came(records, run_here):
    records.settings.member_error = "UNSUPPORTED_OPERATION"
    ending = run_here(cloud_compute_zone=[ZONE_A, ZONE_B]).result(120)
    assert_ended(records, ending, "UNSUPPORTED_OPERATION: Instance", "runner_machine_type")
    assert "stockout" not in f"{ending.reason}{ending.notes}"


def test_a_policy_that_refuses_vms_is_named_with_its_remedy(records, run_here):
    records.settings.constraints.add("compute.vmExternalIpAccess")
    assert_ended(records, run_here().result(120), "vmExternalIpAccess", "external_ip: false")


def test_a_policy_that_refuses_a_request_is_not_tried_until_the_deadline(records, run_here):
    records.faults.fail("compute.instanceTemplates.insert", status=412, times=None)
    assert_ended(records, run_here().result(120), "HTTP 412", "organisation policy")


def test_workers_that_cannot_reach_redis_name_its_address(emulator, run_here, monkeypatch):
    closed = f"redis://{os.environ['GCE_METADATA_HOST']}"  # refuses connections
    monkeypatch.setattr(serve, "RedisAddress", lambda url, **rest: RedisAddress(url=closed, **rest))
    assert_ended(emulator, run_here().result(120), f"cannot reach Redis at {closed}", "firewall")


def test_a_dispatcher_vm_that_never_starts_shows_its_console(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr(GceBackend, "pace", dataclasses.replace(GceBackend.pace, answer_s=0))
    emulator.settings.stalled_units.add("network-online.target")
    manifest, store = prepared(tmp_path, boot_timeout=1)
    dispatcher_vm.start(manifest, store, redis_password=None)
    wait_until(lambda: "start job" in emulator.console(emulator.vms()[0].name))
    ending = follow(manifest, backend_for(manifest.experiment), threading.Event(), None)
    assert_ended(emulator, ending, "A start job is running for network-online", "boot_timeout")


def test_a_traceback_outlives_the_dispatcher(records, run_here, monkeypatch):
    monkeypatch.setattr(Loop, "tick", lambda *_: 1 / 0)
    assert isinstance(run_here().exception(120), ZeroDivisionError)
    (path,) = files_of(records).list("tracebacks")
    assert b"in _tick_until_ending" in files_of(records).read(path)
    assert_ended(records, status_of(records), "ZeroDivisionError", path)


def test_the_long_notice_saves_a_last_checkpoint_before_the_shutdown(emulator, run_here, gate):
    emulator.settings.preempt_grace_s = 600  # so the notice alone has to do it
    keys = gate.keys | {"command": f"test -e state && exit; touch state; {gate.keys['command']}"}
    run = run_here(checkpoint=["state"], **keys)
    wait_until(gate.began)
    emulator.preempt(workers(emulator)[0].name)
    assert (run.result(180).exit_status, len(gate.began())) == (0, 1)
    assert [row["lost_attempts"] for row in results(files_of(emulator).url)] == [1]
