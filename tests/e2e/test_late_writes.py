"""Writes that come late: from a worker that was given up, and to a filestore that is slow."""

import json
import signal
import subprocess

import psutil

from tests.support.cli import results, status
from tests.support.cloud_lab import BUCKET, CLOUD, cloud_lab, stored_in, uploads_held  # noqa: F401
from tests.support.emulator import emulator  # noqa: F401
from tests.support.lab import HOLD, MARK, is_gone
from tests.support.waiting import wait_until


def test_a_thawed_worker_neither_counts_nor_overwrites(emulator, cloud_lab):  # noqa: F811
    lab, stored = cloud_lab, stored_in(emulator)

    def outputs():
        return sorted(path.read_text() for path in stored.glob("attempts/*/*/outputs/out"))

    # The first attempt waits before it stores its output, and the second waits after. Trial 2
    # only keeps a VM at hand for that, since none can be added while a deletion is stuck.
    lab.write(
        trials=2,
        expected_duration="1h",
        command=f"""
            if [ $TRIAL_REPETITION = 2 ]; then
                until [ -e "$SYNC/spare" ]; do sleep 0.05; done; exit
            fi
            {MARK}; wc -l < "$SYNC/starts" > out; echo $$ >> "$SYNC/pids"
            while grep -qx 1 out && [ ! -e "$SYNC/first" ]; do sleep 0.05; done
        """,
        measure=f"""! grep -qsx 2 out || {HOLD}; printf '{{"attempt": %d}}' $(cat out)""",
        outputs=["out"],
        worker_timeout="8s",
        **CLOUD,
    )
    emulator.faults.stick("*.deleteInstances")  # so that the VM outlives being given up
    run = lab.start("--here")
    (pid,) = wait_until(lambda: lab.lines("pids"))
    stale = psutil.Process(int(pid)).parent().parent()
    lab.wait_for(running=2)
    stale.suspend()
    wait_until(lambda: lab.status()["lost_attempts"], what="the worker to be given up")
    (lab.sync / "spare").touch()
    wait_until(lambda: outputs() == ["2\n"], what="the second attempt's output")

    # A dispatcher that could answer might revoke the attempt before it has written anything.
    run.send_signal(signal.SIGSTOP)
    (lab.sync / "first").touch()
    stale.resume()
    wait_until(lambda: "1\n" in outputs(), what="the stale attempt's output")
    wait_until(lambda: is_idle(stale), what="the stale attempt to end")
    stale.terminate()
    wait_until(lambda: is_gone(stale.pid))
    (final_heartbeat,) = stored.glob("parting/*")
    assert "ended" in [event["kind"] for event in json.loads(final_heartbeat.read_text())["events"]]
    run.send_signal(signal.SIGCONT)
    wait_until(
        lambda: not final_heartbeat.exists(), what="the dispatcher to deal with its last report"
    )
    assert [row["repetition"] for row in lab.rows()] == [2]

    emulator.faults.clear()
    lab.open_gate()
    assert run.wait() == 0
    (row,) = [row for row in results("lab") if row["repetition"] == 1]
    assert (row["attempts"], row["lost_attempts"], row["metrics"]) == (2, 1, {"attempt": 2})
    assert (stored / row["folder"] / "outputs" / "out").read_text() == "2\n"
    assert emulator.inventory() == []


def is_idle(worker):
    """By `measure-worker status`, on that worker's VM."""
    command = ["measure-worker", "status"]
    return "idle" in subprocess.check_output(command, env=worker.environ(), text=True)


def start_ten_and_hold_the_last(lab, outputs):
    lab.write(
        trials=10,
        command=f'echo $TRIAL_REPETITION > out; [ "$TRIAL_REPETITION" != 10 ] || {HOLD}',
        outputs=outputs,
        experiment_filestore=f"gs://{BUCKET}/runs",
    )
    run = lab.start()
    lab.wait_for(done=9, running=1)
    return run


def assert_waits_with_nine(lab, run):
    assert (run.poll(), len(lab.rows()), lab.status()["trials"]["done"]) == (None, 9, 9)


def assert_ends_with_ten(run):
    assert run.wait() == 0
    assert sorted((row["repetition"], row["state"], row["attempts"]) for row in results("lab")) == [
        (repetition, "done", 1) for repetition in range(1, 11)
    ]
    assert status("lab")["trials"]["done"] == 10


def test_a_run_waits_for_a_slow_last_write_of_the_ledger(emulator, cloud_lab):  # noqa: F811
    run = start_ten_and_hold_the_last(cloud_lab, outputs=[])
    busy = emulator.faults.fail("storage.objects.insert", times=None)
    cloud_lab.open_gate()
    wait_until(lambda: busy.hits >= 5 or run.poll() is not None)
    assert_waits_with_nine(cloud_lab, run)
    emulator.faults.clear()
    assert_ends_with_ten(run)


def test_a_run_waits_for_a_slow_last_output(emulator, cloud_lab):  # noqa: F811
    def looks_at_control():
        return sum("control.json" in call.path for call in emulator.calls)

    run = start_ten_and_hold_the_last(cloud_lab, outputs=["out"])
    with uploads_held("/outputs/out") as held:
        cloud_lab.open_gate()
        wait_until(lambda: held, what="the last output's upload")
        # These turns of the loop are its chance to end too early.
        enough = looks_at_control() + 10
        wait_until(lambda: looks_at_control() >= enough or run.poll() is not None)
        assert_waits_with_nine(cloud_lab, run)
    assert_ends_with_ten(run)
    kept = stored_in(emulator).glob("attempts/*/*/outputs/out")
    assert sorted(int(path.read_text()) for path in kept) == [*range(1, 11)]
