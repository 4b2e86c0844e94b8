"""`dispatcher gate`, as an ordinary user types it in a real project of each kind."""

import json
import os
import subprocess
import sys

import pip as pip_module
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from dispatcher.cli.app import app
from dispatcher.cli.commands.gate import _baseline
from dispatcher.cli.summary import _tell_ending
from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.revisions.git import Repository
from dispatcher.run.end import INTERRUPTED
from tests.cli.test_fleet_view import STATUS
from tests.support.cli import COMMAND, dispatcher
from tests.support.profilers import perf_works
from tests.support.repositories import Repo, untouched
from tests.support.suites import NEEDS, OFFLINE, PROJECTS, write, write_wheels
from tests.support.users import ORDINARY, as_ordinary

# Far from both no change and the slowdown, so that no load on the machine blurs the answer.
GENEROUS = ("--threshold", "100%", "--max-trials", "12")
# Linking layouts is most of the work, and each toolchain has tests of it. So only one run links.
AS_BUILT = """
import runpy
from dispatcher.revisions import suites

keys = suites.gate_keys
suites.gate_keys = lambda *given: keys(*given) | {"layouts": "as-built"}
runpy.run_module("dispatcher", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    for name, value in (OFFLINE | {"CARGO_TARGET_DIR": str(tmp_path / "shared")}).items():
        monkeypatch.setenv(name, value)


def project(tmp_path, *kinds):
    repo = Repo(tmp_path / "my shop")
    for kind in kinds:
        write(repo.path, PROJECTS[kind][0])
    repo.commit("first")
    return repo


def gate(folder, *arguments, exit_status, links=False):
    program = COMMAND if links else [sys.executable, "-c", AS_BUILT]
    command = [*ORDINARY, *program, "gate", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == exit_status, done.stdout + done.stderr
    return done


def in_process(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def install_as_editable(folder, tmp_path, monkeypatch):
    write_wheels(tmp_path / "wheels")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-qe", folder], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "pip").symlink_to(os.path.dirname(pip_module.__file__))
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", f"{folder}/src:{os.environ['PYTHONPATH']}")


@as_ordinary
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", [pytest.param(kind, marks=NEEDS[kind]) for kind in PROJECTS])
def test_a_slowdown_fails_and_a_changed_comment_passes(kind, tmp_path, monkeypatch):
    folder = project(tmp_path, kind).path
    if kind == "pytest":
        install_as_editable(folder, tmp_path, monkeypatch)
    source = folder / PROJECTS[kind][1]
    text = source.read_text()

    source.write_text(text.replace(" = 1", " = 8"))
    with untouched(folder):
        explains = kind == "go" and perf_works()  # once is enough, since it takes a while
        flags = ("-o", tmp_path / "table.md", *["--no-explain"] * (not explains))
        failed = gate(folder, *GENEROUS, *flags, exit_status=4, links=kind == "google-benchmark")
    assert f"Found a {kind} suite" in failed.stderr and "working tree with main." in failed.stderr
    assert "wait" in failed.stdout.lower()
    assert "FAILS gate" in (tmp_path / "table.md").read_text()

    assert "To find the function: dispatcher explain gate-" in failed.stdout
    is_explained = "Functions that changed in" in (tmp_path / "table.md").read_text()
    had_no_time = "No function is named: only" in failed.stderr
    assert (is_explained or had_no_time) == explains, failed.stderr

    source.write_text(text.replace("The cost", "The price"))
    with untouched(folder):
        passed = gate(source.parent, *GENEROUS, "--json", exit_status=0)
    (listed,) = json.loads(in_process("list", "--json"))
    assert json.loads(passed.stdout) == json.loads(in_process("report", listed["name"], "--json"))
    assert not (tmp_path / "shared").exists()


@NEEDS["go"]
def test_a_build_that_fails_is_shown_and_says_what_to_do(tmp_path):
    folder = project(tmp_path, "go").path
    (folder / "queue/new.go").write_text("package queue\n\nvar x int = missing\n")

    told = gate(folder, exit_status=4).stderr

    assert "undefined: missing" in told and "the working tree could not be built" in told


@NEEDS["go"]
def test_a_misspelt_only_is_not_blamed_on_the_build(tmp_path):
    folder = project(tmp_path, "go").path
    (folder / "notes.txt").touch()

    told = gate(folder, "--base", "HEAD", "--only", "BenchmarkWiat", exit_status=1).stderr
    assert "It measures HEAD at" in told and "0/0" not in told

    assert "such as BenchmarkWait" in told and "--only matches no benchmark" in told


@NEEDS["go"]
def test_its_advice_names_no_file_and_no_run_to_continue(tmp_path, capsys):
    folder = project(tmp_path, "go").path
    (folder / "notes.txt").touch()

    gate(folder, "--max-trials", "1", "-o", tmp_path / "new/table.md", exit_status=5)

    table = " ".join((tmp_path / "new/table.md").read_text().split())
    assert "raise --max-trials" in table and "the file" not in table
    _tell_ending(replace(STATUS, state="interrupted", reason=INTERRUPTED), [], has_file=False)
    assert "to continue" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kinds", "arguments", "words"),
    [
        ((), (), "has no benchmarks"),
        (("go", "pytest"), (), "`--suite go`"),
        (("go",), ("--suite", "rust"), "use one of go, cargo"),
        (("go",), ("--suite", "cargo"), "a `build` of your own"),
        (("go",), ("--threshold", "much"), "--threshold"),
        (("go",), ("-o", "table.txt"), "FILE.md"),
        (("go",), ("-o", "go.mod/table.md"), "cannot write go.mod/table.md"),
        (("go",), ("--base", "mian"), "--base: "),
        (("go",), (), "HEAD is already in main"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_a_remedy(
    tmp_path, monkeypatch, kinds, arguments, words
):
    monkeypatch.chdir(project(tmp_path, *kinds).path)
    with pytest.raises(UsageError) as refused:
        in_process("gate", *arguments)
    assert words in str(refused.value)


def test_init_writes_the_file_that_the_command_stands_for(tmp_path):
    folder = project(tmp_path, "go", "google-benchmark").path

    dispatcher("init", "gate", "--suite", "google-benchmark", cwd=folder / "queue")

    loaded = load_experiment(folder / "queue/experiment.yaml")
    experiment = loaded.experiment
    assert (experiment.repository, experiment.gate) == (str(folder), True)
    assert experiment.max_trials == 500
    assert "- main...HEAD\n  - working-tree" in loaded.source
    assert "-DSHOP_BENCHMARKS=ON\n" in experiment.build[0].command


def test_once_the_base_has_moved_on_the_baseline_is_the_merge_base(tmp_path):
    repo = project(tmp_path, "go")
    repo.git("branch", "change")
    repo.commit("later", size=1)
    repo.git("checkout", "--quiet", "change")
    assert _baseline(Repository(str(repo.path), os.environ), "main") == "main...HEAD"
