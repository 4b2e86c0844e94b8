"""The memory and times of trees that are hard to measure."""

import os
import shlex
import signal
import sys
import time

import psutil
import pytest

from measurer.processes import stalls
from measurer.shared.messages import Abandoned, Captured
from measurer.shared.tasks import BuildTask
from tests.measurer.stand_in import trial
from tests.support.waiting import wait_until

MIB = 2**20
HELD = "echo $$ > $SHARED/root; until [ -e $SHARED/go ]; do sleep 0.02; done"


def python(code):
    return shlex.join([sys.executable, "-S", "-c", f"import os, signal, time\n{code}"])


def forked(before, in_each):
    """Four children, which all hold their memory at once for a while."""
    return python(f"""{before}
ready, tell = os.pipe(); held, release = os.pipe()
for _ in range(4):
    if not os.fork():
        os.close(release); {in_each}; os.close(tell); os.read(held, 1); os._exit(0)
os.close(tell); os.read(ready, 1); time.sleep(1.2); os.close(release)
for _ in range(4): os.wait()""")


TAKE = "data = b'x' * (40 << 20)"
SPAWN = "for _ in range(300): os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)"


@pytest.mark.parametrize(
    ("command", "least_mib"),
    [
        (forked("", TAKE), 160),
        (forked(TAKE, "pass"), 40),
        (python(TAKE), 40),
        (python(f"{TAKE}\n{SPAWN}"), 40),
    ],
    ids=["private pages", "shared pages", "one short process", "children of vfork"],
)
def test_peak_memory_is_of_the_whole_tree_and_counts_a_page_once(boss, command, least_mib):
    boss.start(command=command, measures_memory=True)
    outcome = boss.run(trial("a"))
    assert outcome.failure is None
    assert least_mib < outcome.peak_memory_bytes / MIB < least_mib + 20
    assert 40 < outcome.max_rss_bytes / MIB < 60


@pytest.mark.parametrize("limit", [None, 500 * MIB])
def test_peak_memory_is_measured_unasked_only_under_a_limit(boss, limit):
    boss.start(command=("true",), memory_bytes=limit)
    outcome = boss.run(trial("a"))
    assert outcome.peak_memory_bytes == (limit and outcome.max_rss_bytes)


@pytest.mark.parametrize(("setup", "expected"), [("sleep 600 &", True), ("true", False)])
def test_a_server_that_setup_started_is_recorded(boss, setup, expected):
    boss.start(command="true", setup=setup)
    assert boss.run(trial("a")).had_server == expected


@pytest.mark.parametrize("shape", ["exec {}", "{}; true"])
def test_cpu_time_is_unknown_if_a_parent_ignores_its_children(boss, shape):
    program = python("""signal.signal(signal.SIGCHLD, signal.SIG_IGN)
ended, alive = os.pipe()
if not os.fork():
    while time.process_time() < 0.4: pass
    os._exit(0)
os.close(alive); os.read(ended, 1)""")
    boss.start(command=shape.format(program), build=(shape.format(program),))
    built = boss.run(BuildTask(id="build", number=1, params={}, step=0))
    for outcome in (built, boss.run(trial("a", builds=(built.archive,)))):
        assert (outcome.failure, outcome.cpu_s, outcome.max_rss_bytes) == (None, None, None)


def test_the_freezes_for_snapshots_are_recorded(boss):
    began = time.monotonic()
    boss.start(command=HELD, snapshot=("x",), snapshot_period_s=0.1)
    boss.submit(trial("a"))
    boss.first(Captured)
    boss.touch("go")
    outcome = boss.outcome("a")
    assert 0 < outcome.frozen_s < time.monotonic() - began - outcome.wall_s


def test_a_paused_trial_is_lost_where_its_time_is_compared(boss):
    boss.start(command=HELD, compares_time=True)
    boss.submit(trial("a"))
    boss.line("root")
    boss.enforce(paused=True)
    boss.await_heartbeats(2)
    boss.enforce(paused=False)
    boss.touch("go")
    assert boss.first(Abandoned).cause == "stopped"


@pytest.mark.parametrize("timeout_s", [None, 1.0])
def test_a_trial_is_lost_if_all_processes_are_stopped_from_outside(boss, timeout_s):
    worker = boss.start(command=HELD, timeout_s=timeout_s)
    boss.submit(trial("a"))
    root = psutil.Process(int(boss.line("root")))
    everyone = [root.ppid(), root.pid, worker.pid]
    for pid in everyone:
        os.kill(pid, signal.SIGSTOP)
    stopped_at = time.monotonic()
    boss.touch("go")
    wait_until(lambda: time.monotonic() - stopped_at > (timeout_s or 0.1))
    for pid in reversed(everyone):
        os.kill(pid, signal.SIGCONT)
    assert "suspended" in boss.first(Abandoned).detail
    assert boss.run(trial("b")).failure is None


@pytest.mark.parametrize(("waited_s", "expected"), [(0.0, True), (7.0, False)])
def test_a_long_gap_with_no_signal_is_a_stall_unless_the_core_was_busy(
    monkeypatch, waited_s, expected
):
    monkeypatch.setattr(stalls, "_FRESH_S", 0)
    counters = iter([(1.0, 5.0), (1.0, 5.0 + waited_s)])
    monkeypatch.setattr(stalls.procfs, "run_and_wait_seconds", lambda _: next(counters))
    assert stalls.Stalls().is_stall(8.0) == expected
