import os
import subprocess
import sys

import pytest

from tests.measurer.stand_in import trial

CPU = min(os.sched_getaffinity(0))
SPIN = f"{sys.executable} -S -c 'import time\nwhile time.process_time() < 0.3: pass'"

needs_schedstat = pytest.mark.skipif(
    not os.path.exists("/proc/self/schedstat"), reason="needs a kernel with schedstat"
)


@pytest.fixture
def busy_loop():
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        os.sched_setaffinity(process.pid, {CPU})
        yield
        process.kill()


@needs_schedstat
def test_a_busy_loop_on_its_core_is_time_that_a_trial_waited(boss, busy_loop):
    boss.start(f"--cpus={CPU}", command=f"exec {SPIN}", measure=("echo", "{}"))
    boss.run(trial("a"))
    outcome = boss.run(trial("after-a-short-measure"))
    assert outcome.cpu_wait_s == pytest.approx(outcome.wall_s - outcome.cpu_s, rel=0.25)


@needs_schedstat
@pytest.mark.parametrize("command", [f"{SPIN}; true", f"{SPIN} & {SPIN} & exec {SPIN}"])
def test_the_wait_of_a_tree_leaves_out_what_its_own_processes_took(boss, busy_loop, command):
    boss.start(f"--cpus={CPU}", command=command)
    outcome = boss.run(trial("a"))
    if outcome.cpu_wait_s is None:  # the machine has other work too
        assert outcome.wall_s > 4 * outcome.cpu_s
    else:
        assert outcome.cpu_wait_s == pytest.approx(outcome.wall_s - outcome.cpu_s, rel=0.25)


@needs_schedstat
@pytest.mark.parametrize("command", ["exec sleep 1", "sleep 1; true"])
def test_a_trial_that_sleeps_is_not_waiting_for_its_core(boss, busy_loop, command):
    boss.start(f"--cpus={CPU}", command=command)
    outcome = boss.run(trial("a"))
    assert (outcome.cpu_wait_s or 0) <= outcome.wall_s - 0.99


def test_processes_that_a_command_leaves_running_are_counted(boss):
    boss.start(command=("bash", "-c", "$do"), timeout_s=2.0)
    scripts = {
        "left": "sleep 600 & sleep 600 &",
        "awaited": "sleep 0 & wait; echo | cat",
        "cut": "sleep 600 & sleep 600",
    }
    found = [boss.run(trial(name, do=do)).killed_processes for name, do in scripts.items()]
    assert found == [2, 0, None]


@needs_schedstat
def test_the_wait_is_measured_after_many_short_trials(boss, busy_loop):
    boss.start(f"--cpus={CPU}", command=("sh", "-c", "$do"))
    for number in range(20):
        boss.run(trial(f"short-{number}", do=":"))
    outcome = boss.run(trial("a", do=f"exec {SPIN}"))
    assert outcome.cpu_wait_s == pytest.approx(outcome.wall_s - outcome.cpu_s, rel=0.25)


@needs_schedstat
def test_a_shell_command_that_gets_a_small_part_of_its_core_has_waited(boss):
    spin = SPIN.replace("0.3", "0.1")
    boss.start(f"--cpus={CPU}", command=f"{spin}; true")
    boss.await_heartbeats(1)
    # Each has a session of its own, in case the kernel shares a core out by session.
    loop = ["taskset", "-c", str(CPU), "sh", "-c", "while :; do :; done"]
    rivals = [subprocess.Popen(loop, start_new_session=True) for _ in range(8)]
    try:
        outcome = boss.run(trial("a"))
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert outcome.cpu_wait_s > outcome.wall_s / 2
