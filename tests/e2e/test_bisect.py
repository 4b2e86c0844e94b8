"""`dispatcher bisect`, on a metric with no noise."""

import json
import os
import shlex
import shutil
import signal
import subprocess

import pytest

from dispatcher.store import registry
from tests.support.cli import COMMAND, dispatcher
from tests.support.lab import HOLD
from tests.support.repositories import Repo
from tests.support.waiting import wait_until

BUILD = """
echo "$COMMIT" >> "$SYNC/builds"
grep -q . "$SOURCE/cost"
cp "$SOURCE/cost" "$BUILD"
"""
# The commit that costs 101 is the last to be tried.
TRIAL = f"""
read -r cost < "$BUILD/cost" || true
if [ "$cost" = 101 ]; then echo >> "$SYNC/held" x; {HOLD}; fi
[ "$input" = "it's" ] || cost=100
echo "BenchmarkParse/n=1 1 $cost ns/op"
echo "BenchmarkOther 1 7 ns/op"
"""


def test_a_failed_gate_gives_the_command_which_resumes_and_steps_past_a_broken_commit(lab):
    repo = Repo(lab.folder / "repo")
    costs = [100, 101, "", 130, 130]
    commits = [repo.commit(f"number {n}", cost=cost) for n, cost in enumerate(costs)]
    repo.commit("number 5", cost=130)
    lab.write(
        repository="repo",
        matrix={"revision": [commits[0], "main"], "input": ["other", "it's"]},
        build=[{"command": BUILD, "per": ["revision"]}],
        command=TRIAL,
        harness="go",
        trials="auto",
        gate=True,
        min_trials=8,
    )
    told = lab.run("--set", "threshold=5%", exit_status=4).stdout
    rows = lab.rows()
    (lab.sync / "builds").unlink()
    program, *words = shlex.split(told.partition("To find the commit: ")[2])
    assert (program, *words[:4]) == ("dispatcher", "bisect", str(lab.file), "--set", "threshold=5%")
    assert words[-2:] == ["--where", "input=it's"]

    with subprocess.Popen([*COMMAND, *words, "--json"], stdout=subprocess.PIPE) as process:
        wait_until(lambda: lab.lines("held") or process.poll() is not None, 120)
        process.send_signal(signal.SIGINT)
        so_far = json.loads(process.communicate()[0])
    assert (process.returncode, so_far["culprit"]) == (130, None)
    assert so_far["range"] == [commits[0], commits[3]]

    lab.open_gate()
    found = json.loads(dispatcher(*words, "--json", exit_status=5).stdout)
    assert (found["culprit"], found["range"]) == (None, [commits[1], commits[3]])
    assert (found["skipped"], found["where"]) == ([commits[2]], {"input": "it's"})
    assert sorted(lab.lines("builds")) == sorted([*commits[:4], repo.git("rev-parse", "main")])
    assert lab.rows() == rows
    assert {entry.name for entry in registry.entries()} == {"lab", found["experiment"]}
    assert "has no report" in dispatcher("report", found["experiment"], exit_status=2).stderr


def test_a_commit_that_git_cannot_check_out_is_stepped_past_also_on_resuming(lab):
    repo = Repo(lab.folder / "repo")
    good = repo.commit("good", cost=100)
    (repo.path / "gone").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{good[::-1]},gone")
    modules = f'[submodule "gone"]\npath = gone\nurl = {lab.folder}/nowhere\n'
    broken = repo.commit("a submodule that is gone", **{".gitmodules": modules})
    repo.git("rm", "--quiet", "--cached", "gone")
    repo.commit("without it")
    culprit = repo.commit("slower", cost=130)
    lab.write(
        repository="repo",
        matrix={"revision": ["main"]},
        build=[{"command": BUILD, "per": ["revision"]}],
        command='read -r cost < "$BUILD/cost" || echo "BenchmarkParse 1 $cost ns/op"',
        harness="go",
    )
    for said in (f"cannot read file://{lab.folder}/nowhere", "No trial ran now"):
        done = dispatcher("bisect", lab.file, "--good", good, "--bad", "main", "--json")
        found = json.loads(done.stdout)
        assert (found["culprit"], found["skipped"]) == (culprit, [broken])
        assert said in done.stderr
    assert len(lab.lines("builds")) == 3


def test_a_metric_is_bisected_under_its_own_threshold(lab):
    repo = Repo(lab.folder / "repo")
    good, bad = repo.commit("good", cost=100), repo.commit("slower", cost=103)
    lab.write(
        repository="repo",
        matrix={"revision": [good, "main"]},
        build=[{"command": BUILD, "per": ["revision"]}],
        command='read -r cost < "$BUILD/cost" || echo "BenchmarkParse 1 $cost ns/op"',
        harness="go",
        trials="auto",
        threshold="20%",
        metrics={"* ns/op": {"threshold": "2%"}},
    )
    asked = ("--good", good, "--bad", "main", "--metric", "BenchmarkParse ns/op", "--json")
    assert json.loads(dispatcher("bisect", lab.file, *asked).stdout)["culprit"] == bad


def history_of(lab, costs):
    repo = Repo(lab.folder / "repo")
    commits = [repo.commit(f"number {n}", cost=cost) for n, cost in enumerate(costs)]
    lab.write(
        repository="repo",
        matrix={"revision": ["main"]},
        build=[{"command": BUILD, "per": ["revision"]}],
        command='read -r cost < "$BUILD/cost" || echo "BenchmarkParse 1 $cost ns/op"',
        harness="go",
    )
    return commits, ("bisect", lab.file, "--good", commits[0], "--bad", "main", "--json")


def test_a_slow_commit_that_was_reverted_is_not_blamed_for_a_later_one(lab):
    commits, words = history_of(lab, [100, 130, 130, 100, 130])
    for _ in range(2):
        assert json.loads(dispatcher(*words).stdout)["culprit"] == commits[4]


@pytest.mark.parametrize(
    ("fails_on", "said"),
    [("pack-objects", "Connection refused"), ("{middle}", "No space left on device")],
)
def test_a_passing_fault_of_git_stops_the_search_and_skips_nothing(
    lab, monkeypatch, fails_on, said
):
    commits, words = history_of(lab, [100, 130, 130])
    # It fails from the first step's builds on.
    (git := lab.folder / "bin" / "git").parent.mkdir()
    git.write_text(
        f'#!/bin/sh\nif [ -e {lab.sync}/builds ]; then case "$*" in *pack-obj*|*--detach*)\n'
        f'  case "$*" in *{fails_on.format(middle=commits[1])}*) echo {said} >&2; exit 1; esac\n'
        f'esac; fi\nexec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    with monkeypatch.context() as shell:
        shell.setenv("PATH", f"{git.parent}:{os.environ['PATH']}")
        assert said in dispatcher(*words, exit_status=3).stderr
    found = json.loads(dispatcher(*words).stdout)
    assert (found["culprit"], found["skipped"]) == (commits[1], [])


def test_a_commit_is_not_blamed_against_a_parent_that_gave_a_wrong_answer(lab):
    repo = Repo(lab.folder / "repo")
    good = repo.commit("good", cost='{"ops": 100, "sum": "right"}')
    repo.commit("skips the work", cost='{"ops": 90, "sum": "wrong"}')
    repo.commit("does the work again", cost='{"ops": 130, "sum": "right"}')
    lab.write(
        repository="repo",
        matrix={"revision": ["main"]},
        build=[{"command": BUILD, "per": ["revision"]}],
        command="true",
        measure='cat "$BUILD/cost"',
        metrics={"ops": "lower"},
        agree=["sum"],
    )

    done = dispatcher("bisect", lab.file, "--good", good, "--bad", "main", "--json", exit_status=5)

    found = json.loads(done.stdout)
    assert found["culprit"] is None
    assert "The verdict is withheld" in found["reason"]


def test_the_secret_of_notify_is_needed_only_if_a_command_names_it(lab, monkeypatch):
    commits, asked = history_of(lab, [100, 200])
    asked += ("--set", "secrets=[HOOK]", "--set", "notify=$HOOK")
    monkeypatch.delenv("HOOK", raising=False)
    refused = dispatcher(*asked, "--set", "setup=echo $HOOK", exit_status=2)
    assert "HOOK is not set" in refused.stderr
    assert json.loads(dispatcher(*asked).stdout)["culprit"] == commits[1]
