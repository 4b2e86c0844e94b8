"""`secrets` and `notify` on the emulator."""

import json
import os
import time

import pytest

from dispatcher.errors import UsageError
from dispatcher.fleets.gce.garbage import find_remains, remove_remains
from dispatcher.fleets.gce.inventory import USERS, secret_name
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.removal import remove_experiment
from dispatcher.schedules.jobs import find_schedules
from gcp import scheduler, secrets
from gcp.errors import CloudError
from tests.fleets.gce.world import PROJECT, experiment_file, files_of, kinds, workers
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
