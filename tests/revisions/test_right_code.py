"""A gate measures the code that it names, or does not run."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import Repository
from dispatcher.run.start import Options, start
from dispatcher.store.set_aside import set_aside_from
from tests.support.cli import COMMAND, dispatcher
from tests.support.lab import Lab
from tests.support.repositories import Repo

GATE = {"trials": "auto", "gate": True, "max_trials": 12, "min_trials": 8}
SIZE = {
    "command": ["true"],
    "measure": r'echo "{\"size\": $(cat "$BUILD/size")}"',
    "metrics": {"size": "lower", "wall_s": "ignore"},
}
COPY = [{"per": ["revision"], "command": 'cp -a "$SOURCE/." "$BUILD"'}]
REVISIONS = {"repository": "project", "matrix": {"revision": ["HEAD^", "HEAD"]}, "build": COPY}
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def repo(lab):
    repo = Repo(lab.folder / "project")
    repo.commit("One", size=1)
    repo.commit("Two")
    return repo


def begin(lab, options=None, **keys):
    """Prepare a run, and return what it said."""
    loaded = load_experiment(lab.write(**{**GATE, **SIZE, **REVISIONS, **keys}))
    start(loaded, options or Options(restart=True), (told := []).append).backend.folder.unlock()
    return "\n".join(told)


def test_a_finished_gate_measures_afresh_and_keeps_its_old_results(lab):
    measure = r'echo "{\"size\": $(cat "$SYNC/$v")}"'
    lab.write(matrix={"v": ["old", "new"]}, **GATE, **SIZE | {"measure": measure})
    for name in ("old", "new"):
        (lab.sync / name).write_text("1")
    lab.run()
    (lab.sync / "new").write_text("5")
    said = lab.run(exit_status=4).stderr
    [kept] = set_aside_from(str(lab.filestore))
    assert kept in said


def test_a_finished_gate_takes_the_commits_of_today(lab, repo):
    lab.write(**GATE, **SIZE, **REVISIONS)
    lab.run()
    repo.commit("Three", size=5)
    assert "will refuse" not in dispatcher("plan", lab.file).stderr
    lab.run(exit_status=4)


def test_an_undecided_gate_goes_on_if_it_may_run_more_trials(lab, repo):
    lab.write(**SIZE, **REVISIONS, trials="auto", gate=True, max_trials=2)
    lab.run(exit_status=5)
    first = lab.rows()
    lab.run("--set", "max_trials=12")
    assert all(row in lab.rows() for row in first)
    assert not set_aside_from(str(lab.filestore))


def test_two_names_of_one_commit_pass_no_gate(lab, repo):
    same = {"matrix": {"revision": ["main", "HEAD"]}}
    with pytest.raises(UsageError, match="main and HEAD are the same commit"):
        begin(lab, **same)
    axes = {"compare": ["revision", "opt"], "baseline": {"revision": "HEAD", "opt": "b"}}
    with pytest.raises(UsageError, match="main and HEAD are the same commit"):
        begin(lab, matrix=same["matrix"] | {"opt": ["a", "b"]}, **axes)
    assert "no change is compared" in begin(lab, **same, gate=False, min_trials=None)
    assert "no change is compared" in begin(lab, Options(series="nightly", restart=True), **same)
    (repo.path / "size").write_text("5")
    with pytest.raises(UsageError, match="commit your changes"):
        begin(lab, matrix={"revision": ["main", "HEAD^", "HEAD"]})


def test_a_failed_fetch_is_noticed_though_sigchld_was_ignored(lab, repo):
    lab.write(**{**GATE, **SIZE, **REVISIONS, "repository": repo.path.as_uri()})
    lab.run()
    shutil.rmtree(repo.path)
    ignoring = ["env", "--ignore-signal=CHLD", *COMMAND, "run", lab.file, "--restart"]
    done = subprocess.run(ignoring, capture_output=True, text=True, check=False)
    assert (done.returncode, "cannot read file:" in done.stderr) == (2, True)
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(UsageError, match="ignores SIGCHLD"):
            begin(lab)
    finally:
        signal.signal(signal.SIGCHLD, before)


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_target_folder_that_all_revisions_share_is_refused(lab, repo, monkeypatch):
    cargo = {"command": "cd $BUILD && cargo bench 2>&1"}
    monkeypatch.setenv("CARGO_HOME", str(lab.sync))
    monkeypatch.delenv("CARGO_TARGET_DIR", raising=False)
    begin(lab, **cargo)
    (lab.sync / "config.toml").write_text(f'build.target-dir = "{lab.sync}/all"')
    with pytest.raises(UsageError, match=r"`build\.target-dir` in the configuration of cargo"):
        begin(lab, **cargo)
    monkeypatch.setenv("CARGO_TARGET_DIR", f"{lab.sync}/other")
    with pytest.raises(UsageError, match="CARGO_TARGET_DIR sends every build to"):
        begin(lab, **cargo)
    (lab.folder / "bench.sh").write_text("cd $BUILD; make bench")
    repo.commit("Three", Makefile="bench:\n\tcargo bench")
    with pytest.raises(UsageError, match="CARGO_TARGET_DIR sends every build to"):
        begin(lab, command="sh ./bench.sh", inputs=["bench.sh"])
    begin(lab, **cargo, env={"CARGO_TARGET_DIR": "target"})
    begin(lab, command="cd $BUILD && cargo bench --target-dir out")


@pytest.mark.parametrize("way", ["editable install", "install", "PYTHONPATH"])
def test_a_module_that_python_finds_outside_the_build_is_refused(lab, repo, monkeypatch, way):
    (repo.path / "src/ourlib").mkdir(parents=True)
    repo.commit("Three", **{"src/ourlib/__init__.py": ""})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.sync], check=True)
    (lab.sync / "bin/bench").write_text(f"#!{lab.sync}/bin/python\nimport ourlib")
    (lab.sync / "bin/bench").chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.sync}/bin:{os.environ['PATH']}")
    begin(lab, command="cd $BUILD && bench")
    [site] = lab.sync.glob("lib/*/site-packages")
    if way == "PYTHONPATH":
        monkeypatch.setenv(way, str(repo.path / "src"))
    elif way == "install":
        shutil.copytree(repo.path / "src/ourlib", site / "ourlib")
    else:
        (site / "ourlib.pth").write_text(str(repo.path / "src"))
    repo.commit("Four", run="#!/bin/sh\npython -m ourlib", own="#!/bin/sh\nPYTHONPATH=src bench")
    begin(lab, command="cd $BUILD && ./own")
    for command in ("cd $BUILD && bench", ["python", "$BUILD/bench.py"], "$BUILD/run"):
        with pytest.raises(UsageError, match="finds the repository's module ourlib in"):
            begin(lab, command=command)
    begin(lab, command="cd $BUILD && PYTHONPATH=$BUILD/src bench")
    begin(lab, command="$BUILD/venv/bin/python -m ourlib")


def test_a_search_path_into_the_working_copy_is_refused(lab, repo, monkeypatch):
    monkeypatch.setenv("GOPATH", f"{repo.path}/.cache")
    begin(lab)
    monkeypatch.setenv("PERL5LIB", f"/usr/lib:{repo.path}")
    with pytest.raises(UsageError, match="PERL5LIB leads to"):
        begin(lab)
    begin(lab, env={"PERL5LIB": str(repo.path)})


@pytest.mark.parametrize("data_at", [None, 0, 1])
def test_revisions_that_are_installed_in_one_place_fail_their_builds(lab, repo, data_at):
    install = [{"per": ["revision"], "command": 'cp "$SOURCE/size" "$SYNC/size"'}]
    if data_at is not None:
        install.insert(data_at, "touch $BUILD/data")
    lab.write(**REVISIONS | {"build": install}, command='cat "$SYNC/size"')
    done = lab.run(exit_status=1)
    assert "put nothing in $BUILD" in done.stdout + done.stderr
    lab.run("--set", 'command=echo "$COMMIT"')


def add_corpus(repo):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "corpus")
    return repo.commit("Add a corpus", corpus="real " * 1000)


@needs_lfs
@pytest.mark.parametrize("source", ["folder", "url", "clone of pointers"])
def test_a_checkout_has_the_real_files_of_git_lfs(repo, tmp_path, source):
    commit = add_corpus(repo)
    repo.commit("Change it", corpus="other")
    address = repo.path.as_uri() if source == "url" else str(repo.path)
    if source == "clone of pointers":
        repo.git("clone", "--quiet", "--no-checkout", repo.path.as_uri(), tmp_path / "clone")
        address = str(tmp_path / "clone")
    check_out(Repository(address, os.environ), commit, tmp_path / "out")
    assert (tmp_path / "out/corpus").read_text() == "real " * 1000


@needs_lfs
def test_a_pointer_of_git_lfs_is_never_measured(lab, repo):
    add_corpus(repo)
    Path(lab.folder, "corpus").write_text(repo.git("show", "HEAD:corpus"))
    with pytest.raises(UsageError, match="inputs: corpus is only a pointer"):
        begin(lab, inputs=["corpus"])
    shutil.rmtree(repo.path / ".git/lfs")
    shutil.rmtree(Repository(str(repo.path), os.environ).cache)
    (repo.path / "corpus").unlink()
    with pytest.raises(UsageError, match="'corpus' is in Git LFS"):
        begin(lab)


def test_a_revision_may_go_in_the_working_folder_that_the_build_leads_to(lab, repo):
    link = 'mkdir src; ln -s "$PWD/src" "$BUILD/src"'
    steps = [link, {"per": ["revision"], "command": 'cp "$SOURCE/size" src'}]
    measure = SIZE["measure"].replace("$BUILD/size", "$BUILD/src/size")
    repo.commit("Three", size=3)
    lab.write(**REVISIONS | SIZE | {"build": steps, "measure": measure})
    lab.run()
    sizes = {(row["params"]["revision"], row["metrics"]["size"]) for row in lab.rows()}
    assert sizes == {("HEAD^", 1), ("HEAD", 3)}


@pytest.mark.parametrize(
    ("keys", "exit_status"),
    [
        ({}, 5),
        ({"matrix": {"v": [{"name": n, "env": {"FLAGS": n}} for n in "ab"]}}, 5),
        ({"step": "echo 1 > $BUILD/size"}, 0),
        ({"command": "echo $v"}, 0),
        ({"matrix": {"v": [{"name": n, "env": {"THREADS": n}} for n in "ab"]}}, 0),
        ({"matrix": {"v": [{"name": n, "command": f"echo {n}"} for n in "ab"]}}, 0),
    ],
)
def test_variants_that_no_step_built_differently_pass_no_gate(lab, keys, exit_status):
    keys = {"matrix": {"v": ["a", "b"]}, "step": "echo $v ${FLAGS-} > size", **keys}
    steps = ["echo 1 > $BUILD/size", {"per": ["v"], "command": keys.pop("step")}]
    lab.write(**{**GATE, **SIZE, **keys}, build=steps)
    said = " ".join(lab.run(exit_status=exit_status).stdout.split())
    assert ("the same build and command" in said) == bool(exit_status)


def test_of_several_compared_axes_only_the_one_that_changed_nothing_is_withheld(lab):
    targets = {"kept": "$BUILD/size", "lost": "size"}
    steps = [{"per": [axis], "command": f"echo 1 > {to}"} for axis, to in targets.items()]
    keys = {"matrix": {axis: ["a", "b"] for axis in targets}, "compare": [*targets]}
    lab.write(**SIZE, **keys, build=steps)
    lab.run()
    report = json.loads(dispatcher("report", "lab", "--json").stdout)
    assert {(t["a"], t["b"]) for t in report["comparisons"] if "same build" in t["cautions"]} == {
        (f"kept={value} lost=a", f"kept={value} lost=b") for value in "ab"
    }


def editable_venv(lab, repo):
    """The working copy has the second of two versions of a module."""
    (repo.path / "src").mkdir()
    for size in (1, 3):
        repo.commit("Grow", **{"src/ourlib.py": f"print('{{\"size\": {size}}}')"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.sync], check=True)
    [site] = lab.sync.glob("lib/*/site-packages")
    (site / "ourlib.pth").write_text(str(repo.path / "src"))


def test_a_venv_that_the_commands_activate_is_asked_too(lab, repo, monkeypatch):
    editable_venv(lab, repo)
    monkeypatch.setenv("HOME", str(lab.folder))
    for keys in (
        {"setup": f"source {lab.sync}/bin/activate", "command": "pytest"},
        {"command": '. "${SYNC}/bin/activate" && pytest'},
        {"command": ". ~/sync/bin/activate; pytest"},
        {"command": "PATH=$SYNC/bin:$PATH pytest"},
    ):
        with pytest.raises(UsageError, match="finds the repository's module ourlib in"):
            begin(lab, **keys)
    begin(lab, setup=". $SYNC/bin/activate", command="PYTHONPATH=$BUILD/src pytest")
    begin(lab, command=". $BUILD/venv/bin/activate; pytest")


@pytest.mark.parametrize(("prefix", "exit_status"), [("", 5), ("PYTHONPATH=$BUILD/src", 4)])
def test_trials_that_read_the_working_copy_get_no_verdict(lab, repo, prefix, exit_status):
    editable_venv(lab, repo)
    command = f'{prefix} "$(echo "$SYNC"/b*/python)" -m ourlib > out'
    lab.write(**{**GATE, **SIZE, **REVISIONS, "command": command, "measure": "cat out"})
    said = " ".join(lab.run(exit_status=exit_status).stdout.split())
    assert ("working copy" in said) == (not prefix)
    assert {row["opened_working_copy"] for row in lab.rows()} == {not prefix}
