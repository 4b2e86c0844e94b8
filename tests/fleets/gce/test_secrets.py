"""`secrets` and `notify` on the emulator."""

import json
import os
import time

import pytest

from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.gce.cleanup.garbage import find_remains, remove_remains
from dispatcher.fleets.gce.cleanup.inventory import USERS, secret_name
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.site import cloud_site
from dispatcher.schedules.jobs import find_schedules
from gcp import scheduler, secrets
from gcp.errors import CloudError
from tests.fleets.gce.world import PROJECT, await_trials, experiment_file, files_of, kinds, workers
from tests.support.cli import results
from tests.support.hook import hook  # noqa: F401
from tests.support.traces import traces
from tests.support.waiting import wait_until

TOKEN = "tok_9fK2mQx7Lw4ZbN8vR3pY"
OF_THE_SCHEDULE = secret_name(PROJECT, Owner("nightly", is_schedule=True), USERS)


def test_a_dispatcher_vm_notifies_with_no_client_and_leaves_no_secret(
    emulator,
    command,
    hook,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    monkeypatch.setenv("KEY", TOKEN)
    monkeypatch.setenv("HOOK", hook.url)
    keys = {"command": 'echo "$KEY"; exit ${#KEY}', "secrets": ["KEY", "HOOK"], "notify": "$HOOK"}
    command("run", experiment_file(tmp_path, **keys), "--detach")
    wait_until(lambda: hook.texts, 180)
    assert workers(emulator) == []
    wait_until(lambda: emulator.inventory() == [])

    (row,) = results(files_of(emulator).url)
    (message,) = hook.texts
    assert row["exit_code"] == len(TOKEN)
    assert f"1 failed: exit code {len(TOKEN)}" in message and "gs://lab-bucket/runs/exp" in message
    for value in (TOKEN, hook.path):
        assert traces(value, os.environ["DISPATCHER_HOME"], tmp_path, emulator=emulator) == []


def test_secrets_written_in_a_scheduled_file_reach_its_vms_through_secret_manager(
    emulator,
    command,
    hook,  # noqa: F811
    tmp_path,
):
    keys = {"env": {"A_TOKEN": TOKEN}, "command": "echo $A_TOKEN; exit ${#A_TOKEN}"}
    file = experiment_file(tmp_path, "nightly", schedule="* * * * *", notify=hook.url, **keys)
    command("schedule", "add", file)
    file.unlink()
    emulator.advance_clock(61)
    wait_until(lambda: hook.texts, 180)
    assert f"exit code {len(TOKEN)}" in hook.texts[0]
    for value in (TOKEN, hook.path):
        assert traces(value, os.environ["DISPATCHER_HOME"], tmp_path, emulator=emulator) == []


@pytest.mark.parametrize("way", ["stop", "gc"])
def test_the_secret_goes_with_a_run_that_never_ended(records, command, tmp_path, monkeypatch, way):
    file = experiment_file(tmp_path, secrets=["KEY"])
    with pytest.raises(UsageError, match="KEY is not set"):
        command("run", file, "--detach")
    assert list(records.calls) == []

    monkeypatch.setenv("KEY", TOKEN)
    command("run", file, "--detach")
    assert kinds(records).count("secrets") == 1
    if way == "stop":
        assert remove_experiment(PROJECT, "exp").left == ()
    else:
        records.vanish(wait_until(records.vms)[0].name)
        files_of(records).delete("status.json")
        command("gc", "--project", PROJECT)
    assert records.inventory() == []


def test_a_schedule_keeps_its_current_secrets_and_no_others(
    records, command, tmp_path, monkeypatch
):
    def add(**keys):
        command(
            "schedule", "add", experiment_file(tmp_path, "nightly", schedule="0 0 29 2 *", **keys)
        )

    for value in (TOKEN, TOKEN, "rotated"):
        monkeypatch.setenv("KEY", value)
        add(secrets=["KEY"])
    assert json.loads(secrets.read_secret(f"{OF_THE_SCHEDULE}/versions/2")) == {"KEY": "rotated"}
    with pytest.raises(CloudError, match="DESTROYED"):
        secrets.read_secret(f"{OF_THE_SCHEDULE}/versions/1")
    assert traces(TOKEN, tmp_path, emulator=records) == []
    remove_experiment(PROJECT, "nightly")
    assert find_remains(PROJECT, time.time() + 3600) == []
    assert kinds(records) == ["jobs", "secrets"]

    add()
    assert kinds(records) == ["jobs"]
    add(secrets=["KEY"])
    command("schedule", "remove", "nightly")
    assert kinds(records) == []

    add(secrets=["KEY"])
    scheduler.delete_job(find_schedules(PROJECT)[0].jobs[0]["name"])
    assert find_remains(PROJECT) == [], "its jobs may be about to be made"
    (remains,) = find_remains(PROJECT, time.time() + 3600)
    remove_remains(PROJECT, remains)
    assert kinds(records) == []


def test_only_a_file_with_secrets_needs_the_permissions_for_them(
    records, command, tmp_path, monkeypatch
):
    monkeypatch.setenv("KEY", TOKEN)
    denied = records.settings.denied_permissions
    denied |= {"secretmanager.versions.destroy", "secretmanager.versions.list"}
    assert command("doctor", experiment_file(tmp_path)).exit_code == 0
    said = command("doctor", experiment_file(tmp_path, secrets=["KEY"])).stdout
    assert "you lack secretmanager.versions.destroy" in said

    denied.add("secretmanager.secrets.delete")
    keys = {"schedule": "0 0 29 2 *"}
    for _ in range(2):
        assert command("schedule", "add", experiment_file(tmp_path, **keys)).exit_code == 0
    assert command("schedule", "remove", "exp").exit_code == 0
    command("schedule", "add", experiment_file(tmp_path, secrets=["KEY"], **keys))
    with pytest.raises(DispatcherError, match=r"secretmanager\.secrets\.delete"):
        command("schedule", "remove", "exp")


def test_a_rotated_secret_replaces_the_workers_and_keeps_the_results(
    emulator, command, run_here, gate, tmp_path, monkeypatch
):
    keys = gate.keys | {"secrets": ["KEY"], "trials": 2, "max_instances": 1}
    keys["command"] = f'echo ${{#KEY}} >> "$GATE/lengths"; {keys["command"]}'
    monkeypatch.setenv("KEY", TOKEN)
    gate.open(1)
    command("run", experiment_file(tmp_path, **keys), "--detach")
    await_trials(emulator, done=1, running=1)
    wait_until(lambda: len(gate.began()) == 2)
    emulator.vanish(next(vm.name for vm in emulator.vms() if not vm.group))

    monkeypatch.setenv("KEY", f"{TOKEN}-2")
    status = run_here(**keys)
    wait_until(lambda: len(gate.began()) == 3, 120)
    gate.open()
    assert status.result(120).trials.done == 2
    assert (tmp_path / "lengths").read_text().split() == ["24", "24", "26"]
    assert len({row["env_digest"] for row in results(files_of(emulator).url)}) == 1
    assert emulator.inventory() == []


@pytest.mark.parametrize(
    ("status", "said"), [(403, "cannot read `secrets`"), (404, "failed before starting any trial")]
)
def test_a_secret_that_workers_cannot_read_ends_the_run_and_leaves_nothing(
    emulator, run_here, monkeypatch, status, said
):
    def set_up_and_lose_secrets(*arguments, **keywords):
        site = cloud_site(*arguments, **keywords)
        emulator.faults.fail("secretmanager.*.access", status=status, times=None)
        return site

    monkeypatch.setattr("dispatcher.fleets.gce.backend.cloud_site", set_up_and_lose_secrets)
    monkeypatch.setenv("KEY", TOKEN)
    ended = run_here(secrets=["KEY"], max_instances=1).result(120)
    assert (ended.state, ended.trials.done, ended.trials.failed) == ("stopped", 0, 0)
    assert said in ended.reason
    assert emulator.inventory() == []
