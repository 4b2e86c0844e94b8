"""What `run` and `status --watch` show while a run lasts."""

import contextlib
import json
import subprocess

from tests.support.cli import COMMAND, status
from tests.support.cloud_lab import CLOUD, cloud_lab  # noqa: F401
from tests.support.emulator import emulator  # noqa: F401
from tests.support.lab import HOLD
from tests.support.terminal import Terminal

ZONES = ["us-central1-a", "us-central1-b"]


@contextlib.contextmanager
def watch_in_a_pipe(*flags):
    arguments = [*COMMAND, "status", "lab", "--watch", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_stockout_and_a_preemption_show_while_the_loop_is_on_a_vm(emulator, cloud_lab):  # noqa: F811
    emulator.settings.stockout_zones.add(ZONES[0])
    keys = {**CLOUD, "cloud_compute_zone": ZONES}
    cloud_lab.write(command=HOLD, trials=1, max_instances=3, budget_usd=2, **keys)
    with Terminal("run", cloud_lab.file) as run:
        run.wait_for(r"n2d-standard-2 +us-central1-a .*out of stock")
        run.wait_for(r"n2d-standard-2 +us-central1-b +1 running +1/1 +\$0\.\d{4} \w.* 0")
        run.wait_for(r"Spend so far \(an estimate\): \$[\d.]+ of \$2")
        run.wait_for(r"\d\d:\d\d:\d\d  cancelled 1 Spot n2d-standard-2 VM in us-central1-a: stock")
        with Terminal("status", "lab", "--watch", columns=50) as narrow, watch_in_a_pipe() as pipe:
            narrow.wait_for(r"Spot n2d-standard-2 in us-central1-b\n  1 running, 1/1 busy")
            first = pipe.stdout.readline()
            emulator.preempt(next(vm["name"] for vm in status("lab")["instances"] if vm["running"]))
            run.wait_for(r"us-central1-b .* 1\n")
            narrow.wait_for(r"1\s+preempted")
            assert max(map(len, narrow.text().splitlines())) <= 50
            cloud_lab.open_gate()
            assert (run.exit_status(), narrow.exit_status()) == (0, 0)
            assert "lab: finished" in narrow.text()
            piped = first + pipe.stdout.read()
    assert "\x1b" not in piped
    assert piped.count("lost 1 Spot n2d-standard-2 VM in us-central1-b") == 1
    pools = [(pool["zone"], pool["preemptions"]) for pool in status("lab")["pools"] if pool["spot"]]
    assert pools == [(ZONES[0], 0), (ZONES[1], 1)]


def test_a_local_run_stays_compact_and_its_text_is_not_markup(lab):
    lab.write(trials=2, command=f"[ $TRIAL_REPETITION = 1 ] && exec '[/red]:smile:'; {HOLD}")
    with Terminal("run", lab.file, columns=250) as run:
        run.wait_for(r"0/2 done, 1 failed, 1 running.*first failure: .*\[/red\]:smile:")
        with (
            Terminal("status", "lab", "--watch", columns=250) as watch,
            Terminal("status", "lab", "--watch", term="dumb") as dumb,
            watch_in_a_pipe("--json") as pipe,
        ):
            watch.wait_for(r"First failure: .*\[/red\]:smile:")
            dumb.wait_for("0/2 done, 1 failed, 1 running")
            first = json.loads(pipe.stdout.readline())
            lab.open_gate()
            assert (run.exit_status(), watch.exit_status(), dumb.exit_status()) == (1, 0, 0)
            assert json.loads(pipe.stdout.readlines()[-1])["state"] == "finished"
            assert "pool" not in run.text() + watch.text()
            assert b"\x1b" not in dumb.raw
    assert (first["state"], first["pools"], first["scaling"]) == ("running", [], [])
