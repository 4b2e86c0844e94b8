"""The runs here are prepared and given rows, and no trial runs."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.run import dated
from dispatcher.run.end import record_end, summarised
from dispatcher.run.start import Options, start
from dispatcher.series import places
from dispatcher.series.store import Series
from dispatcher.series.trends import trends_of
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.status import read_status
from measurer.shared.results import Row
from tests.support.hook import hook  # noqa: F401
from tests.support.in_process import command
from tests.support.lab import Lab
from tests.support.repositories import Repo

KEYS = {
    "repository": "project",
    "matrix": {"revision": ["last-run", "main"]},
    "build": [{"per": ["revision"], "command": "touch $BUILD/built"}],
    "command": "true",
    "trials": 4,
}


def night(file, main=1.0, *, state="finished", has_summary=True, restart=None):
    """Gives its `last-run`, its filestore and its warnings. A time of None is a failure."""
    begin, options = start if restart else dated.start_dated, Options(restart=bool(restart))
    launch = begin(load_experiment(file, name=restart), options, (told := []).append)
    launch.backend.folder.unlock()
    ledger = Ledger(store := launch.backend.entry.open(), "test")
    ledger.replay()
    for value, time in {"last-run": 1.0, "main": main}.items():
        for n in range(4):
            ended = {"state": "done" if time else "failed", "wall_s": time, "repetition": n + 1}
            ledger.add(Result(row=Row(trial=f"{value}-{n}", params={"revision": value}, **ended)))
    ledger.commit()
    status = record_end(store, replace(read_status(store), state=state))
    if has_summary:
        summarised(store, launch.manifest, status)
    return launch.manifest.experiment.revisions["last-run"].commit, store, told


def test_last_run_passes_over_no_commit_and_is_never_one_that_failed(tmp_path, monkeypatch):
    moments = (datetime(2027, 1, 10, 2, 30, second, tzinfo=UTC) for second in range(60))
    monkeypatch.setattr(dated, "datetime", type("Clock", (), {"now": lambda _: next(moments)}))
    file, repo = Lab(tmp_path).write(**KEYS), Repo(tmp_path / "project")
    first = repo.commit("One")
    repo.commit("Two")
    assert night(file, state="interrupted")[0] == first
    third = repo.commit("Three")
    assert night(file, 1.5, has_summary=False)[0] == first
    repo.commit("Broken")
    assert night(file, None)[0] == third
    mended = repo.commit("Mended")
    last_run, store, _ = night(file, 2.0)
    assert last_run == third

    with pytest.raises(UsageError, match=r"lab is a series, with its history in .*/\.series/lab"):
        command("rm", "lab")
    command("rm", store.url)
    assert not store.exists("experiment.json")
    shutil.rmtree(repo.path)
    repo = Repo(repo.path)
    other = repo.commit("Another history")
    repo.commit("And on")
    last_run, _, [warning] = night(file)
    assert last_run == other
    assert mended[:12] in warning

    runs = places.recall("lab").summaries()
    endings = ("", "-2", "-3", "-4", "-5")
    assert [run.name for run in runs] == [f"lab-20270110-0230{ending}" for ending in endings]
    assert [run.state for run in runs] == ["interrupted", *["finished"] * 4]
    assert [total.ratio for total in trends_of(runs[:4])[0].totals] == [3.0]
    assert trends_of(runs)[0].totals == []


def test_a_run_that_starts_over_or_is_damaged_passes_over_no_commit(tmp_path):
    file, repo = Lab(tmp_path).write(**KEYS), Repo(tmp_path / "project")
    first = repo.commit("One")
    repo.commit("Two")
    name = Path(night(file)[1].url).name
    third = repo.commit("Three")
    assert night(file, restart=name)[0] == first

    repo.commit("Four")
    name = Path(night(file, state="interrupted")[1].url).name
    fifth = repo.commit("Five")
    assert night(file, 2.0, restart=name)[0] == third

    for damaged in ("experiment.json", "ledger/*.gz"):
        repo.commit("And on")
        last_run, store, _ = night(file, has_summary=False)
        assert last_run == fifth
        next(Path(store.url).glob(damaged)).write_text("damaged")
    (Path(store.url).parent / ".series/lab/.DS_Store").touch()
    assert night(file)[0] == fifth
    runs = places.recall("lab").summaries()
    assert ["damaged" in run.reason for run in runs] == [False, False, True, True, False]
    assert runs[1].comparisons[0].ratio == 2


def test_a_run_that_cannot_start_is_told_of_and_leaves_nothing(tmp_path, hook):  # noqa: F811
    file = Lab(tmp_path).write(**KEYS, notify=hook.url, experiment_filestore="runs")
    with pytest.raises(UsageError, match="cannot read"):
        night(file)
    [message] = hook.texts
    assert "cannot read" in message
    assert list((tmp_path / "runs").rglob("*.json")) == []


def test_an_emulated_run_goes_on_by_its_whole_name(tmp_path):
    file, repo = Lab(tmp_path).write(**KEYS), Repo(tmp_path / "project")
    repo.commit("One")
    repo.commit("Two")
    options = Options(emulate=True)
    first = dated.start_dated(load_experiment(file, target="emulate"), options, print)
    first.backend.folder.unlock()
    repo.commit("Three")
    loaded = load_experiment(file, name=first.backend.entry.name, target="emulate")
    again = start(loaded, options, print)
    again.backend.folder.unlock()
    assert again.backend.entry == first.backend.entry
    assert (again.manifest.experiment, again.manifest.series) == (first.manifest.experiment, "lab")


def test_a_run_whose_dispatcher_died_here_is_interrupted_at_once(tmp_path):
    file = Lab(tmp_path).write(command="true")
    launch = dated.start_dated(load_experiment(file), Options(), print)
    assert [run.state for run in places.recall("lab").summaries()] == ["running"]
    launch.backend.folder.unlock()
    assert [run.state for run in places.recall("lab").summaries()] == ["interrupted"]


def test_a_try_on_the_emulator_leaves_the_real_series_its_name(tmp_path, monkeypatch):
    file = Lab(tmp_path).write(command="true")
    real = dated.start_dated(load_experiment(file), Options(), print)
    real.backend.folder.unlock()
    folder = real.backend.entry.filestore.rpartition("/")[0]
    loaded = load_experiment(file, target="emulate")
    dated.start_dated(loaded, Options(emulate=True), print).backend.folder.unlock()
    monkeypatch.delenv("DISPATCHER_GCP_ENDPOINT")  # nothing below opens a connection
    assert places.recall("lab").results_url == folder

    with monkeypatch.context() as shell:
        shell.setenv("DISPATCHER_GCP_ENDPOINT", "http://127.0.0.1:1")
        for name in ("lab", "other"):
            places.remember(Series("gs://bucket/runs", name))
        assert places.recall("lab").results_url == "gs://bucket/runs"
    assert places.recall("lab").results_url == folder
    with pytest.raises(UsageError, match="is on an emulator"):
        places.recall("other")


def test_a_series_its_run_and_its_file_are_told_apart(tmp_path):
    file = Lab(tmp_path).write(command="true")
    launch = dated.start_dated(load_experiment(file), Options(), print)
    launch.backend.folder.unlock()
    run = launch.backend.entry.name
    for words, said in {
        ("report", "lab"): f"lab is a series\n.* such as {run};",
        ("history", run): "leave out the date and time, as in 'lab'",
        ("history", "lab.yaml"): "not its file",
    }.items():
        with pytest.raises(UsageError, match=said):
            command(*words)
