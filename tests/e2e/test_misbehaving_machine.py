"""Files vanish or are emptied under a run, and signals come from where they should not."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dispatcher.run.signals import stop_on_signals
from dispatcher.store import registry, run_folder
from dispatcher.store.ledger.records import Lost
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.run_folder import RunFolder
from tests.support.cli import COMMAND, dispatcher, status
from tests.support.cloud_lab import CLOUD
from tests.support.lab import CPUS, HOLD, MARK, ONE_CPU, is_gone
from tests.support.waiting import wait_until


def held_run(lab, trials=1):
    lab.write(trials=trials, command=f"{MARK}; {HOLD}")
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    return run, RunFolder(str(lab.filestore))


@pytest.mark.parametrize("which", ["run", "locks", "scratch"])
def test_a_run_stops_and_fails_no_trial_when_a_folder_of_it_is_deleted(lab, which):
    lab.write(trials=3, max_lost_attempts=1, command=f"echo $PWD > $SYNC/work; {MARK}; {HOLD}")
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    folder = {
        "run": RunFolder(str(lab.filestore)).path,
        "locks": Path(os.environ["MEASURE_WORKER_LOCK_DIR"]),
        "scratch": next(p for p in Path(*lab.lines("work")).parents if p.match("measure-worker-*")),
    }[which]
    shutil.rmtree(folder, ignore_errors=True)
    assert run.wait() == 3
    assert re.search(f"something deleted .* files in {folder}", lab.output_of(run))
    assert lab.processes() == [] and lab.status()["trials"]["failed"] == 0
    lab.open_gate()
    lab.run()
    assert [row["state"] for row in lab.rows()] == ["done"] * 3


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd's cleaner")
def test_systemds_cleaner_leaves_a_running_experiment_alone(lab, monkeypatch):
    (top := lab.folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(top))
    monkeypatch.setenv("MEASURE_WORKER_LOCK_DIR", f"{top}/locks")
    run, _ = held_run(lab, trials=2)
    (top / "unheld").mkdir()
    (top / "unheld/file").touch()
    (rules := lab.folder / "tmpfiles.conf").write_text(f"e {top} - - - 0\n")
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "_ROOT", top)
        folder = RunFolder("somewhere")
        assert folder.try_lock()
    subprocess.run(["systemd-tmpfiles", "--clean", rules], check=True)
    assert not (top / "unheld").exists() and not folder.was_removed()
    folder.unlock()
    lab.open_gate()
    assert run.wait() == 0, lab.output_of(run)
    assert [(row["state"], row["attempts"]) for row in lab.rows()] == [("done", 1)] * 2


def test_a_start_that_died_with_both_dispatcher_and_worker_gives_no_result(lab):
    lab.write(trials=2, command=f"{MARK}; {HOLD}; rm $SYNC/gate")
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    run.send_signal(signal.SIGSTOP)
    lab.open_gate()
    lab.wait_for_starts(2)  # which the dispatcher never hears of
    (worker,) = lab.workers()
    run.kill()
    worker.kill()
    run.wait()
    wait_until(lambda: not lab.processes())
    again = lab.start(*ONE_CPU)
    for starts in (3, 4):
        lab.wait_for_starts(starts)
        lab.open_gate()
    assert again.wait() == 0
    attempts = {row["trial"]: row["attempts"] for row in lab.rows() if row["state"] == "done"}
    assert len(attempts) == len(lab.rows()) == 2 and len(lab.lines()) == 4
    assert attempts[lab.lines()[1]] == 1


def test_a_worker_that_no_command_could_find_ends_itself(lab):
    run, folder = held_run(lab)
    run.kill()
    run.wait()
    shutil.rmtree(folder.path)
    wait_until(lambda: not lab.processes())
    lab.open_gate()
    lab.run()
    assert [row["state"] for row in lab.rows()] == ["done"]
    # Such a stop counts toward no limit.
    records = Listing.of(registry.locate("lab").open()).records()
    assert {record.cause for record in records if isinstance(record, Lost)} <= {"stopped"}


def kill_everything(lab):
    # All are stopped first, so that none clears up after another.
    processes = lab.processes()
    for signal_number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)
    wait_until(lambda: all(is_gone(process.pid) for process in processes))


def test_the_next_command_removes_what_a_killed_compare_left(lab, monkeypatch):
    (scratch := lab.folder / "scratch").mkdir()
    (foreign := scratch / "measure-worker-of-mine").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    hold = f"echo 1 >> {lab.sync}/starts; sleep 600"
    with subprocess.Popen([*COMMAND, "compare", hold, f"{hold}0"]) as compare:
        try:
            lab.wait_for_starts(1)
            before = set(scratch.iterdir())
            (results,) = scratch.glob("measure-compare-*/*")
            folder = RunFolder(str(results.resolve())).path
            dispatcher("list")
            assert set(scratch.iterdir()) == before and len(before) == 3 and folder.exists()
        finally:
            kill_everything(lab)
            compare.kill()
    dispatcher("list")
    assert list(scratch.iterdir()) == [foreign] and not folder.exists()


def test_the_next_command_removes_inputs_whose_packing_a_sigterm_ended(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = """
import signal, types
from dispatcher.store.inputs import store_inputs
store = types.SimpleNamespace(upload=lambda *_: signal.raise_signal(signal.SIGTERM))
store_inputs({"data": "/etc/passwd"}, "inputs.tar", store, new_dates=True)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGTERM
    assert list(tmp_path.glob("*/inputs.tar"))
    dispatcher("list")
    assert list(tmp_path.iterdir()) == []


def test_stop_removes_folders_1200_deep_that_a_killed_worker_left(lab, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(lab.folder))  # or another test's command would remove them
    deep = "mkdir -p $(printf 'd/%.0s' {1..1200})"
    lab.write(command=f"{deep}; pwd > $SYNC/work; {MARK}; {HOLD}")
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    kill_everything(lab)
    run.wait()
    (work,) = lab.lines("work")
    assert os.path.isdir(f"{work}/d")
    assert "Nothing of lab is left running" in dispatcher("stop", "lab").stderr
    assert not os.path.exists(work)


def test_a_trial_whose_checkpoint_is_damaged_starts_over(lab):
    command = f"ls >> $SYNC/found; touch state; {MARK}; {HOLD}"
    lab.write(command=command, checkpoint=["state"], snapshot=["state"], snapshot_period=0.2)
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    wait_until(lambda: len(list(lab.filestore.glob("attempts/*/*/checkpoint-*.tar"))) > 1)
    dispatcher("stop", "lab")
    run.wait()
    for archive in lab.filestore.glob("attempts/*/*/checkpoint-*.tar"):
        archive.write_bytes(b"")
    lab.open_gate()
    lab.run()
    (row,) = lab.rows()
    assert (row["state"], row["attempts"], row["restored"]) == ("done", 3, False)
    assert lab.lines("found") == []
    times = [snapshot["time_s"] for snapshot in row["snapshots"]]
    assert times == sorted(times) and times[-1] == pytest.approx(row["wall_s"])


def test_emptied_derived_files_are_worked_out_again_and_harm_no_other(lab):
    lab.write(trials=2, command=["true"])
    lab.run()
    names = registry.home() / "names"
    for path in (lab.filestore / "status.json", names / "lab.json", names / "other.json"):
        path.write_bytes(b"")
    (names / "newer.json").write_text('{"format": 99}')
    found = status("lab")
    assert (found["state"], found["trials"]["done"], found["exit_status"]) == ("finished", 2, 0)
    assert dispatcher("report", "lab", "-o", lab.folder / "page.html").returncode == 0
    listed = dispatcher("list")
    assert "2/2 done" in listed.stdout and "other.json" in listed.stderr
    dispatcher("stop", "lab")
    assert "other.json is damaged" in dispatcher("stop", "other", exit_status=2).stderr
    lab.run()
    assert (lab.filestore / "status.json").read_bytes() and (names / "lab.json").read_bytes()


def test_a_run_whose_filestore_is_deleted_stops_and_can_start_afresh(lab):
    run, _ = held_run(lab)
    store = lab.filestore
    store.rename(lab.folder / "gone")
    assert run.wait() == 3
    assert "was deleted or moved in mid-run" in lab.output_of(run)
    assert lab.processes() == []
    assert [path for path in store.rglob("*") if path.is_file()] == []


def test_a_trial_that_gets_its_worker_a_sigterm_is_not_tried_for_ever(lab):
    its_worker = "$(cut -d' ' -f4 /proc/$PPID/stat)"
    lab.write(command=f"{MARK}; kill {its_worker}; {HOLD}", max_lost_attempts=2)
    lab.run(exit_status=1)
    (row,) = lab.rows()
    assert row["reason"].startswith("lost 2 times") and len(lab.lines()) == 2


def test_redis_needs_no_other_process_to_die_with_its_dispatcher(lab):
    run, _ = held_run(lab)
    server = psutil.Process(lab.redis().info()["process_id"])
    assert server.ppid() == run.pid and server.children() == []
    run.kill()
    wait_until(lambda: is_gone(server.pid))


def test_a_second_ctrl_c_that_falls_into_the_first_is_only_noted():
    told = []

    def announce():
        told.append(True)
        signal.raise_signal(signal.SIGINT)
        told.append(False)

    with stop_on_signals(announce) as stop:
        signal.raise_signal(signal.SIGINT)
        wait_until(lambda: stop.is_set() and len(told) > 1)
        signal.raise_signal(signal.SIGINT)
    assert told == [True, False]


def test_ctrl_c_again_and_again_in_a_cloud_run_gives_no_traceback(lab):
    lab.write(command=["sleep", "600"], **CLOUD)
    run = lab.start("--emulate", "--here")
    wait_until(lambda: "0/1 done" in lab.output_of(run))

    def has_ended():
        run.send_signal(signal.SIGINT)
        return run.poll() is not None

    wait_until(has_ended)
    assert run.returncode == 130 and "Traceback" not in lab.output_of(run)


def test_trials_have_the_users_own_locale(lab):
    lab.write(command='echo "$LANG:${LC_CTYPE-unset}" > "$SYNC/locale"')
    plain = {name: value for name, value in os.environ.items() if not name.startswith("LC_")}
    lab.run(env=plain | {"LANG": "C"})
    assert lab.lines("locale") == ["C:unset"]


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_pin_says_what_is_in_force(lab):
    lab.write(command=f"{MARK}; {HOLD}")
    first, other = CPUS[0], CPUS[-1]
    with subprocess.Popen(["taskset", "-c", str(first), *COMMAND, "run", lab.file]):
        try:
            lab.wait_for_starts(1)
            refused = dispatcher("pin", "lab", "--cpus", other, exit_status=2)
            assert f"stays on CPUs {first}:" in refused.stderr
            moved = dispatcher("pin", "lab", "--cpus", f"{first},{other}")
            assert f"is on CPUs {first}." in moved.stderr
        finally:
            lab.open_gate()
