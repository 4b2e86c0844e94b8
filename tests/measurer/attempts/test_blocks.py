import fcntl
import os
import signal

import pytest

from measurer.shared.cores import read_cores
from measurer.shared.messages import Abandoned, Ended, Started
from measurer.shared.stored.archives import pack
from measurer.shared.tasks import BlockTask, attempt_folder
from tests.measurer.stand_in import is_alive, trial
from tests.support.waiting import wait_until

# The trial `a` ends at once, and any other goes on for ever.
SECOND_HANGS = """echo out of $TRIAL_ID; echo $$ > $SHARED/$TRIAL_ID
[ $TRIAL_ID = a ] || exec sleep 600"""


def block(*trials, name="block"):
    return BlockTask(id=name, number=1, params={}, trials=trials)


def stored(boss, name, file):
    attempt = boss.first(Started, "block").attempt
    return boss.store.read(f"{attempt_folder(name, attempt)}/{file}").decode()


def test_a_block_is_one_attempt_that_runs_its_trials_in_order_on_the_same_cores(boss):
    boss.write_setup(
        command="echo $TRIAL_ID $v >> $SHARED/order; echo $v; grep Cpus_a /proc/$$/status"
    )
    boss.start_worker()
    outcome = boss.run(block(trial("c", v="1"), trial("a", v="2"), trial("b", v="3")))
    assert [(type(e), e.task) for e in boss.events] == [(Started, "block"), (Ended, "block")]
    assert boss.line("order") == "c 1\na 2\nb 3" and list(outcome.trials) == ["c", "a", "b"]
    each = outcome.trials.values()
    assert [one.stdout[0] for one in each] == ["1", "2", "3"]
    assert len({(one.cpus, one.stdout[1:]) for one in each}) == 1
    assert outcome.failure is None and all(one.slot_s > one.wall_s for one in each)
    assert outcome.slot_s >= sum(one.slot_s for one in each)


def test_each_trial_of_a_block_has_its_own_folder_build_warm_ups_outputs_and_measure(boss):
    for name in "ab":
        (boss.folder / "product").write_text(name)
        pack({"product": boss.folder / "product"}, boss.folder / "build.tar")
        boss.store.upload(f"{name}.tar", boss.folder / "build.tar")
    boss.start(
        command="cat $BUILD/product >> out; echo >> $TMPDIR/runs; pwd; seq 2000 >&2",
        measure='echo "{\\"runs\\": $(wc -l < $TMPDIR/runs), \\"id\\": \\"$TRIAL_ID\\"}"',
        outputs=("out",),
        warmup=2,
    )
    trials = boss.run(block(trial("a", builds=("a.tar",)), trial("b", builds=("b.tar",)))).trials
    for name in "ab":
        assert stored(boss, name, "outputs/out") == name * 3
        assert trials[name].measured == {"runs": 3, "id": name}
        assert trials[name].stderr is None and stored(boss, name, "stderr").endswith("\n2000\n")
    first, second = (trials[name].stdout for name in "ab")
    assert first != second and len(first) == len(second)


def test_a_failed_trial_does_not_stop_its_block_and_each_has_its_own_timeout(boss):
    boss.start(command=("sh", "-c", "$do"), timeout_s=1.0)
    scripts = {"a": "exit 3", "b": "sleep 600", "c": "sleep 600", "d": "true"}
    outcome = boss.run(block(*(trial(name, do=do) for name, do in scripts.items())))
    timeout = "timeout: still running after 1 s"
    failures = [one.failure for one in outcome.trials.values()]
    assert outcome.failure is None and failures == ["exit code 3", timeout, timeout, None]
    assert outcome.trials["c"].wall_s >= 1.0


def test_python_workers_run_in_a_block(boss):
    module = boss.folder / "doubler.py"
    module.write_text(
        "class Doubler:\n    def run(self, params):\n        return {'twice': params['n'] * 2}\n"
    )
    boss.start(worker="doubler:Doubler", inputs={"doubler.py": module})
    trials = boss.run(block(trial("a", n="1"), trial("b", n="2"))).trials
    assert [one.metrics for one in trials.values()] == [{"twice": "11"}, {"twice": "22"}]


def test_heartbeats_give_the_time_of_the_whole_block(boss):
    boss.start(command="echo > $SHARED/$TRIAL_ID; exec sleep 600", timeout_s=1.0)
    boss.run(block(trial("a"), trial("b"), trial("c")))
    elapsed = [one.elapsed_s for heartbeat in boss.heartbeats for one in heartbeat.running]
    assert elapsed == sorted(elapsed) and elapsed[-1] > 2.0


def pause(boss, worker):
    boss.order(paused=True)


def move(boss, worker):
    boss.order(cpus=(read_cores(os.sched_getaffinity(0))[-1].cpu,))


def revoke(boss, worker):
    boss.order(revoked=(boss.first(Started).attempt,))


def shut_down(boss, worker):
    worker.terminate()


@pytest.mark.parametrize("interrupt", [pause, move, revoke, shut_down])
def test_an_interruption_abandons_the_whole_block_and_keeps_its_logs(boss, interrupt):
    worker = boss.start(command=SECOND_HANGS)
    boss.submit(block(trial("a"), trial("b"), trial("c")))
    root = int(boss.line("b"))
    interrupt(boss, worker)
    assert boss.first(Abandoned, "block").cause == "stopped" and not is_alive(root)
    assert [stored(boss, name, "stdout") for name in "ab"] == ["out of a\n", "out of b\n"]
    assert not (boss.shared / "c").exists() and not boss.all(Ended)


def test_a_pause_between_two_trials_abandons_the_block_even_if_it_is_lifted_at_once(boss):
    boss.start(command=SECOND_HANGS)
    pack({}, gate := boss.folder / "store" / "gate.tar")
    with gate.open("rb") as file:
        # A lease holds the worker where it opens the second trial's build.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        boss.submit(block(trial("a"), trial("b", builds=("gate.tar",))))
        wait_until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        boss.enforce(paused=True)
        boss.enforce(paused=False)
    assert "pause" in boss.first(Abandoned, "block").detail
    assert stored(boss, "a", "stdout") == "out of a\n" and not (boss.shared / "b").exists()
    assert boss.run(block(trial("a"), name="next")).trials["a"].failure is None


def test_spawn_is_refused_in_a_block(boss):
    boss.start(command="measure-worker spawn")
    outcome = boss.run(block(trial("a"))).trials["a"]
    assert outcome.failure and "cannot be combined with `trials: auto`" in outcome.stderr
