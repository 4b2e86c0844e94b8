"""All that release 0.2.0 stored opens, goes on and can be removed. See format-2/README.md."""

import json
import shutil
import subprocess

import pytest

import dispatcher as package
from dispatcher.series.summarising import file_digest
from dispatcher.store.manifest import read_manifest
from measurer.shared.stored.filestore import FolderStore
from tests.release.stored import (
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

RELEASE = Release("format-2")
KEPT = RELEASE.folder
MADE_AT = 1_798_713_444
NIGHTS = ("parser-20261231-1036", "parser-20261231-1037")
SEARCH = "parser-bisect-5b3ab631"
RUNS = ("paired", "failures", *NIGHTS, SEARCH)


@pytest.fixture
def files(home, tmp_path):
    """Restores the local runs, and gives the folder of their experiment files."""
    shutil.copytree(KEPT / "home" / "experiments", home / "experiments")
    RELEASE.restore_names(home, *RUNS)
    RELEASE.restore(home, "series/parser.json")
    with Lab(tmp_path):  # which fails if a process is left
        yield shutil.copytree(KEPT / "files", tmp_path / "files")


@pytest.fixture
def commit(tmp_path, monkeypatch):
    """Lets git find the repository under its stored URL, and gives a revision's commit."""
    clone = tmp_path / "parser"
    subprocess.run(["git", "clone", "-q", "--bare", KEPT / "parser.bundle", clone], check=True)
    settings = tmp_path / "gitconfig"
    settings.write_text(f'[url "file://{clone}"]\ninsteadOf = file:///srv/fixtures/parser\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("HOOK", "http://127.0.0.1:9/never-called")
    return lambda revision: subprocess.check_output(
        ["git", "-C", clone, "rev-parse", revision], text=True
    ).strip()


@pytest.fixture
def cloud(emulator, home):  # noqa: F811
    shutil.copytree(KEPT / "bucket", emulator.bucket_folder("lab-bucket"))
    shutil.copytree(KEPT / "home" / "schedules", home / "schedules")
    emulator.advance_clock(MADE_AT - emulator.now())
    RELEASE.replay(emulator, "schedules.json")
    return emulator


def rows_that_keep_the_released(name):
    rows = by_trial(package.Run(name).results())
    for released in RELEASE.rows(name):
        assert_keeps(rows[released["trial"]], released)
    return list(rows.values())


def history():
    return json.loads(dispatcher("history", "parser", "--json").stdout)


def released_history(home):
    return json.loads(RELEASE.printed("", "history.json").replace("/srv/fixtures/home", str(home)))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reads_as_it_did_and_reading_changes_nothing(files, home, name):
    RELEASE.assert_status_and_rows(name)
    assert dispatcher("logs", name).stdout == RELEASE.printed(name, "logs.txt")
    if name in ("paired", *NIGHTS):
        report = json.loads(dispatcher("report", name, "--json").stdout)
        released = json.loads(RELEASE.printed(name, "report.json"))
        assert_keeps(report, released)
    assert contents(home / "experiments") == contents(KEPT / "home" / "experiments")


def test_the_paired_run_goes_on_with_its_builds_and_counts_each_trial_once(files, home):
    dispatcher("run", files / "paired.yaml")
    rows = rows_that_keep_the_released("paired")
    # A cost is 75 times the factor from the second step, plus 76 from the first step's script.
    assert {(row["params"]["factor"], row["metrics"]["cost"]) for row in rows} == {
        ("2", 226),
        ("3", 301),
    }
    assert len({(row["params"]["factor"], row["repetition"]) for row in rows}) == len(rows)
    (comparison,) = json.loads(dispatcher("report", "paired", "--json").stdout)["comparisons"]
    assert comparison["verdict"] == "worse"
    assert dispatcher("logs", "paired", "build").stdout.count("==> build") == 3
    stored = FolderStore(home / "experiments" / "paired")
    assert (read_manifest(stored).experiment.layouts, comparison["layouts"]) == ("as-built", 1)


def test_a_new_variant_of_the_paired_run_builds_on_its_stored_first_step(files):
    dispatcher("run", files / "paired.yaml", "--set", "matrix.factor=[2, 3, 4]")
    rows = rows_that_keep_the_released("paired")
    assert {(row["params"]["factor"], row["metrics"]["cost"]) for row in rows} == {
        ("2", 226),
        ("3", 301),
        ("4", 376),
    }


def test_each_kind_of_failure_is_kept_and_can_be_tried_again(files):
    dispatcher("run", files / "failures.yaml", exit_status=1)
    before = rows_that_keep_the_released("failures")
    dispatcher("run", files / "failures.yaml", "--retry-failed", exit_status=1)
    after = package.Run("failures").results()
    states = [{row["trial"]: row["state"] for row in rows} for rows in (before, after)]
    assert (len(after), states[0]) == (6, states[1])
    old_launch = before[0]["launch"]
    assert [row["params"]["way"] for row in after if row["launch"] == old_launch] == ["none"]


def test_the_series_reads_as_it_did_and_goes_on_from_its_last_night(files, home, commit):
    released = released_history(home)
    assert_keeps(history(), released)

    dispatcher("run", files / "parser.yaml", "--dated")
    found = history()
    nights = {run["name"]: run for run in found["runs"]}
    assert_keeps([nights.pop(name) for name in NIGHTS], released["runs"])
    (third,) = nights.values()
    assert third["revisions"] == {"last-run": commit("c7"), "main": commit("c9")}
    assert third["gate"] == "pass"
    assert [total["runs"] for total in found["totals"]] == [3]


def test_a_stored_night_is_still_known_to_be_of_the_same_file():
    stored = KEPT / "home" / "experiments"
    summary = json.loads((stored / ".series" / "parser" / "20261231-1037.json").read_text())
    assert file_digest(read_manifest(FolderStore(stored / NIGHTS[1]))) == summary["file_digest"]


def test_a_stored_default_of_notify_on_is_todays_and_a_chosen_one_stays(tmp_path):
    stored = shutil.copytree(KEPT / "home" / "experiments" / NIGHTS[1], tmp_path / "run")
    assert "undecided" in read_manifest(FolderStore(stored)).experiment.notify_on
    manifest = json.loads((stored / "experiment.json").read_text())
    manifest["source"] += "notify_on: [regression, failure]\n"
    (stored / "experiment.json").write_text(json.dumps(manifest))
    assert "undecided" not in read_manifest(FolderStore(stored)).experiment.notify_on


def test_the_series_goes_on_under_last_change_from_its_failed_gate(files, commit):
    file = files / "parser.yaml"
    file.write_text(file.read_text().replace("last-run", "last-change"))
    dispatcher("run", file, "--dated")
    (night,) = [run for run in history()["runs"] if run["name"] not in NIGHTS]
    assert night["revisions"] == {"last-change": commit("c7"), "main": commit("c9")}


def test_a_night_that_is_run_again_keeps_its_gate_and_notifies_nobody_again(
    files, commit, tmp_path
):
    subprocess.run(["git", "-C", tmp_path / "parser", "branch", "-f", "main", "c7"], check=True)
    done = dispatcher("run", files / "parser.yaml", "--name", NIGHTS[1], exit_status=4)
    assert "notif" not in done.stdout + done.stderr
    assert len(rows_that_keep_the_released(NIGHTS[1])) == 16


def test_the_bisection_goes_on_and_names_the_commit(files, commit):
    done = dispatcher("bisect", files / "parser.yaml", "--good", "c1", "--bad", "c9", "--json")
    answer = json.loads(done.stdout)
    assert (answer["experiment"], answer["culprit"]) == (SEARCH, commit("c6"))
    assert len(rows_that_keep_the_released(SEARCH)) > len(RELEASE.rows(SEARCH))
    # The sixth is c8, which changes one of the culprit's files.
    assert dispatcher("logs", SEARCH, "build").stdout.count("==> build") == 6


def test_the_runs_are_removed_whole_and_the_series_keeps_its_summaries(files, home):
    dispatcher("rm", "--yes", *RUNS)
    assert [path.name for path in (home / "experiments").iterdir()] == [".series"]
    assert contents(home / "names") == {}
    assert [run["gate"] for run in history()["runs"]] == ["pass", "fail"]


def test_the_schedule_reads_as_it_did_and_is_removed_with_its_secret(cloud, home):
    (released,) = json.loads(RELEASE.printed("", "schedules.json"))
    # The next time, and the slots that have been missed since, depend on the day.
    del released["next_at"], released["outcomes"]
    assert_keeps(schedules()["licensed"], released)
    assert [item.partition("/")[0] for item in cloud.inventory()] == ["jobs", "secrets"]

    dispatcher("schedule", "remove", "licensed")
    assert (cloud.inventory(), contents(home / "schedules")) == ([], {})


def test_the_schedule_still_fires_and_its_run_gets_the_secret(cloud):
    run_next_night(cloud, "licensed")
    (outcome,) = [each for each in schedules()["licensed"]["outcomes"] if each["run"]]
    assert outcome["result"] == "finished"
    (row,) = package.Run(outcome["run"]).results()
    assert (row["state"], row["metrics"]) == ("done", {"letters": len("made-up-Licence-0042")})
    assert "made-up" not in dispatcher("logs", outcome["run"]).stdout


def test_adding_the_schedule_again_asks_once_for_new_images(cloud, monkeypatch):
    monkeypatch.setenv("LICENCE", "made-up-Licence-0043")
    before, add = cloud.inventory(), ("schedule", "add", KEPT / "files" / "licensed.yaml")
    assert "`dispatcher image FILE`" in dispatcher(*add).stderr
    assert "`dispatcher image FILE`" not in dispatcher(*add).stderr
    assert cloud.inventory() == before
