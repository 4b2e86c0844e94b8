"""What successive gated nights tell, and how they move their series. No trial runs."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from dispatcher.config import load_experiment
from dispatcher.config.secret_values import in_shell
from dispatcher.run import hook as posting
from dispatcher.run.dated import start_dated
from dispatcher.run.end import announced, record_end, summarised
from dispatcher.run.start import Options
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.status import read_status
from measurer.shared.results import Row
from tests.support.hook import hook  # noqa: F401
from tests.support.lab import Lab
from tests.support.repositories import Repo

PAIRS = 30


class Night(NamedTuple):
    baseline: str
    warnings: list[str]


class Guarded:
    def __init__(self, folder, chat):
        self.folder, self.chat, self.repo = folder, chat, Repo(folder / "project")
        self.lab, self.times = Lab(folder), {}
        self.first = self.commit(1.0)

    def commit(self, time):
        commit = self.repo.commit(f"number {len(self.times)}", time=time)
        self.times[commit] = time
        return commit

    def night(self, *values, noise=0.0, state="finished", failing=None, **keys):
        values = values or ("last-run", "main")
        keys = {
            "repository": "project",
            "matrix": {"revision": list(values)},
            "build": [{"per": ["revision"], "command": "touch $BUILD/built"}],
            "command": "true",
            "trials": "auto",
            "max_trials": PAIRS,
            "threshold": "3%",
            "gate": True,
            "notify": self.chat.url,
            "experiment_filestore": "runs",
        } | keys
        loaded = load_experiment(self.lab.write(**keys))
        launch = start_dated(loaded, Options(), (told := []).append)
        launch.backend.folder.unlock()
        manifest, store = launch.manifest, launch.backend.entry.open()
        commits = [manifest.experiment.revisions[value].commit for value in values]
        (ledger := Ledger(store, "test")).replay()
        for n in range(1, PAIRS + 1):
            for value, commit, factor in zip(
                values, commits, (1, 1 + noise * (-1) ** n), strict=True
            ):
                ended = {"state": "done", "wall_s": self.times[commit] * factor, "repetition": n}
                if value == failing:
                    ended = {"state": "failed", "reason": "exit status 1", "repetition": n}
                ledger.add(
                    Result(row=Row(trial=f"{value}-{n}", params={"revision": value}, **ended))
                )
        ledger.commit()
        status = replace(read_status(store), state=state)
        move_on = partial(summarised, store, manifest, status)
        record_end(
            store,
            announced(store, manifest, status, in_shell(manifest.experiment), once_owed=move_on),
        )
        return Night(commits[0], told)

    @property
    def headlines(self):
        return [text.partition("` ")[2].partition("\n")[0] for text in self.chat.texts]


@pytest.fixture
def series(tmp_path, hook, monkeypatch):  # noqa: F811
    """After one night that passed."""
    monkeypatch.setattr(posting, "PAUSE_S", 0)
    guarded = Guarded(tmp_path, hook)
    guarded.judged = guarded.commit(1.0)
    guarded.night()
    return guarded


def test_an_undecided_night_is_told_of_and_its_commit_is_judged_again(series):
    series.commit(1.08)
    series.night(noise=0.3)
    assert series.night().baseline == series.judged
    assert series.headlines == ["left its gate undecided.", "failed its gate."]


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_next_run_sends_what_was_not_delivered(series, monkeypatch, is_killed):
    slow = series.commit(1.5)
    if is_killed:
        with monkeypatch.context() as killed, pytest.raises(SystemExit):
            killed.setattr(posting, "post", lambda *_: sys.exit())
            series.night()
    else:
        series.chat.answers = [503] * 9
        series.night()
        assert "not delivered" in series.night().warnings[0]
    assert series.headlines == []
    for _ in range(2):
        series.commit(1.5)
        slow, baseline = series.repo.git("rev-parse", "HEAD"), slow
        assert series.night().baseline == baseline
        assert series.headlines == ["failed its gate."]


def test_small_steps_add_up_against_last_change_and_an_improvement_moves_it(series):
    times = (1.01, 1.02, 1.035, 1.04, 0.9, 0.91)
    commits, baselines = [], []
    for time in times:
        commits.append(series.commit(time))
        baselines.append(series.night("last-change", "main").baseline)
    assert baselines == [series.first] * 3 + [commits[2]] * 2 + [commits[4]]
    assert series.headlines == ["failed its gate."]


@pytest.mark.parametrize("moving", ["last-run", "last-change"])
@pytest.mark.parametrize("how", ["by name", "checked out", "tags"])
def test_a_run_of_another_branch_or_of_old_tags_does_not_move_the_series(series, moving, how):
    main = "HEAD" if how == "checked out" else "main"
    series.repo.git("tag", "v1", series.commit(3.0))
    series.repo.git("tag", "v2", series.commit(2.0))
    judged = series.commit(0.5)
    series.night(moving, main)
    series.repo.git("checkout", "--quiet", "-b", "side")
    series.commit(2.0)
    series.night(*{"by name": (moving, "side"), "tags": ("v1", "v2")}.get(how, (moving, main)))
    series.repo.git("checkout", "--quiet", "v2")
    series.night(moving, "HEAD")
    series.repo.git("checkout", "--quiet", "main")
    series.commit(0.75)
    series.chat.texts.clear()
    assert series.night(moving, main).baseline == judged
    assert series.headlines == ["failed its gate."]


def test_after_a_force_push_no_search_is_offered_from_a_commit_that_a_clone_lacks(series):
    series.repo.git("reset", "--quiet", "--hard", "HEAD^")
    series.commit(1.5)
    assert series.night().baseline == series.judged
    series.commit(2.0)
    series.night()
    assert ["dispatcher bisect" in text for text in series.chat.texts] == [False, True]


def test_a_shallow_clone_goes_on_from_the_stored_checkout(series):
    series.night("last-run", "HEAD")
    series.commit(1.5)
    clone = ["git", "clone", "--quiet", "--depth=1", Path(series.repo.path).as_uri(), "shallow"]
    subprocess.run(clone, cwd=series.folder, check=True)
    assert series.night("last-run", "HEAD", repository="shallow").baseline == series.judged


@pytest.mark.parametrize("moving", ["last-run", "last-change"])
def test_a_side_branch_in_a_shallow_clone_does_not_move_the_series(series, moving):
    def night_of(branch):
        folder = f"shallow-{len(series.times)}"
        clone = ["git", "clone", "--quiet", "--depth=1", f"--branch={branch}"]
        subprocess.run(
            [*clone, Path(series.repo.path).as_uri(), folder], cwd=series.folder, check=True
        )
        return series.night(moving, "HEAD", repository=folder)

    judged = series.commit(0.5)
    series.night(moving, "HEAD")
    series.repo.git("checkout", "--quiet", "-b", "side")
    series.commit(2.0)
    assert night_of("side").baseline == judged
    series.repo.git("checkout", "--quiet", "main")
    series.commit(0.75)
    assert night_of("main").baseline == judged


@pytest.mark.parametrize("moving", ["last-run", "last-change"])
def test_a_baseline_is_given_up_only_if_it_fails_on_two_nights_in_a_row(series, moving):
    series.commit(1.5)
    baseline = series.night(moving, "main", failing=moving).baseline
    assert series.night(moving, "main").baseline == baseline
    assert series.headlines[-1] == "failed its gate."
    later = series.commit(1.5)
    baselines = [series.night(moving, "main", failing=moving).baseline for _ in range(3)]
    assert baselines[0] == baselines[1] != baselines[2] == later


def test_a_series_that_keeps_judging_nothing_says_so(series):
    series.commit(1.5)
    assert not any(series.night(state="interrupted").warnings for _ in range(5))
    [warning] = series.night(state="interrupted").warnings
    assert series.headlines == ["has judged no commit in its last 5 runs."]
    assert series.headlines[0] in warning
