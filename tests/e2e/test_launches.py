"""Results that were not taken side by side are kept apart, or say so."""

import subprocess

import pytest

from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU
from tests.support.waiting import wait_until

OLD, NEW = """echo '{"old": 1}'""", """echo '{"new": 1}'"""
KEPT = {"command": f"{MARK}; {HOLD}; touch out", "outputs": ["out"]}


def finish_with_no_dispatcher(lab):
    """Returns the launch. Its worker lives on, with the only copy of one result."""
    first = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    launch = lab.status()["launch"]
    first.kill()
    first.wait()
    lab.open_gate()
    wait_until(lambda: b"idle" in subprocess.check_output(["measure-worker", "status"]))
    return launch


def end_the_worker(lab):
    lab.workers()[0].terminate()
    wait_until(lambda: not lab.workers())


def test_rows_tell_launches_inputs_and_environments_apart(lab, monkeypatch):
    (lab.folder / "a.in").touch()
    keys = {"matrix": {"file": {"glob": "*.in"}}, "command": "sleep 600 &"}
    lab.write(trials=1, **keys)
    lab.run()
    monkeypatch.setenv("SSH_TTY", "another")
    lab.write(trials=2, **keys)
    lab.run()
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    (lab.folder / "b.in").touch()
    lab.run()
    first, second, *last = rows = lab.rows()
    assert len({row["launch"] for row in rows} - {None}) == 3
    for field in ("inputs_digest", "env_digest"):
        assert first[field] == second[field] != last[0][field] == last[1][field]
    assert {(row["image_digest"], row["killed_processes"]) for row in rows} == {(None, 1)}


@pytest.mark.parametrize("worker_lives", [True, False])
def test_a_row_has_the_launch_in_which_it_began_whoever_takes_it_in(lab, worker_lives):
    lab.write(**KEPT)
    launch = finish_with_no_dispatcher(lab)
    if not worker_lives:
        end_the_worker(lab)
    lab.write(trials=2, **KEPT)
    lab.run(*ONE_CPU)
    assert [row["launch"] for row in lab.rows()] == [launch, lab.status()["launch"]]
    assert len(lab.lines()) == 2


def test_a_file_added_to_a_folder_of_inputs_is_refused(lab):
    (lab.folder / "in").mkdir()
    (lab.folder / "in" / "a").write_text("a")
    lab.write(inputs=["in"], command="cat in/*")
    lab.run()
    (lab.folder / "in" / "b").write_text("b")
    assert "inputs gained in/b" in lab.run("--set", "trials=2", exit_status=2).stderr


def test_stop_counts_what_a_dead_dispatchers_worker_had_finished(lab):
    lab.write(**KEPT)
    launch = finish_with_no_dispatcher(lab)
    dispatcher("stop", "lab")
    assert [row["launch"] for row in lab.rows()] == [launch]
    assert lab.status()["trials"]["done"] == 1
    assert not list(lab.filestore.glob("parting/*"))


@pytest.mark.parametrize("worker", ["is stopped", "has left", "leaves later"])
def test_after_remeasure_no_row_has_the_old_measure(lab, worker):
    lab.write(measure=OLD, **KEPT)
    finish_with_no_dispatcher(lab)
    if worker == "is stopped":
        dispatcher("stop", "lab")
    elif worker == "has left":
        end_the_worker(lab)
    lab.write(trials=2, measure=NEW, **KEPT)
    dispatcher("remeasure", "lab", lab.file)
    if worker == "leaves later":
        dispatcher("stop", "lab")
    lab.run()
    assert [row["metrics"] for row in lab.rows()] == [{"new": 1}] * 2
    assert len(lab.lines()) == (3 if worker == "leaves later" else 2)


def test_remeasure_refuses_an_edited_input_but_not_its_own_script(lab):
    data, script = lab.folder / "data", lab.folder / "score.sh"
    data.write_text("1")
    script.write_text(OLD)
    keys = {"inputs": ["data", "score.sh"], "command": "touch out", "outputs": ["out"]}
    lab.write(measure="sh score.sh # data_bytes", **keys)
    lab.run()
    script.write_text(NEW)
    data.write_text("2")
    assert "ran with: data\n" in dispatcher("remeasure", "lab", lab.file, exit_status=2).stderr
    data.write_text("1")
    dispatcher("remeasure", "lab", lab.file)
    lab.run("--set", "trials=2")
    assert [row["metrics"] for row in lab.rows()] == [{"new": 1}] * 2


@pytest.mark.parametrize(
    ("keys", "more", "exit_status"),
    [
        ({"command": "false"}, "trials=2", 1),
        ({"command": "true", "trials": "auto", "matrix": {"v": [1, 2]}}, "matrix.v=[1,2,3]", 0),
    ],
)
def test_running_a_finished_file_again_says_that_nothing_ran(lab, keys, more, exit_status):
    lab.write(**keys, **({"max_trials": 12} if "trials" in keys else {}))
    assert "No trial ran" not in lab.run(exit_status=exit_status).stderr
    said = lab.run(exit_status=exit_status).stderr
    assert "No trial ran: the newest result is " in said
    assert "No trial ran" not in lab.run("--set", more, exit_status=exit_status).stderr


def test_what_would_break_pairs_is_refused_by_name(lab):
    keys = {"trials": "auto", "max_trials": 12, "matrix": {"v": [1, 2]}, "outputs": ["out"]}
    lab.write(command="touch out", measure=OLD, timeout="1m", **keys)
    said = lab.run("--retry-failed", exit_status=2).stderr
    assert "--retry-failed cannot be combined with `trials: auto`" in said and "--restart" in said
    assert "lab" not in dispatcher("list").stdout
    lab.run()
    before = lab.rows()
    lab.write(command="touch out", measure=NEW, timeout="2m", **keys)
    said = lab.run(exit_status=2).stderr
    assert "timeout was raised" in said and "--restart" in said
    assert "--retry-failed" not in said and "remeasure" not in said
    said = dispatcher("remeasure", "lab", lab.file, exit_status=2).stderr
    assert "`remeasure` cannot be combined with `trials: auto`" in said
    assert lab.rows() == before
