"""All that release 0.1.0 stored opens, goes on and can be removed. See format-1/README.md."""

import csv
import json
import re
import shutil
from datetime import datetime

import pytest

import dispatcher as package
from tests.release.stored import (
    PROJECT,
    Release,
    assert_keeps,
    by_trial,
    contents,
    run_next_night,
    schedules,
)
from tests.support.cli import dispatcher
from tests.support.emulator import emulator  # noqa: F401
from tests.support.lab import Lab
from tests.support.waiting import wait_until

RELEASE = Release("format-1")
KEPT = RELEASE.folder
MADE_AT = 1_798_203_160
SCHEDULED_RUN = "leap-day-20240229-0230"


@pytest.fixture
def files(home, tmp_path):
    """Restores the local runs, and gives the folder of their experiment files."""
    shutil.copytree(KEPT / "home" / "experiments", home / "experiments")
    RELEASE.restore_names(home, "finished", "unfinished")
    with Lab(tmp_path):  # which fails if a process is left
        yield shutil.copytree(KEPT / "files", tmp_path / "files")


@pytest.fixture
def cloud(emulator, home):  # noqa: F811
    """The bucket and the schedules, at the time of their making, when no job is due."""
    shutil.copytree(KEPT / "bucket", emulator.bucket_folder("lab-bucket"))
    shutil.copytree(KEPT / "home" / "schedules", home / "schedules")
    emulator.advance_clock(MADE_AT - emulator.now())
    RELEASE.replay(emulator, "schedules.json")
    return emulator


def corrected_report(name):
    """What the release printed, but for what it had wrong in verdicts, which are not stored.

    It left failed trials out of tests, and gave each metric its own 5% chance of a false verdict.
    """
    report = json.loads(RELEASE.printed(name, "report.json"))
    if name == "finished":
        # The one failure of `long` ranks last, which makes it four against four.
        size, time = report["comparisons"]
        size.update(p_value=2 / 70, p_adjusted=2 * 2 / 70 / 0.8, trials_needed=5)
        time.update(p_value=14 / 70, p_adjusted=14 / 70 / 0.8, trials_needed=5, a12=3 / 16)
        report["caveats"][0]["text"] = (
            "1 of 8 trials failed (long: 1). A failure ranks below every success. "
            "Medians and ratios are of the successes alone."
        )
        # It also missed that `short` ran mostly on one core, and `long` on the other.
        report["caveats"].append({"kind": "uneven cores"})
    return report


def assert_opens(name):
    RELEASE.assert_status_and_rows(name)
    assert log_lines(dispatcher("logs", name).stdout) == log_lines(
        RELEASE.printed(name, "logs.txt")
    )


def log_lines(text):
    # The release called a measurement that had ended "running", which need not be kept. It named
    # the axes only of an attempt that counts, and never of a build.
    lines = [line for line in text.splitlines() if not line.startswith("==> measure-")]
    axes = {"a35b7f7b1a36a96d": "tool=short", "d23a73ecbe24860a": "tool=long"}
    axes["2b7e1ca53a69c3aa"] = "role=parent"
    unnamed = re.compile(rf"^==> \S*({'|'.join(axes)})[-\d]*(?=, attempt)")
    return [unnamed.sub(lambda title: f"{title[0]} {axes[title[1]]}", line) for line in lines]


@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_a_local_run_reads_as_it_did_and_reading_changes_nothing(files, home, name):
    assert_opens(name)
    report = dispatcher("report", name, "--json").stdout
    assert_keeps(json.loads(report), corrected_report(name))
    table = dispatcher("results", name, "--format", "csv").stdout
    assert_keeps(
        list(csv.DictReader(table.splitlines())),
        list(csv.DictReader(RELEASE.printed(name, "results.csv").splitlines())),
    )
    assert contents(home / "experiments") == contents(KEPT / "home" / "experiments")


def test_local_runs_are_listed_and_stopping_them_keeps_their_results(files):
    # The last three words are its size, with a unit, and its folder.
    assert [" ".join(line.split()[:-3]) for line in dispatcher("list").stdout.splitlines()[1:]] == [
        "finished finished 7/8 done, 1 failed",
        "unfinished interrupted 1/5 done",
    ]
    for name in ("finished", "unfinished"):
        dispatcher("stop", name)
        assert_keeps(package.Run(name).results(), RELEASE.rows(name))
    assert package.Run("finished").status()["state"] == "finished"


def test_the_unfinished_run_goes_on_from_its_checkpoint_and_counts_each_trial_once(files, home):
    dispatcher("run", files / "unfinished.yaml")
    rows = package.Run("unfinished").results()
    found = {(row["params"]["role"], row["repetition"]): row for row in rows}
    assert len(rows) == len(found)
    assert {
        key: (r["attempts"], r["lost_attempts"], r["restored"]) for key, r in found.items()
    } == {
        ("parent", 1): (1, 0, False),
        ("parent", 2): (2, 1, True),
        ("child", 2): (1, 0, False),
        ("parent", 3): (1, 0, False),
        ("parent", 4): (1, 0, False),
    }
    # Without the checkpoint's progress, trial 2 would count a file twice, or not know its child.
    assert [(row["state"], row["metrics"]) for row in rows] == [("done", {"files": 2})] * 5
    assert found["child", 2]["parent"] == found["parent", 2]["trial"]
    assert_keeps([found["parent", 1]], RELEASE.rows("unfinished"))

    (report,) = (KEPT / "home" / "experiments" / "unfinished" / "parting").iterdir()
    events = {event["kind"]: event for event in json.loads(report.read_text())["events"]}
    assert found["parent", 3]["wall_s"] == events["ended"]["outcome"]["wall_s"]
    assert found["parent", 2]["wall_s"] > events["checkpointed"]["checkpoint"]["time_s"]


def test_the_finished_run_is_extended_with_the_builds_that_it_has(files):
    dispatcher("run", files / "finished.yaml", "--set", "trials=5", exit_status=1)
    rows = by_trial(package.Run("finished").results())
    for released in RELEASE.rows("finished"):
        assert_keeps(rows.pop(released["trial"]), released)
    assert sorted((r["params"]["tool"], r["repetition"], r["metrics"]) for r in rows.values()) == [
        ("long", 5, {"bytes": 53}),
        ("short", 5, {"bytes": 40}),
    ]
    assert dispatcher("logs", "finished", "build").stdout.count("==> build") == 3


def test_the_finished_run_is_measured_again_from_its_snapshots_and_builds(files):
    lines = 'cat "$SNAPSHOT/found/numbers" "$BUILD/name" corpus/a | wc -l'
    measure = f"""measure=printf '{{"lines": %d}}' "$({lines})\""""
    dispatcher("remeasure", "finished", files / "finished.yaml", "--set", measure)
    rows = by_trial(package.Run("finished").results())
    assert rows.keys() == by_trial(RELEASE.rows("finished")).keys()
    for released in RELEASE.rows("finished"):
        row = rows[released["trial"]]
        assert_keeps(
            row, {key: released[key] for key in released.keys() - {"metrics", "snapshots"}}
        )
        if row["state"] == "done":
            others = {"short": 2, "long": 3}[row["params"]["tool"]]
            assert row["metrics"] == {"lines": row["repetition"] + others}


def test_schedules_and_their_run_read_as_they_did_and_can_be_removed(cloud, home):
    found = schedules()
    for released in json.loads(RELEASE.printed("", "schedules.json")):
        schedule = found.pop(released["name"])
        # The next time, and the slots that have been missed since, depend on the day.
        assert datetime.fromisoformat(schedule["next_at"]).strftime("%H") in ("02", "03")
        del released["next_at"]
        schedule["outcomes"] = [outcome for outcome in schedule["outcomes"] if outcome["run"]]
        assert_keeps(schedule, released)
    assert found == {}
    RELEASE.restore_names(home, SCHEDULED_RUN)
    assert_opens(SCHEDULED_RUN)
    (night,) = json.loads(dispatcher("history", "leap-day", "--json").stdout)["runs"]
    assert (night["name"], night["state"], night["done"]) == (SCHEDULED_RUN, "finished", 1)

    dispatcher("schedule", "remove", "nightly")
    assert cloud.inventory() == ["jobs/md-leap-day-f6e061fcd303f4db-schedule"]
    dispatcher("schedule", "remove", "leap-day")
    assert (cloud.inventory(), contents(home / "schedules")) == ([], {})
    assert contents(cloud.bucket_folder("lab-bucket")) == contents(KEPT / "bucket")


def test_a_stored_schedule_still_fires_and_runs(cloud):
    run_next_night(cloud, "nightly")
    outcomes = [outcome for each in schedules().values() for outcome in each["outcomes"]]
    (outcome,) = [each for each in outcomes if each["run"] not in (None, SCHEDULED_RUN)]
    assert outcome["result"] == "finished"
    (row,) = package.Run(outcome["run"]).results()
    assert (row["state"], row["metrics"]) == ("done", {"words": 5})


def test_what_a_cloud_run_left_is_found_by_its_marks_and_removed(cloud, home):
    cloud.settings.run_processes = False
    jobs = cloud.inventory()
    RELEASE.replay(cloud, "abandoned.json")
    wait_until(lambda: [vm.status for vm in cloud.vms()] == ["RUNNING"] * 2)
    assert len(cloud.inventory()) == len(jobs) + 7

    # This machine does not know the name yet, so only the marks say where the filestore is.
    dispatcher("stop", "abandoned", "--project", PROJECT)
    assert cloud.inventory() == jobs
    RELEASE.restore_names(home, "abandoned")
    run = package.Run("abandoned")
    assert run.status()["state"] == "stopped"
    assert_keeps(run.results(), RELEASE.rows("abandoned"))


def test_a_cloud_run_goes_on_with_new_vms_and_a_new_image(cloud, tmp_path):
    cloud.settings.run_processes = False
    jobs = cloud.inventory()
    RELEASE.replay(cloud, "abandoned.json")
    wait_until(lambda: [vm.status for vm in cloud.vms()] == ["RUNNING"] * 2)
    old_vms = {vm.name for vm in cloud.vms()}
    cloud.settings.run_processes = True
    # The emulator's tags never move, so this stands for pushing the tag again.
    pins = cloud.bucket_folder("lab-bucket") / "runs" / "abandoned" / "pins.json"
    pins.write_text(re.sub("sha256:[0-9a-f]+", "sha256:" + "0" * 64, pins.read_text()))

    said = dispatcher("run", KEPT / "files" / "abandoned.yaml", "--here").stderr
    assert "the workers' image of an earlier release" in said
    assert cloud.inventory() == jobs
    first, second = sorted(package.Run("abandoned").results(), key=lambda row: row["repetition"])
    assert_keeps([first], RELEASE.rows("abandoned"))
    assert (second["state"], second["lost_attempts"]) == ("done", 1)
    assert second["host"] not in old_vms
    assert second["image_digest"] in (KEPT / "bucket/runs/abandoned/pins.json").read_text()
