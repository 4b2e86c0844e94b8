import json
import os
import signal
import subprocess

import msgspec
import pytest
from rq import Worker

from measurer.shared.channels import JOB_FUNCTION, SOCKET_TIMEOUT_S
from measurer.shared.job_queue import JobQueue
from measurer.shared.messages import Abandoned, Ended, Heartbeat, Orders, Started
from measurer.shared.recipe import PROTOCOL, WORKER_SETUP_PATH, Recipe, Refusal
from tests.measurer.stand_in import is_alive, trial
from tests.support.waiting import wait_until

GATED = "echo $$ > $SHARED/$TRIAL_ID; until [ -e $SHARED/go ]; do sleep 0.02; done"


def refusal_of(boss, worker):
    assert worker.wait(60) == 2
    return msgspec.json.decode(boss.store.read("refusals/vm.json"), type=Refusal).reason


def test_a_worker_waits_for_its_worker_setup_and_for_its_first_orders(boss):
    boss.answering = False
    boss.submit(trial("a"))
    boss.start_worker("--zone=z", "--machine-type=m")
    boss.write_setup(command="true")
    boss.await_heartbeats(3)
    assert boss.queue.count == 1
    host = boss.heartbeats[0].host
    assert (host.name, host.zone, host.machine_type) == ("vm", "z", "m")
    boss.answering = True
    assert boss.outcome("a").failure is None


def test_rq_shows_the_worker_and_no_key_is_left(boss):
    worker = boss.start(command=GATED)
    boss.submit(trial("a"))
    boss.line("a")
    wait_until(lambda: [w.get_state() for w in Worker.all(queue=boss.queue)] == ["busy"])
    boss.touch("go")
    boss.outcome("a")
    boss.answering = False
    boss.await_heartbeats(1)
    worker.terminate()
    assert worker.wait(30) == 0
    wait_until(lambda: boss.redis.keys() == [b"rq:queues"])


def test_rq_leaves_the_timeout_of_a_workers_connections_short(boss):
    JobQueue(boss.redis, "queue", "worker")
    assert boss.redis.get_connection_kwargs()["socket_timeout"] < 2 * SOCKET_TIMEOUT_S


def test_only_our_own_function_runs(boss):
    boss.redis.rpush(boss.queue.key, "no:job id", b"\xff", "gone")
    boss.queue.enqueue_call("os.mkdir", (str(boss.shared / "made"),))
    boss.queue.enqueue_call(JOB_FUNCTION, ([{"kind": "unknown"}],))
    boss.redis.hset(boss.queue.enqueue_call(JOB_FUNCTION, ([],)).key, "data", b"\x80not json")
    boss.start(command="true")
    assert boss.run(trial("a")).failure is None
    assert not (boss.shared / "made").exists() and not boss.redis.keys("rq:job:*")


def test_a_slow_trial_gives_the_rest_of_its_job_back(boss):
    boss.start(command=GATED)
    job = boss.submit(trial("slow"), trial("behind"))
    boss.line("slow")
    boss.heartbeat_where(lambda heartbeat: heartbeat.running and not heartbeat.jobs)
    assert any(heartbeat.jobs == (job,) for heartbeat in boss.heartbeats)
    boss.touch("go")
    boss.outcome("slow")
    boss.await_heartbeats(2)
    assert [event.task for event in boss.all(Started)] == ["slow"]


def test_a_worker_takes_no_more_jobs_than_it_can_start(boss):
    boss.start("--slots=1", command=GATED)
    for name in "ab":
        boss.submit(trial(name))
    boss.line("a")
    boss.await_heartbeats(2)
    assert boss.queue.count == 1

    boss.enforce(drain=True)
    boss.touch("go")
    boss.outcome("a")
    boss.await_heartbeats(2)
    assert boss.queue.count == 1
    boss.order(drain=False)
    assert boss.outcome("b").failure is None


def test_a_trial_that_kills_its_worker_takes_the_blame_alone(boss):
    boss.start(command='[ $TRIAL_ID != b ] || kill -KILL "$(cut -d" " -f4 /proc/$PPID/stat)"')
    boss.run(trial("warm"))
    boss.submit(trial("b"), trial("c"))
    assert boss.workers[0].wait(60) == -signal.SIGKILL
    boss.first(Started, "b")
    assert not boss.all(Started, "c")


def test_a_stop_just_after_dequeue_strands_no_job(boss):
    """As in rq/rq#2236. Redis holds the worker's dequeue until the signal has been heard."""
    worker = boss.start(command="true")
    boss.heartbeat_where(lambda heartbeat: heartbeat.obeyed > (0, 0))
    arguments = (msgspec.to_builtins([trial("a")]),)
    with boss.redis.pipeline() as together:
        job = boss.queue.enqueue_call(JOB_FUNCTION, arguments, pipeline=together)
        together.client_pause(60_000, all=False)
        together.execute()
    wait_until(lambda: any(client["cmd"] == "lpop" for client in boss.redis.client_list()))
    worker.terminate()
    wait_until(lambda: "leaving" in subprocess.getoutput("measure-worker status"))
    boss.redis.client_unpause()
    assert worker.wait(30) == 0
    boss.heartbeat_where(lambda heartbeat: heartbeat.leaving and not heartbeat.jobs)
    wait_until(lambda: any(job.id in heartbeat.jobs for heartbeat in boss.heartbeats))
    wait_until(lambda: not boss.heartbeats[-1].jobs)
    assert not boss.events and not boss.redis.keys("rq:queue:*")


def test_a_revoked_attempt_is_killed(boss):
    boss.start(command=f"echo before; {GATED}")
    boss.submit(trial("a"))
    root = int(boss.line("a"))
    boss.order(revoked=(boss.first(Started).attempt,))
    boss.first(Abandoned, "a")
    assert not is_alive(root) and boss.read("a", "stdout") == b"before\n"
    boss.touch("go")
    assert boss.run(trial("b")).failure is None


def test_orders_with_a_lower_stamp_are_ignored(boss):
    boss.start(command="true")
    name = boss.heartbeat_where(lambda heartbeat: heartbeat.obeyed > (0, 0)).worker
    late = Orders(stamp=(1, 0), paused=True)
    boss.redis.rpush(boss.channels.orders(name), msgspec.json.encode(late))
    boss.await_heartbeats(2)
    assert not any(heartbeat.paused for heartbeat in boss.heartbeats)


def test_a_new_dispatcher_gets_all_that_was_not_acknowledged_and_its_own_recipe(boss):
    boss.acknowledging = False
    boss.start(command="echo old")
    boss.run(trial("a"))
    boss.change_setup(recipe=Recipe(experiment="test", command="echo new"))
    boss.order(new_term=True)
    heartbeat = boss.heartbeat_where(
        lambda heartbeat: heartbeat.obeyed[0] == 2 and len(heartbeat.events) == 2
    )
    assert heartbeat.first_event == 0
    boss.acknowledging = True
    boss.heartbeat_where(lambda heartbeat: heartbeat.acknowledged == 2)
    assert boss.run(trial("b")).stdout == "new\n"


def test_a_result_outlasts_a_wipe_and_a_redis_that_moves(boss):
    boss.start(command=GATED)
    boss.submit(trial("a"))
    root = int(boss.line("a"))
    boss.redis.flushall()
    boss.await_heartbeats(1)
    boss.kill_redis()
    boss.touch("go")
    wait_until(lambda: not is_alive(root))
    boss.start_redis("elsewhere")
    assert boss.outcome("a").failure is None
    assert boss.enforce(paused=True).paused  # rq/rq#1836: it still hears orders
    assert [type(event) for event in boss.events] == [Started, Ended]


def test_an_orphan_finishes_its_trial_and_leaves_the_result_in_the_filestore(boss):
    worker = boss.start(command=GATED, orphan_s=2.0)
    boss.submit(trial("a"))
    boss.line("a")
    boss.kill_redis()
    boss.touch("go")
    assert worker.wait(60) == 0
    (path,) = boss.store.list("parting")
    heartbeat = msgspec.json.decode(boss.store.read(path), type=Heartbeat)
    assert heartbeat.leaving and heartbeat.events[-1].outcome.failure is None
    assert heartbeat.first_event == heartbeat.acknowledged
    assert not list((boss.folder / "work").iterdir())


def test_a_paused_orphan_does_not_stay_for_ever(boss):
    worker = boss.start(command=GATED, orphan_s=2.0)
    boss.submit(trial("a"))
    root = int(boss.line("a"))
    boss.enforce(paused=True)
    boss.answering = False
    assert worker.wait(60) == 0 and not is_alive(root)


def test_a_worker_leaves_an_experiment_that_was_started_afresh(boss):
    worker = boss.start(command=GATED)
    boss.submit(trial("a"))
    boss.line("a")
    boss.change_setup(uid="another")
    boss.kill_redis()
    assert worker.wait(60) == 0 and not list(boss.store.list("parting"))


@pytest.mark.parametrize("other", [PROTOCOL - 1, PROTOCOL + 1])
def test_another_protocol_version_is_refused(boss, other):
    boss.store.write(WORKER_SETUP_PATH, json.dumps({"protocol": other, "new": []}).encode())
    reason = refusal_of(boss, boss.start_worker())
    assert f"version {other}, and this worker {PROTOCOL}" in reason


def test_a_worker_that_cannot_serve_says_why_before_any_trial(boss):
    boss.submit(trial("a"))
    assert "at most" in refusal_of(boss, boss.start(command="true", cores=5000))
    assert "No module named 'absent'" in refusal_of(boss, boss.start(worker="absent:Class"))
    assert "no user 'ghost-user'" in refusal_of(boss, boss.start_worker("--trial-user=ghost-user"))
    boss.write_setup(command=("true",), instrument="memcheck")
    assert "needs valgrind" in refusal_of(boss, boss.start_worker(env=without_path()))
    assert boss.queue.count == 1 and list(boss.store.list("attempts")) == []


def without_path():
    return {**os.environ, "PATH": "/nonexistent"}
