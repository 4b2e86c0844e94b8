"""The command line's manners."""

import csv
import io
import json
import os
import pstats
import pty
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dispatcher as package
from dispatcher.cli.app import app
from dispatcher.store import registry
from dispatcher.store.place import ComputeEngine
from tests.support.cli import COMMAND, dispatcher
from tests.support.commands import commands
from tests.support.lab import HOLD, MARK


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_each_commands_help_has_an_example(path):
    shown = CliRunner().invoke(app, [*path, "--help"])
    assert shown.exit_code == 0
    assert f"dispatcher {' '.join(path)}" in " ".join(
        shown.output.lower().split("example")[-1].split()
    )


def test_version_and_completion():
    assert dispatcher("--version").stdout == f"dispatcher {package.__version__}\n"
    registry.register(registry.RunEntry(name="nightly", filestore="/nowhere"))
    asking = {
        "_DISPATCHER_COMPLETE": "complete_bash",
        "COMP_WORDS": "dispatcher status ni",
        "COMP_CWORD": "2",
    }
    assert dispatcher(env={**os.environ, **asking}).stdout.split() == ["nightly"]


def imported(stderr):
    return {line.split("|")[-1].strip().split(".")[0] for line in stderr.splitlines()}


def test_help_and_a_local_run_load_no_google_client(lab):
    timing = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    google = {"google", "googleapiclient"}
    heavy = google | {"redis", "rq", "scipy", "matplotlib"}
    assert imported(dispatcher("--help", env=timing).stderr) & heavy == set()
    lab.write(command="true")
    loaded = imported(lab.run(env=timing).stderr)
    assert ("rq" in loaded, loaded & google) == (True, set())


def test_a_bad_file_gets_line_cause_and_remedy_and_nothing_is_created(lab):
    lab.file.write_text("command: true\ntrails: 10\n")
    message = lab.run(exit_status=2).stderr
    assert "lab.yaml:2" in message
    assert "trials" in message
    assert list(registry.home().iterdir()) == []


def test_a_trial_that_cannot_fit_is_refused_with_a_value_that_would(lab):
    lab.write(command="true", runner_num_cpu_cores=2)
    cpu = min(os.sched_getaffinity(0))
    assert "at most 1" in lab.run("--cpus", cpu, exit_status=2).stderr


def test_a_missing_program_is_named_before_anything_starts(lab):
    lab.write(command="true", instrument="memcheck")
    message = lab.run(env={**os.environ, "PATH": str(lab.sync)}, exit_status=2).stderr
    assert "valgrind" in message and "install" in message
    assert list(registry.home().iterdir()) == []


def test_plan_counts_and_forecasts_without_running(lab):
    lab.write(matrix={"a": [1, 2, 3]}, trials=4, command="exit 1", expected_duration="10m")
    found = json.loads(dispatcher("plan", lab.file, "--json", "--name", "other").stdout)
    assert (found["experiment"], found["trials"]) == ("other", 12)
    rounds = -(-12 // found["slots_per_machine"])
    assert found["forecast"]["finish_s"] == pytest.approx(rounds * 600, rel=0.05)
    assert list(registry.home().iterdir()) == []


def test_plan_gives_the_slots_of_each_machine_type(lab):
    lab.write(
        matrix={"runner_machine_type": ["n2d-standard-2", "n2d-standard-8"]},
        command="true",
        cloud_project="my-project",
        cloud_compute_zone="us-central1-a",
        docker_registry="us-central1-docker.pkg.dev/my-project/tools",
        experiment_filestore="gs://my-bucket/runs",
    )
    said = dispatcher("plan", lab.file).stdout
    assert "1 at a time on n2d-standard-2, 4 at a time on n2d-standard-8" in said


def test_a_metric_named_wall_s_stands_beside_the_real_one(lab):
    lab.write(command="true", measure="""echo '{"wall_s": 77.7}'""")
    lines = dispatcher("run", lab.file).stdout.splitlines()
    medians = {name: rest for name, *rest in map(str.split, lines)}
    assert medians["metrics.wall_s"] == ["77.7", "s"] != medians["wall_s"]


def test_an_unknown_name_is_a_usage_error_that_suggests_a_known_one():
    registry.register(registry.RunEntry(name="nightly", filestore="/nowhere"))
    for command in ("status", "stop", "results"):
        assert "did you mean 'nightly'" in dispatcher(command, "nighty", exit_status=2).stderr


def test_text_stays_text_in_csv_and_on_the_terminal(lab):
    values = ["=1+1", "-5", "@x", 'a,"b"\n', "\x1b[31m[red]"]
    lab.write(
        matrix={"v": values},
        command='printf "%s" "$v" >&2; [ "$v" = -5 ]',
        measure="""echo '{"=cmd": -1.5, "note": "+x"}'""",
    )
    done = lab.run(exit_status=1)
    assert "\x1b" not in done.stdout + done.stderr
    rows = list(csv.DictReader(io.StringIO(dispatcher("results", "lab", "--format", "csv").stdout)))
    assert {row["params.v"] for row in rows} == {"'=1+1", "-5", "'@x", *values[3:]}
    metrics = {(row["state"], row["metrics.=cmd"], row["metrics.note"]) for row in rows}
    assert metrics == {("done", "-1.5", "'+x"), ("failed", "", "")}


def test_results_ends_quietly_when_its_reader_does_and_the_loop_can_be_profiled(lab):
    lab.write(trials=400, command=["true"])
    lab.run("--profile", lab.folder / "loop.prof")
    assert "tick" in pstats.Stats(str(lab.folder / "loop.prof")).get_stats_profile().func_profiles
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "results", "lab"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert "400/400 done" in dispatcher("list").stdout


def test_a_terminal_gets_live_progress_and_no_color_is_obeyed(lab):
    lab.write(command=HOLD)
    reader, terminal = pty.openpty()
    environment = {**os.environ, "NO_COLOR": "1", "TERM": "xterm-256color"}
    with subprocess.Popen([*COMMAND, "run", lab.file], stderr=terminal, env=environment) as run:
        os.close(terminal)
        screen = b""
        while b"1 running" not in screen:
            screen += os.read(reader, 4096)
        lab.open_gate()
    os.close(reader)
    assert run.returncode == 0
    assert b"\x1b[2K" in screen
    assert b"\x1b[3" not in screen


def test_the_guard_refuses_a_socket_beyond_loopback():
    # Only the audit event is raised here; no socket is aimed anywhere.
    with socket.socket() as unused, pytest.raises(PermissionError):
        sys.audit("socket.connect", unused, ("192.0.2.1", 80))
    log = Path(os.environ["LOOPBACK_GUARD_LOG"])
    assert "192.0.2.1" in log.read_text()
    log.unlink()


def test_a_name_is_not_taken_from_a_cloud_run_that_may_have_vms(lab):
    registry.register(
        registry.RunEntry(
            name="lab", filestore="gs://bucket/lab", place=ComputeEngine("some-project")
        )
    )
    lab.write(command="true")
    assert "some-project" in lab.run(exit_status=2).stderr
    registry.note_cleared(registry.locate("lab"))
    assert "gs://bucket/lab" in lab.run().stderr


def test_a_worker_that_is_started_by_hand_is_told_why_it_gets_no_trials(lab):
    def by_hand(filestore):
        command = ["measure-worker", "run", "--filestore", filestore]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)

    lab.write(command=f"{MARK}; {HOLD}", trials=1)
    run = lab.start()
    lab.wait_for_starts(1)

    dismissed, lost = by_hand(lab.filestore), by_hand(lab.folder / "typo")
    lab.open_gate()

    assert (dismissed.returncode, lost.returncode, run.wait()) == (2, 2, 0)
    assert "name it under `hosts`" in dismissed.stderr
    assert "no dispatcher has used" in lost.stderr
    assert [row["attempts"] for row in lab.rows()] == [1]
