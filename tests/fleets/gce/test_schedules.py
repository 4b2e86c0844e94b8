import json
from datetime import UTC, datetime, timedelta

import pytest

from dispatcher.errors import ConfigError, UsageError
from dispatcher.fleets.gce.cleanup.garbage import find_remains
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.run.end import record_failure
from dispatcher.run.serving import serve_on_vm
from dispatcher.schedules.store import ScheduleStore
from dispatcher.store import registry
from gcp.compute import Collection, Compute, Ref
from tests.fleets.gce.world import FILESTORE, PROJECT, ZONE_A, Gate, calls, experiment_file, kinds
from tests.support.cli import results
from tests.support.waiting import wait_until

VM = Ref(Collection.INSTANCES, Owner("nightly", is_schedule=True).dispatcher_vm, ZONE_A)
HOUR_S = 3600


def outcomes(command):
    (history,) = json.loads(command("schedule", "list", "--json").stdout)
    return history["outcomes"][::-1]


def boot(emulator):
    """Does in this process what the schedule's VM does first, once that VM is up."""
    wait_until(lambda: [vm.status for vm in emulator.vms()] == ["RUNNING"])
    schedule = ScheduleStore(f"{FILESTORE}/.schedules/nightly")
    return serve_on_vm._claim_run(Compute(PROJECT), VM, schedule)


def hourly_cron():
    """Its next time is half an hour away, so that real time never reaches one."""
    return f"{(datetime.now(UTC) + timedelta(minutes=30)).minute} * * * *"


@pytest.fixture
def hourly(records, command, tmp_path):
    file = experiment_file(tmp_path, "nightly", schedule=hourly_cron())
    assert "nightly runs next at" in command("schedule", "add", file).stdout
    return file


def to_next_time(emulator, command):
    (history,) = json.loads(command("schedule", "list", "--json").stdout)
    wait_s = (datetime.fromisoformat(history["next_at"]).timestamp() - emulator.now()) % HOUR_S
    emulator.advance_clock(wait_s + 1)


def test_every_minute_starts_dated_runs_that_never_overlap_until_removed(
    emulator, command, tmp_path
):
    emulator.settings.double_delivery = True
    gate = Gate(tmp_path)
    (tmp_path / "data").write_text("an input")
    keys = gate.keys | {"command": f"test -s data; {gate.keys['command']}", "inputs": ["data"]}
    command("schedule", "add", experiment_file(tmp_path, "nightly", schedule="* * * * *", **keys))
    emulator.advance_clock(60)
    wait_until(gate.began, 120)

    emulator.advance_clock(60)
    wait_until(lambda: "skipped" in [outcome["result"] for outcome in outcomes(command)])
    (first,) = [outcome for outcome in outcomes(command) if outcome["run"]]
    assert first["result"] == "running"
    assert first["run"] == f"nightly-{datetime.fromisoformat(first['due_at']):%Y%m%d-%H%M}"
    assert [call.status for call in calls(emulator, "instances.insert")].count(200) == 1

    assert command("schedule", "remove", "nightly").exit_code == 0
    gate.open()
    wait_until(lambda: emulator.inventory() == [], 120)
    assert [row["state"] for row in results(first["run"])] == ["done"]
    emulator.advance_clock(120)
    assert (emulator.inventory(), len(gate.began())) == ([], 1)


def test_a_cron_time_runs_once_through_reboots_and_late_doubles(records, command, hourly):
    to_next_time(records, command)
    manifest, _ = boot(records)
    assert boot(records)[0] == manifest

    # Stopping the run by its dated name takes the VM, and leaves the schedule.
    assert remove_experiment(PROJECT, manifest.experiment.experiment).left == ()
    assert kinds(records) == ["jobs"]
    Compute(PROJECT).insert(VM, calls(records, "instances.insert")[0].body)
    assert boot(records) is None
    Compute(PROJECT).delete(VM)

    to_next_time(records, command)
    later, _ = boot(records)
    assert later.experiment.experiment > manifest.experiment.experiment
    assert later.uid != manifest.uid


def test_missed_cron_times_and_failures_show_and_are_not_made_up(records, command, hourly):
    to_next_time(records, command)
    manifest, store = boot(records)
    record_failure(store, manifest, "the fleet is broken")
    Compute(PROJECT).delete(VM)
    records.advance_clock(3 * HOUR_S, deliver=False)
    refusal = records.faults.fail("compute.instances.insert", times=None, status=403)
    records.advance_clock(HOUR_S)
    wait_until(lambda: len(outcomes(command)) == 5 and outcomes(command)[-1]["result"] == "failed")

    seen = outcomes(command)
    assert [outcome["result"] for outcome in seen] == ["failed", *["missed"] * 3, "failed"]
    assert "the fleet is broken" in command("schedule", "list").stdout
    assert "could not create the VM" in seen[-1]["detail"]
    assert registry.locate(seen[0]["run"]).filestore == store.url
    assert (len(calls(records, "instances.insert")) - refusal.hits, records.vms()) == (1, [])


def test_adding_again_updates_the_schedule(records, command, tmp_path):
    keys = {"schedule": "30 2 * * *", "timezone": "Europe/Berlin"}
    command("schedule", "add", experiment_file(tmp_path, "nightly", **keys))
    assert kinds(records) == ["jobs", "jobs"], "the second is for the hour that the clocks skip"
    with pytest.raises(UsageError, match="already has a schedule"):
        command(
            "schedule", "add", tmp_path / "nightly.yaml", "--set", "experiment_filestore=gs://b2"
        )
    command("schedule", "add", tmp_path / "nightly.yaml", "--set", "schedule=30 4 * * *")
    assert kinds(records) == ["jobs"]
    assert '"30 4 * * *" Europe/Berlin, next at' in command("schedule", "list").stdout
    assert find_remains(PROJECT) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"schedule": "61 * * * *"},
        {"schedule": "0 0 */2 * MON"},
        {"schedule": "0 0 * * *", "timezone": "Europe/Berlim"},
        {"schedule": "0 0 * * *", "local_experiment": True},
        {},
    ],
)
def test_a_bad_schedule_is_refused_before_any_call(records, command, tmp_path, keys):
    with pytest.raises(ConfigError):
        command("schedule", "add", experiment_file(tmp_path, **keys))
    assert records.calls == []


def test_a_time_that_passes_while_a_schedule_is_added_is_neither_announced_nor_missed(
    records, command, tmp_path, monkeypatch
):
    passed = datetime.now(UTC) - timedelta(minutes=20)

    class Slow(datetime):
        @classmethod
        def now(cls, zone):
            is_armed = calls(records, "jobs.create")
            return datetime.now(zone) if is_armed else passed - timedelta(minutes=1)

    monkeypatch.setattr("dispatcher.schedules.jobs.datetime", Slow)
    file = experiment_file(tmp_path, "nightly", schedule=f"{passed.minute} * * * *")
    assert f"{passed + timedelta(hours=1):%H:%M}" in command("schedule", "add", file).stdout
    assert outcomes(command) == []
