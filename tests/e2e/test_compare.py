"""`dispatcher compare`."""

import json
import os
import signal
import subprocess

import pytest

from dispatcher.store import registry
from tests.support.cli import COMMAND, dispatcher
from tests.support.lab import CPUS
from tests.support.waiting import wait_until


@pytest.fixture
def here(lab, tmp_path_factory, monkeypatch):
    """The current folder. Nothing may be left of a comparison, in it or elsewhere."""
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("it's here"))
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path_factory.mktemp("tmp")))
    yield folder
    wait_until(lambda: not lab.processes(), what="every process to end")
    assert list(scratch.iterdir()) == registry.entries() == []


def test_commands_take_turns_in_this_folder_as_at_a_prompt(here, monkeypatch):
    monkeypatch.setenv("BUILD", "mine")
    # The setup's folder is still there if another command is running, or no setup came before.
    command = 'yes | head -1; echo "$BUILD$command$TRIAL_PORT $(nproc)" >> seen; rmdir turn'
    done = dispatcher(
        *("compare", command, command, "--setup", "mkdir turn", "--warmup", 1),
        *("--max-trials", 3, "--threshold", "5%", "--gate", "--json"),
        exit_status=5,
    )
    report = json.loads(done.stdout)
    (comparison,) = report["comparisons"]
    assert (comparison["a"], comparison["b"]) == (f"{command} (2)", command)
    assert (comparison["pairs"], report["threshold"], report["gate"]) == (3, 0.05, "undecided")
    assert "unless --max-trials is at least 8" in done.stderr
    assert os.listdir() == ["seen"]
    assert (here / "seen").read_text().splitlines() == [f"mine {len(CPUS)}"] * 12


def test_hyperfines_flags_mean_what_they_do_there(here):
    (here / "it's data").write_text("in\n")
    done = dispatcher(
        *("compare", "-L", "n", "1,2", "-n", "take|{n}", 'echo "$(cat) {n}$X" >> seen'),
        *("--prepare", "export X=x; echo p{n} >> seen", "--input", "it's data", "--runs=2"),
        *("--metric", "cpu_s", "--export-markdown", "out.md"),
    )
    seen = (here / "seen").read_text().splitlines()
    assert sorted(zip(seen[::2], seen[1::2], strict=True)) == sorted(
        [("p1", "in 1"), ("p2", "in 2")] * 2
    )
    assert "unless --runs is at least" in done.stderr
    assert "\ncpu_s: " in done.stdout
    assert "wall_s" not in done.stdout
    markdown = (here / "out.md").read_text().splitlines()
    assert markdown[0] == "| command | runs | median | min | max | CPU | memory |"
    assert markdown[3].startswith("| `take\\|2` | 2 | ")
    assert markdown[6].startswith("cpu_s: ")


def test_one_command_alone_is_timed_ten_times(here):
    _, row = dispatcher("compare", "echo >> seen").stdout.splitlines()
    assert row.split()[:4] == ["echo", ">>", "seen", "10"]
    assert (here / "seen").read_text() == "\n" * 10


def test_a_failure_ends_it_with_the_output(here):
    done = dispatcher("compare", "sleep 0.1", "echo out; no-such-program", exit_status=1)
    assert done.stdout == ""
    assert "`echo out; no-such-program` failed: exit code 127\n  | out\n" in done.stderr
    assert "no-such-program: command not found" in done.stderr


@pytest.mark.parametrize("rest", ["", "; true", " && true"])
def test_a_broken_pipeline_fails(here, rest):
    good = "yes | head -1 && false | false || true", "yes | head -1 && touch reached"
    done = dispatcher(
        "compare", *good, f"gzip -c dta | wc -c{rest}", "--max-trials", 2, exit_status=1
    )
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    assert errors == [f"error: `gzip -c dta | wc -c{rest}` failed: exit code 1"]
    assert (here / "reached").exists()


def test_each_command_may_have_its_own_setup(here):
    commands = ['echo "a$N" >> seen', 'echo "b$N" >> seen']
    setups = ["--setup", "export N=1", "--setup", "false; export N='2'"]
    dispatcher("compare", *commands, *setups, "--max-trials", 2)
    assert sorted((here / "seen").read_text().split()) == ["a1", "a1", "b2", "b2"]


def test_an_exported_function_is_timed_in_place_of_its_program(here):
    script = 'note() { echo "$1" >> seen; }; sleep() { note "$1"; }; export -f note sleep; "$@"'
    arguments = ["compare", "sleep 0", "sleep 0.0", "--max-trials", "1"]
    subprocess.run(["bash", "-c", script, "bash", *COMMAND, *arguments], check=True)
    assert sorted((here / "seen").read_text().split()) == ["0", "0.0"]


@pytest.mark.parametrize("script", ['"$@" < data', 'cat data | "$@"'])
def test_input_that_the_commands_would_not_get_is_refused(here, script):
    (here / "data").write_text("text")
    arguments = [*COMMAND, "compare", "gzip", "xz", "--max-trials", "1"]
    done = subprocess.run(
        ["bash", "-c", script, "bash", *arguments], capture_output=True, check=False
    )
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"'gzip < data'" in done.stderr


def test_a_failed_setup_is_not_laid_to_the_commands(here):
    done = dispatcher("compare", "true", "true", "--setup", "exit 3", exit_status=1)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    assert errors == ["error: --setup failed: exit code 3"]


def test_ctrl_c_shows_what_is_known(here):
    command = 'echo >> runs; [ "$(wc -l < runs)" -le 2 ] || sleep 1000 # the third round'
    arguments = [*COMMAND, "compare", "true", command]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"trials done" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        shown = process.communicate()[0].decode()
    assert process.returncode == 130
    assert shown.startswith("command 1: true\ncommand 2: echo >> runs;")
    assert "median" in shown
    assert "undecided" in shown
    assert "file" not in shown


def test_its_advice_names_flags(here):
    said = dispatcher("compare", "true", ":", "--max-trials", 2).stdout
    assert "raise --max-trials" in said
    refused = dispatcher("compare", "true", ":", "--threshold", 5, exit_status=2)
    assert "write 5%" in refused.stderr
