"""scripts/smoke.py, against the emulator."""

import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleets.gce.world import calls, experiment_file, launch_running, workers
from tests.support.waiting import wait_until

SCRIPT = Path(__file__).parents[3] / "scripts" / "smoke.py"

# Five processes import Google's clients, one after another.
pytestmark = pytest.mark.timeout(480)


@pytest.fixture
def smoke(tmp_path):
    started = []

    def start(*flags):
        command = [sys.executable, SCRIPT, *flags, "--", experiment_file(tmp_path)]
        pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, **pipe))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def ending_of(process, exit_status):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == exit_status and "Traceback" not in said, said
    return said


def test_a_rehearsal_passes_and_claims_nothing_about_google(smoke):
    said = ending_of(smoke("--emulate"), 0)
    assert said.count("| emulator agrees |") == 5, said
    assert "Nothing is left" in said and "trials each counted once" in said
    assert said.endswith("This ran against the emulator, so it says nothing about Google.\n")
    assert "confirmed" not in said and "refuted" not in said


def test_an_assumption_that_does_not_hold_and_a_failed_run_are_reported(emulator, smoke):
    emulator.settings.replay_request_id = False
    process = smoke()
    wait_until(lambda: calls(emulator, "simulateMaintenanceEvent") or process.poll(), 300)
    emulator.settings.denied_permissions.add("compute.instanceGroupManagers.update")
    said = ending_of(process, 1)
    assert "| emulator differs | A repeated `requestId`" in said
    assert "The smoke test failed" in said and "Nothing is left" in said
    assert emulator.inventory() == []


def test_an_interrupted_test_leaves_nothing(emulator, smoke):
    process = smoke()
    wait_until(lambda: workers(emulator) or process.poll(), 300)
    process.send_signal(signal.SIGTERM)
    said = ending_of(process, 1)
    assert "interrupted" in said and "Nothing is left" in said
    assert emulator.inventory() == []


def test_another_smoke_test_is_left_alone(records, open_fleet, smoke):
    launch_running(open_fleet("dispatcher-smoke"), 1)
    assert "another smoke test may be running" in ending_of(smoke(), 1)
    assert len(workers(records)) == 1


def test_each_assumption_that_it_tries_is_in_the_manual():
    script = runpy.run_path(str(SCRIPT))
    rows = script["unconfirmed_assumptions"]()
    for start in script["ASSUMPTIONS"].values():
        assert sum(row.startswith(start) for row in rows) == 1, start
