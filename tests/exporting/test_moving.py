"""Real runs, exported and run again by someone else."""

import csv
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import dispatcher as package
from dispatcher.config import Cells, load_experiment
from dispatcher.errors import UsageError
from dispatcher.run.exporting.folder import write_export
from dispatcher.store.registry import locate
from tests.release.stored import Release
from tests.support.cli import COMMAND, dispatcher
from tests.support.git_server import TOKEN
from tests.support.lab import Lab
from tests.support.repositories import Repo, files_in
from tests.support.users import ORDINARY, as_ordinary

STUDY = """
# Ask mhopper.
experiment: study
description: By mhopper
repository: ../parser
matrix:
  revision: [main...HEAD, working-tree]
  case: {glob: "cases/*"}
inputs: [../tools/count, "=sum"]
env: {DB_PASSWORD: Zq81hTr0pLm4}
secrets: [KEY, HOOK]
notify: $HOOK
notify_on: regression
build:
  - per: [revision]
    command: cp "$SOURCE/n" "$BUILD"; echo "$COMMIT" > "$BUILD/commit"
command: |
  if [ "$case" = cases/bad ]; then echo "$USER $KEY $PWD $(uname -n)" "$HOME"/x >&2; exit 3; fi
  ./count "$case" > size
measure: |
  printf '{"size": %d, "n": %d, "commit": "%s", "password": %d, "text": "=1+1", "by": "%s"}' \\
    "$(cat size)" "$(cat "$BUILD/n")" "$(cat "$BUILD/commit")" "${#DB_PASSWORD}" "$USER"
"""


def as_measured(rows):
    return sorted(
        (row["trial"], row["params"], row["seed"], row["state"], row["metrics"] | {"by": None})
        for row in rows
    )


@as_ordinary
def test_an_export_runs_for_another_user_and_holds_nothing_of_its_author(
    author, tmp_path, monkeypatch
):
    hook = "http://127.0.0.1:9/T0k3n-of-the-hook"
    for name, value in {"KEY": TOKEN, "HOOK": hook, "DISPATCHER_HOME": author.home / "s"}.items():
        monkeypatch.setenv(name, str(value))
    repo = Repo(author.home / "parser")
    repo.git("commit", "--allow-empty", "-m", "Ask Grace", "--author", "Grace <grace@navy.invalid>")
    repo.commit("Thank Grace", n=1)
    (repo.path / "n").write_text("2")
    (count := author.home / "tools" / "count").parent.mkdir()
    count.write_text('#!/bin/sh\nwc -c < "$1"\n')
    count.chmod(0o755)
    (cases := author.folder / "cases").mkdir()
    (author.folder / "=sum").write_text("12345")
    (cases / "linked").symlink_to(author.folder / "=sum")
    (cases / "bad").touch()
    (file := author.folder / "study.yaml").write_text(STUDY)
    with Lab(tmp_path):
        dispatcher("run", file, "--set", "trials=2", exit_status=1)
        measured = package.Run("study").results()
        # None of this may reach the export.
        (cases / "later").touch()
        (author.folder / "=sum").write_text("changed")
        repo.commit("Later", n=3)
        dispatcher("export", "study", author.home / "artifact")
    (reviewer := tmp_path / "reviewer").mkdir()
    moved = shutil.copytree(author.home / "artifact", reviewer / "a copy", symlinks=True)
    shutil.rmtree(author.home)

    files = files_in(moved)
    git = ["git", "-C", moved / "sources.git", "cat-file", "--batch-all-objects", "--batch"]
    everything = b"\n".join([*map(os.fsencode, files), *files.values()])
    everything += subprocess.check_output(git)
    names = ("mhopper", "Grace", "navy.invalid", "example.invalid", f" {os.uname().nodename} ")
    for private in (*names, TOKEN, "T0k3n", "Zq81hTr0pLm4", str(tmp_path), "/tmp/"):
        assert private.encode() not in everything, private
    assert b"*** *** ..." in files["report.html"]
    table = [*csv.DictReader(files["results.csv"].decode().splitlines())]
    assert sorted(row["trial"] for row in table) == sorted(row["trial"] for row in measured)
    assert {(row["host"], row["metrics.text"]) for row in table if row["state"] == "done"} == {
        ("machine-1", "'=1+1")
    }

    monkeypatch.delenv("HOOK")
    theirs = {"USER": "reviewer", "HOME": reviewer, "DISPATCHER_HOME": reviewer / "state"}
    theirs |= {"KEY": "another-key", "DISPATCHER_SECRET_1": "Also12Letter"}
    for name, value in theirs.items():
        monkeypatch.setenv(name, str(value))
    with Lab(reviewer):
        command = [*ORDINARY, *COMMAND, "run", moved / "experiment.yaml"]
        done = subprocess.run(command, cwd="/", capture_output=True, text=True, check=False)
        assert done.returncode == 1, done.stderr
        assert as_measured(package.Run("study-again").results()) == as_measured(measured)
    assert len(measured) == 8
    assert {row["metrics"].get("size") for row in measured} == {5, None}


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("format-1", "finished"),
        ("format-1", "unfinished"),
        ("format-2", "paired"),
        ("format-2", "parser-20261231-1037"),
        ("format-2", "parser-bisect-5b3ab631"),
    ],
)
def test_what_a_release_stored_is_exported(tmp_path, folder, name):
    release, home = Release(folder), Path(os.environ["DISPATCHER_HOME"])
    shutil.copytree(release.folder / "home/experiments" / name, home / "experiments" / name)
    release.restore_names(home, name)
    allowed = ["/srv/fixtures/h", "HOOK"]
    if "bisect" in name:
        with pytest.raises(UsageError, match="is a bisection"):
            write_export(locate(name), tmp_path, allowed)
        return

    write_export(locate(name), tmp_path, allowed)

    read, rows = load_experiment(tmp_path / "experiment.yaml").experiment, release.rows(name)
    assert all(row["params"] in Cells(read) for row in rows if not row["parent"])
    assert (read.layouts, read.secrets) == ("as-built", ())
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 1 + len(rows)


def test_compare_says_that_it_keeps_nothing(tmp_path):
    assert "keeps no results" in dispatcher("export", "compare", tmp_path, exit_status=2).stderr
