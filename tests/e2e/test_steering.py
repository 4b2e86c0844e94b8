"""Stopping, pausing and pinning, from the command line and from Python."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

import dispatcher as package
from measurer.shared.cores import read_cores
from tests.support.cli import dispatcher
from tests.support.lab import CPUS, HOLD, MARK, ONE_CPU, is_gone
from tests.support.waiting import wait_until

CORES = [core.cpu for core in read_cores(frozenset(CPUS))]
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two physical cores")

GRANDCHILDREN = f"setsid -f sh -c 'echo $$ >> \"$SYNC/pids\"; exec sleep 600'; {HOLD}"


def test_stop_ends_every_process_of_a_run_whose_dispatcher_is_dead_and_no_other(lab):
    lab.write(command=GRANDCHILDREN)
    run = lab.start(*ONE_CPU)
    (grandchild,) = wait_until(lambda: lab.lines("pids"))
    run.kill()
    run.wait()
    with subprocess.Popen(["sleep", "600"], env={}) as bystander:
        try:
            dispatcher("stop", "lab")
            assert is_gone(grandchild)
            assert lab.processes() == []
            assert bystander.poll() is None
        finally:
            bystander.kill()
    dispatcher("stop", "lab")
    assert lab.status()["state"] == "stopped"
    assert "`dispatcher run FILE` continues it" in dispatcher("resume", "lab", exit_status=2).stderr


def test_stop_needs_only_the_file_and_spares_a_name_that_starts_alike(lab, tmp_path_factory):
    lab.write(command=f"{MARK}; {HOLD}", experiment_filestore="results")
    first = lab.start("--name", "2020-10-13", *ONE_CPU)
    lab.wait_for_starts(1)
    second = lab.start("--name", "2020-10-13-2", *ONE_CPU)
    wait_until(lambda: len(lab.workers()) == 2)
    elsewhere = {**os.environ, "DISPATCHER_HOME": str(tmp_path_factory.mktemp("empty"))}
    dispatcher("stop", "2020-10-13", lab.file, env=elsewhere)
    assert first.wait() == 3
    lab.open_gate()
    assert second.wait() == 0


def test_ctrl_c_tears_down_and_keeps_the_results(lab):
    lab.write(trials=5, command=f'[ "$TRIAL_REPETITION" != 3 ] || {{ {GRANDCHILDREN}; }}')
    run = lab.start(*ONE_CPU)
    wait_until(lambda: lab.lines("pids"))
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert lab.processes() == []
    assert [(row["repetition"], row["state"]) for row in lab.rows()] == [(1, "done"), (2, "done")]
    assert lab.status()["state"] == "interrupted"
    lab.open_gate()
    lab.run()
    assert len(lab.rows()) == 5


def test_the_deadline_stops_a_run(lab):
    lab.write(command=HOLD, deadline="2s")
    assert "deadline" in lab.run(exit_status=3).stderr
    assert lab.processes() == []


def test_a_pause_stops_every_process_and_is_left_out_of_the_wall_time(lab):
    count = f'{MARK}; (echo $BASHPID > "$SYNC/pid"; {HOLD}) & wait'
    lab.write(trials=2, command=count)
    lab.run("--detach", *ONE_CPU)
    (pid,) = wait_until(lambda: lab.lines("pid"))
    run = package.Run("lab")
    run.pause()
    paused_at = time.monotonic()
    lab.open_gate()
    dispatcher("pause", "lab")
    assert psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED
    assert (lab.status()["state"], len(lab.lines())) == ("paused", 1)
    held_s = time.monotonic() - paused_at
    dispatcher("resume", "lab")
    assert run.wait()["exit_status"] == 0
    first, second = lab.rows()
    assert first["paused_s"] >= held_s
    assert second["started_at"] - first["started_at"] >= first["wall_s"] + held_s
    assert second["paused_s"] == 0
    assert "finished" in dispatcher("pause", "lab", exit_status=2).stderr


def test_nothing_starts_on_a_new_worker_while_paused_and_a_paused_run_can_be_stopped(lab):
    lab.write(command=f"{MARK}; {HOLD}")
    with package.start(lab.file) as run:
        lab.wait_for_starts(1)
        run.pause()
        lab.workers()[0].kill()
        wait_until(lambda: run.status()["lost_attempts"] == 1 and not run.status()["instances"])
        assert len(lab.lines()) == 1
        run.resume()
        lab.wait_for_starts(2)
        run.pause()
    assert run.status()["state"] == "stopped"
    wait_until(lambda: not lab.processes())


@needs_two_cores
def test_pin_moves_a_running_trial_and_refuses_cpus_that_are_not_there(lab):
    lab.write(command=f'echo $$ > "$SYNC/pid"; {HOLD}')
    run = package.start(json.loads(lab.file.read_text()), name=lab.name, cpus={CORES[0]})
    (pid,) = wait_until(lambda: lab.lines("pid"))
    assert os.sched_getaffinity(int(pid)) == {CORES[0]}
    dispatcher("pin", "lab", "--cpus", CORES[1])
    assert os.sched_getaffinity(int(pid)) == {CORES[1]}
    with pytest.raises(package.UsageError, match="choose among"):
        run.pin({8000})
    with pytest.raises(TimeoutError):
        run.wait(timeout=0)
    lab.open_gate()
    assert run.wait()["state"] == "finished"
    assert run.report() == json.loads(dispatcher("report", "lab", "--json").stdout)


@needs_two_cores
def test_a_slow_trial_holds_up_none_of_those_batched_behind_it(lab):
    lab.write(trials=300, command=f'[ "$TRIAL_REPETITION" != 100 ] || {HOLD}')
    run = lab.start()
    lab.wait_for(done=299, running=1)
    lab.open_gate()
    assert run.wait() == 0


def test_two_experiments_take_turns_on_one_core(lab):
    def is_queued_for_the_core(worker):
        return any(file.path.endswith(".next") for file in worker.open_files())

    note = 'echo $EXPERIMENT >> "$SYNC/starts"'
    lab.write(trials=10, command=f'{note}; mkdir "$SYNC/core"; {HOLD}; rmdir "$SYNC/core"')
    first = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    (holder,) = lab.workers()
    second = lab.start("--name", "other", *ONE_CPU)
    (other,) = wait_until(lambda: [worker for worker in lab.workers() if worker != holder])
    wait_until(lambda: is_queued_for_the_core(other) or len(lab.lines()) > 1)
    assert lab.lines() == ["lab"]
    lab.open_gate()
    assert (first.wait(), second.wait()) == (0, 0)
    assert lab.lines()[:2] == ["lab", "other"]
    assert sorted(lab.lines()) == ["lab"] * 10 + ["other"] * 10


def test_schedule_loop_runs_in_the_calling_process(lab):
    lab.write(trials=3, command="true")
    status = package.schedule_loop(lab.file, overrides=["trials=4"])
    assert (status["state"], status["trials"]["done"], status["exit_status"]) == ("finished", 4, 0)
