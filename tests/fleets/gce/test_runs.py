"""Whole runs on the emulator: real workers, a real Redis, and Google's real clients."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher import stop_experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce import dispatcher_vm
from dispatcher.fleets.gce.cleanup.inventory import secret_name
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.run.follow import follow
from dispatcher.run.serving.serve import serve
from gcp import secrets
from gcp.compute import Collection, Compute, Ref
from tests.fleets.gce.world import (
    PROJECT,
    ZONE_A,
    ZONE_B,
    await_trials,
    calls,
    experiment_file,
    files_of,
    kinds,
    launch_running,
    prepared,
    status_of,
    workers,
)
from tests.support.cli import dispatcher, results, status
from tests.support.waiting import wait_until

DISPATCHER_VM = Owner("exp").dispatcher_vm


def test_with_every_vm_lost_in_mid_trial_each_trial_counts_once(emulator, run_here, gate):
    run = run_here(trials=3, **gate.keys)
    await_trials(emulator, running=3)
    warned, unwarned, vanished = (vm.name for vm in workers(emulator))
    emulator.preempt(warned)
    emulator.preempt(unwarned, notice=False)
    emulator.vanish(vanished)
    wait_until(lambda: len(gate.began()) > 3)
    gate.open()

    assert run.result(180).exit_status == 0
    rows = results(files_of(emulator).url)
    assert [(row["state"], row["attempts"], row["lost_attempts"]) for row in rows] == [
        ("done", 2, 1)
    ] * 3
    assert sorted(row["trial"] for row in rows) == sorted({*gate.began()})
    assert {(row["zone"], row["machine_type"]) for row in rows} == {(ZONE_A, "n2d-standard-2")}
    assert emulator.inventory() == []


def test_a_trial_that_keeps_being_preempted_ends_on_a_standard_vm(emulator, run_here, gate):
    run = run_here(on_demand_fallback=1, **gate.keys)
    for attempt in (1, 2):
        wait_until(lambda: len(gate.began()) == attempt)  # noqa: B023
        emulator.preempt(max(vm.name for vm in workers(emulator)))
    wait_until(lambda: len(gate.began()) == 3)
    standard = [vm.name for vm in workers(emulator) if not vm.spot]
    gate.open()

    assert run.result(180).exit_status == 0
    (row,) = results(files_of(emulator).url)
    assert ([row["host"]], row["lost_attempts"]) == (standard, 2)
    assert emulator.inventory() == []


def test_a_stockout_moves_the_run_to_the_next_zone_and_is_named(records, run_here, gate):
    records.settings.stockout_zones.add(ZONE_A)
    run_here(trials=2, cloud_compute_zone=[ZONE_A, ZONE_B], **gate.keys)
    wait_until(lambda: [vm.zone for vm in records.vms()] == [ZONE_B] * 2)
    assert f"stockout: {ZONE_A}" in wait_until(lambda: status_of(records).notes)[0]


def test_a_fleet_that_never_comes_up_ends_the_run_with_its_console(emulator, run_here, gate):
    emulator.settings.missing_images.add("absent")
    run = run_here(trials=3, image="ghcr.io/lab/absent:1", **gate.keys)
    try:
        reason = run.result(180).reason
    except DispatcherError as error:
        reason = str(error)
    assert "ghcr.io/lab/absent" in reason
    assert status_of(emulator).exit_status == 3
    assert emulator.inventory() == []


def test_after_a_sigkill_one_of_two_new_dispatchers_adopts_the_fleet(
    emulator, start, gate, tmp_path
):
    file = experiment_file(tmp_path, trials=2, max_instances=1, **gate.keys)
    gate.open(repetition=1)
    killed = start("run", file, "--here")
    await_trials(emulator, done=1, running=1)
    killed.kill()
    killed.wait()

    # As on two machines, which share no lock.
    manifest, _ = prepared(tmp_path, trials=2, max_instances=1, **gate.keys)
    with ThreadPoolExecutor(2) as pool:
        rivals = [
            pool.submit(serve, manifest, backend_for(manifest.experiment, here=True))
            for _ in range(2)
        ]
        try:
            (loser,) = wait_until(lambda: [rival for rival in rivals if rival.done()])
        finally:
            gate.open()
    rivals.remove(loser)

    assert type(loser.exception()).__name__ == "Superseded"
    assert rivals[0].result().exit_status == 0
    assert [row["attempts"] for row in results("exp")] == [1, 1]
    assert len(gate.began()) == 2
    assert len(calls(emulator, "Managers.insert")) == len(calls(emulator, "createInstances")) == 1
    assert emulator.inventory() == []


def test_a_detached_run_is_steered_through_the_bucket_and_leaves_only_results(
    emulator, gate, tmp_path
):
    (tmp_path / "data.txt").write_text("from the laptop\n")
    keys = gate.keys | {"command": f"cat data.txt; env; {gate.keys['command']}"}
    file = experiment_file(tmp_path, trials=2, max_instances=1, inputs=["data.txt"], **keys)
    dispatcher("run", file, "--detach")
    await_trials(emulator, running=1)
    assert {"firewalls", "jobs", "secrets"} <= {*kinds(emulator)}
    password = secrets.latest_version(secret_name(PROJECT, Owner("exp"))).value

    assert "bill" in dispatcher("pause", "exp").stderr
    emulator.reset(DISPATCHER_VM)
    rebooted_at = emulator.now()
    wait_until(
        lambda: (now := status_of(emulator)).updated_at > rebooted_at and now.state == "paused", 120
    )
    paused = status("exp")
    assert (paused["state"], len(paused["instances"])) == ("paused", 1)
    assert paused["estimated_spend_usd"] > 0
    dispatcher("resume", "exp")
    gate.open()

    wait_until(lambda: emulator.inventory() == [], 120)
    assert status_of(emulator).exit_status == 0
    rows = results("exp")
    assert [(row["state"], row["attempts"]) for row in rows] == [("done", 1)] * 2
    assert "from the laptop" in dispatcher("logs", "exp", rows[0]["trial"]).stdout
    downloads = (call for call in emulator.calls if call.query.get("alt") == "media")
    assert sum("inputs" in call.path and call.status != 404 for call in downloads) == 1
    written = [path.read_bytes() for path in emulator.data_dir.rglob("*") if path.is_file()]
    written.append(json.dumps([[call.query, call.body] for call in emulator.calls]).encode())
    assert not any(password.encode() in data for data in written)


def test_an_idle_vm_goes_and_a_laptop_can_pin_and_stop_the_rest(emulator, gate, tmp_path):
    manifest, store = prepared(tmp_path, trials=2, **gate.keys)
    dispatcher_vm.start(manifest, store, redis_password=None)
    await_trials(emulator, running=2)
    cpu = max(os.sched_getaffinity(0))
    dispatcher("pin", store.url, "--cpus", cpu)
    gate.open(repetition=1)
    wait_until(lambda: len(workers(emulator)) == 1)
    assert (len(gate.began()), status_of(emulator).lost_attempts) == (2, 0)

    stop_experiment("exp", tmp_path / "exp.yaml")
    assert (status_of(emulator).state, emulator.inventory()) == ("stopped", [])
    assert [(row["repetition"], row["cpus"]) for row in results(store.url)] == [(1, [cpu])]


@pytest.mark.parametrize(
    ("keys", "word"),
    [({"budget_usd": 0.5, "prices": {"spot": 100}}, "budget"), ({"deadline": 3}, "deadline")],
)
def test_the_loop_ends_a_run_at_its_limit(records, run_here, keys, word):
    ending = run_here(**keys).result(120)
    assert (ending.state, ending.exit_status, records.inventory()) == ("stopped", 3, [])
    assert word in ending.reason
    assert ending.estimated_spend_usd <= 0.5


def test_a_run_finishes_through_every_scarcity_at_once_and_says_why(
    emulator, start, gate, tmp_path
):
    settings = emulator.settings
    settings.stockout_zones.add(ZONE_A)
    settings.quota_cpus, settings.api_error_rate, settings.page_size = 6, 0.2, 1
    keys = gate.keys | {"runner_machine_type": "e2-standard-2"}
    run = start(
        "run", experiment_file(tmp_path, trials=6, cloud_compute_zone=[ZONE_A, ZONE_B], **keys)
    )

    # The quota is checked first, so it hides the stockout if the other zone uses it up sooner.
    wait_until(lambda: run.poll() is not None or "quota:" in run.log.read_text(), 150)
    gate.open()
    assert run.wait(150) == 0
    assert emulator.inventory() == []
    assert any("QUOTA_EXCEEDED" in note for note in status_of(emulator).notes)
    assert {(row["state"], row["zone"]) for row in results("exp")} == {("done", ZONE_B)}
    assert sorted(gate.began()) == sorted({*gate.began()})


def test_with_the_dispatchers_vm_deleted_every_vm_goes_at_the_deadline(emulator, gate, tmp_path):
    manifest, store = prepared(tmp_path, deadline="1h", **gate.keys)
    dispatcher_vm.start(manifest, store, redis_password=None)
    await_trials(emulator, running=1)
    Compute(PROJECT).delete(Ref(Collection.INSTANCES, DISPATCHER_VM, ZONE_A))

    emulator.advance_clock(manifest.deadline_at - emulator.now() - 10)
    assert [vm.status for vm in emulator.vms()] == ["RUNNING"]
    emulator.advance_clock(90)
    wait_until(lambda: not emulator.vms())


def test_a_dispatcher_that_cannot_set_up_says_so_and_removes_itself(emulator, tmp_path):
    emulator.settings.denied_permissions.add("compute.firewalls.create")
    manifest, store = prepared(tmp_path)
    dispatcher_vm.start(manifest, store, redis_password=None)
    wait_until(lambda: emulator.inventory() == [], 120)
    assert "compute.firewalls.create" in status_of(emulator).reason
    assert (status_of(emulator).exit_status, dispatcher_vm.await_departure(manifest)) == (3, ())


def test_a_dispatcher_whose_image_is_missing_is_found_out_by_its_console(emulator, tmp_path):
    emulator.settings.missing_images.add("-dispatcher")
    manifest, store = prepared(tmp_path, docker_registry=None, image="ghcr.io/lab/tools:1")
    dispatcher_vm.start(manifest, store, redis_password=None)
    ending = follow(manifest, backend_for(manifest.experiment), threading.Event(), None)
    assert "ghcr.io/lab/tools-dispatcher" in ending.reason
    assert (ending.exit_status, emulator.inventory()) == (3, [])


def test_stop_needs_only_a_name_and_a_project(records, open_fleet):
    inventories = []
    for name in ("2020-10-13-2", "2020-10-13"):
        fleet = open_fleet(name)
        launch_running(fleet, 2)
        fleet.close()
        inventories.append(records.inventory())

    dispatcher("stop", "2020-10-13", "--project", PROJECT)
    assert records.inventory() == inventories[0]
    assert status_of(records, "2020-10-13").state == "stopped"
    assert not status_of(records, "2020-10-13-2").has_ended
