"""What `dispatcher status` says of work that waits, and of a large fleet."""

from collections import Counter

from tests.support.cli import dispatcher, status
from tests.support.cloud_lab import CLOUD, cloud_lab  # noqa: F401
from tests.support.emulator import emulator  # noqa: F401
from tests.support.lab import HOLD, ONE_CPU
from tests.support.waiting import wait_until


def test_pending_counts_the_trials_that_have_neither_ended_nor_a_running_attempt(lab):
    lab.write(trials=10, command=f"case $TRIAL_REPETITION in 2) exit 1;; 4) {HOLD};; esac")
    run = lab.start(*ONE_CPU)
    lab.wait_for(done=2, failed=1, running=1)
    ended = {"total": 10, "done": 2, "failed": 1}
    assert status("lab")["trials"] == {**ended, "running": 1, "pending": 6}
    assert "1 running, 6 pending" in dispatcher("status", "lab").stdout

    run.kill()
    run.wait()
    assert status("lab")["trials"] == {**ended, "running": 0, "pending": 7}
    lab.open_gate()
    lab.run(exit_status=1)
    assert status("lab")["trials"] == {**ended, "done": 9, "running": 0, "pending": 0}


def test_status_counts_1200_vms_and_stop_removes_them(emulator, cloud_lab):  # noqa: F811
    def states():
        return Counter(instance["state"] for instance in cloud_lab.status()["instances"])

    emulator.settings.run_processes = False
    emulator.settings.page_size = 500
    emulator.faults.stick("*.createInstances")
    cloud_lab.write(
        command="true", trials=2400, expected_duration="1h", max_instances=1200, **CLOUD
    )
    run = cloud_lab.start("--here")
    cloud_lab.wait_for(pending=2400)
    wait_until(lambda: states() == {"pending": 1200}, what="1,200 VMs to be asked for")
    assert "1,200 instances: 1,200 pending" in dispatcher("status", "lab").stdout

    # Only a listing can tell the loop that a VM has come up, since these have no workers.
    emulator.faults.clear()
    wait_until(lambda: states() == {"booting": 1200}, what="1,200 VMs to be listed")
    found = status("lab")
    assert sorted(vm["name"] for vm in found["instances"]) == [vm.name for vm in emulator.vms()]
    assert found["trials"]["pending"] == 2400
    assert "1,200 instances: 1,200 booting" in dispatcher("status", "lab").stdout

    dispatcher("stop", "lab")
    assert (run.wait(), emulator.inventory(), status("lab")["instances"]) == (3, [], [])
