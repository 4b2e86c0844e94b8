import os
import shutil
import subprocess
import time

import psutil
import pytest

from measurer.shared.messages import Abandoned, Started
from tests.measurer.stand_in import is_alive, trial
from tests.support.waiting import wait_until

COUNT = """(n=0; until [ -e $SHARED/go ]; do echo $((n += 1)) >> $SHARED/count; sleep 0.02; done) &
echo $$ > $SHARED/root; wait"""


def tree_of(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def moving(processes):
    return [p for p in processes if p.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)]


def measure_worker(*arguments):
    return subprocess.run(
        ["measure-worker", *arguments], capture_output=True, text=True, check=True
    )


def test_paused_time_counts_toward_no_limit(boss):
    boss.start(command=COUNT, timeout_s=3.0)
    boss.await_heartbeats(1)
    submitted_at = time.monotonic()
    boss.submit(trial("a"))
    root = int(boss.line("root"))
    boss.line("count")
    assert boss.enforce(paused=True).paused
    paused_at, counted = time.monotonic(), boss.line("count")
    boss.await_heartbeats(5)
    assert not moving(tree_of(root)) and boss.line("count") == counted
    held_s = time.monotonic() - paused_at

    boss.enforce(paused=False)
    wait_until(lambda: boss.line("count") != counted)
    outcome = boss.outcome("a")
    assert outcome.failure.startswith("timeout")
    assert outcome.wall_s >= 3.0 and outcome.paused_s >= held_s
    assert time.monotonic() - submitted_at >= outcome.wall_s + held_s


def test_a_pause_holds_a_tree_that_keeps_forking_20_times_of_20(boss):
    forker = "while :; do (setsid sh -c '/bin/true; echo >> $SHARED/count' &); /bin/true; done"
    worker = boss.start(command=f"echo $$ > $SHARED/root; ({forker}) & ({forker}) & wait")
    boss.submit(trial("a"))
    keeper = psutil.Process(int(boss.line("root"))).parent()
    assert keeper.ppid() == worker.pid
    for _ in range(20):
        counted = boss.line("count") + "."
        wait_until(lambda: len(boss.line("count")) > len(counted))  # noqa: B023
        boss.enforce(paused=True)
        # The keeper's idle launchers stay in its own process group.
        tree = [p for p in keeper.children(recursive=True) if os.getpgid(p.pid) != keeper.pid]
        assert len(tree) >= 3 and not moving(tree)
        boss.enforce(paused=False)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_pause_holds_a_real_compiler(boss):
    # The compiler reads a pipe, so it cannot finish before it has been paused.
    os.mkfifo(boss.shared / "source.c")
    boss.start(command="echo $$ > $SHARED/root; gcc -O2 $SHARED/source.c -o program; ./program")
    boss.submit(trial("a"))
    root = int(boss.line("root"))
    with (boss.shared / "source.c").open("w") as source:
        source.write('#include <stdio.h>\nint main(void) { return puts("built") < 0; }\n')
        source.flush()
        boss.enforce(paused=True)
    boss.await_heartbeats(2)
    assert "cc1" in [process.name() for process in tree_of(root)] and not moving(tree_of(root))
    boss.enforce(paused=False)
    assert boss.outcome("a").stdout == "built\n"


def test_resuming_leaves_alone_a_process_that_stopped_itself(boss):
    boss.start(command="sh -c 'echo $$ > $SHARED/child; kill -STOP $$' & sleep 600")
    boss.submit(trial("a"))
    child = psutil.Process(int(boss.line("child")))
    wait_until(lambda: not moving([child]))
    boss.enforce(paused=True)
    boss.enforce(paused=False)
    wait_until(lambda: moving([child.parent()]))
    assert child.status() == psutil.STATUS_STOPPED


def test_nothing_starts_on_a_new_worker_while_paused(boss):
    boss.order(paused=True)
    boss.submit(trial("a"))
    boss.start(command="true")
    boss.await_heartbeats(4)
    assert boss.queue.count == 1 and not boss.events
    boss.order(paused=False)
    assert boss.outcome("a").failure is None


def test_a_paused_worker_can_be_stopped(boss):
    worker = boss.start(command=COUNT)
    boss.submit(trial("a"))
    root = int(boss.line("root"))
    boss.enforce(paused=True)
    worker.terminate()
    assert worker.wait(30) == 0 and not is_alive(root)
    assert boss.first(Abandoned).cause == "stopped"


def test_one_machine_pauses_with_no_dispatcher_or_redis(boss):
    assert "no worker is running" in measure_worker("pause").stderr
    boss.start(command=COUNT)
    boss.submit(trial("a"))
    root = int(boss.line("root"))
    boss.first(Started)
    boss.kill_redis()
    for _ in range(2):
        measure_worker("pause")
        assert not moving(tree_of(root))
    status = measure_worker("status").stdout
    assert "experiment test): paused" in status and "\n  a: " in status
    boss.touch("go")
    for _ in range(2):
        measure_worker("resume")
    wait_until(lambda: not is_alive(root))
    boss.start_redis()
    assert boss.outcome("a").paused_s > 0


def test_a_paused_trial_gets_its_core_back_before_a_new_one(boss):
    boss.start("--slots=1", command=COUNT)
    boss.submit(trial("a"))
    boss.submit(trial("b"))
    root = psutil.Process(int(boss.line("root")))
    for _ in range(10):
        boss.enforce(paused=True)
        boss.enforce(paused=False)
        assert moving([root]) and boss.queue.count == 1
