"""Each trial counts once, whichever process dies."""

import os
import signal
import socket
import subprocess

import pytest
import redis
import rq
from rq.serializers import JSONSerializer

from dispatcher.run.serving.redis_server import RedisServer, require_server
from measurer.shared.channels import Channels
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU, is_gone
from tests.support.waiting import wait_until

HOLD_THE_SEVENTH = f'{MARK}; [ "$TRIAL_REPETITION" != 7 ] || {HOLD}'


def assert_each_ran_once(lab, trials):
    rows = lab.rows()
    assert [row["state"] for row in rows] == ["done"] * trials
    assert sorted(lab.lines()) == sorted(row["trial"] for row in rows)


def test_a_second_run_adopts_the_worker_of_a_killed_dispatcher(lab):
    lab.write(trials=10, command=HOLD_THE_SEVENTH)
    first = lab.start(*ONE_CPU)
    lab.wait_for_starts(7)
    server = lab.redis().info()["process_id"]
    first.kill()
    first.wait()
    wait_until(lambda: is_gone(server))
    (worker,) = lab.workers()
    assert lab.status()["state"] == "interrupted"

    second = lab.start(*ONE_CPU)
    lab.wait_for(done=6, running=1)
    assert lab.workers() == [worker]
    lab.open_gate()
    assert second.wait() == 0
    assert_each_ran_once(lab, 10)
    assert lab.processes() == []


def test_a_result_outlives_both_its_dispatcher_and_its_worker(lab):
    lab.write(command=f"{MARK}; {HOLD}")
    first = lab.start()
    lab.wait_for_starts(1)
    first.kill()
    first.wait()
    lab.open_gate()
    wait_until(lambda: "idle" in worker_status())
    dispatcher("stop", "lab")
    lab.run()
    assert_each_ran_once(lab, 1)


def worker_status():
    return subprocess.run(
        ["measure-worker", "status"], capture_output=True, text=True, check=True
    ).stdout


def test_of_two_dispatchers_started_at_once_one_is_in_charge(lab):
    lab.write(trials=6, command=f"{MARK}; {HOLD}")
    both = [lab.start(), lab.start()]
    (loser,) = wait_until(lambda: [process for process in both if process.poll() is not None])
    assert loser.returncode == 3
    assert "another dispatcher" in lab.output_of(loser)
    lab.open_gate()
    assert sorted(process.wait() for process in both) == [0, 3]
    assert_each_ran_once(lab, 6)


@pytest.mark.parametrize("fault", ["erased", "killed"])
def test_losing_redis_in_mid_run_loses_no_result(lab, fault):
    lab.write(trials=40, command=HOLD_THE_SEVENTH)
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(7)
    if fault == "erased":
        lab.redis().flushall()
    else:
        os.kill(lab.redis().info()["process_id"], signal.SIGKILL)
    lab.open_gate()
    assert run.wait() == 0
    assert sorted(row["repetition"] for row in lab.rows()) == list(range(1, 41))
    assert {(row["state"], row["attempts"]) for row in lab.rows()} == {("done", 1)}


def test_a_killed_workers_trial_starts_again_without_waiting_for_any_limit(lab):
    command = f'echo $$ >> "$SYNC/pids"; {MARK}; {HOLD}'
    lab.write(command=command, timeout="23h", worker_timeout="23h")
    run = lab.start()
    lab.wait_for_starts(1)
    lab.workers()[0].kill()
    lab.wait_for_starts(2)
    wait_until(lambda: is_gone(lab.lines("pids")[0]))
    wait_until(lambda: [i["state"] for i in lab.status()["instances"]] == ["running"])
    lab.open_gate()
    assert run.wait() == 0
    assert [(r["state"], r["attempts"], r["lost_attempts"]) for r in lab.rows()] == [("done", 2, 1)]


def test_a_frozen_worker_is_replaced(lab):
    command = f'{MARK}; wc -l < "$SYNC/starts" > out; {HOLD}'
    lab.write(command=command, outputs=["out"], worker_timeout="8s")
    run = lab.start()
    lab.wait_for_starts(1)
    lab.workers()[0].suspend()
    lab.wait_for_starts(2)
    lab.open_gate()
    assert run.wait() == 0
    (row,) = lab.rows()
    assert (row["attempts"], row["lost_attempts"]) == (2, 1)
    assert (lab.filestore / row["folder"] / "outputs" / "out").read_text() == "2\n"


def test_jobs_are_rq_jobs_and_rqs_housekeeping_reruns_nothing(lab):
    lab.write(trials=10, command=HOLD_THE_SEVENTH)
    run = lab.start(*ONE_CPU)
    lab.wait_for(done=6, running=1)
    name = Channels(lab.worker_setup()["uid"]).queue("main")
    queue = rq.Queue(name, lab.redis(), serializer=JSONSerializer)
    (job, *_) = wait_until(lambda: queue.jobs)
    assert job.func_name == "measurer.jobs.run_tasks"
    url = lab.worker_setup()["redis"]["url"]
    info = subprocess.run(["rq", "info", "--url", url], capture_output=True, text=True, check=True)
    assert name in info.stdout

    registry = queue.started_job_registry
    stale = [*lab.redis().zrange(registry.key, 0, -1), f"{job.id.rpartition('-')[0]}-1:stale"]
    lab.redis().zadd(registry.key, dict.fromkeys(stale, 1))
    registry.cleanup()
    lab.open_gate()
    assert run.wait() == 0
    assert_each_ran_once(lab, 10)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_experiments_on_one_server_share_no_keys_and_leave_none(lab):
    with RedisServer(("127.0.0.1", free_port()), "s3cret") as server:
        server.wait_until_listening()
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url(server.url).ping()
        client = redis.Redis.from_url(server.url, password="s3cret")
        client.set("theirs", "kept")
        url = server.url.replace("//", "//:s3cret@")
        lab.write(
            trials=5,
            command=f'env > "$SYNC/env"; echo $EXPERIMENT >> "$SYNC/starts"; {HOLD}',
            redis_host=url,
        )
        runs = [lab.start(), lab.start("--name", "other")]
        wait_until(lambda: len(client.smembers("rq:queues")) == 2)
        lab.open_gate()
        assert [run.wait() for run in runs] == [0, 0]
        assert sorted(lab.lines()) == ["lab"] * 5 + ["other"] * 5
        assert client.keys() == [b"theirs"]
    stored = [lab.sync / "env", *(path for path in lab.filestore.rglob("*") if path.is_file())]
    assert [path for path in stored if b"s3cret" in path.read_bytes()] == []


def test_pause_and_stop_work_after_redis_restarts_with_its_data(lab):
    port = free_port()
    command = [require_server(), "--bind", "127.0.0.1", "--port", str(port), "--dir", lab.folder]
    client = redis.Redis(port=port, host="127.0.0.1")
    lab.write(trials=10, command=HOLD_THE_SEVENTH, redis_host=f"127.0.0.1:{port}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: answers(client))
            run = lab.start(*ONE_CPU)
            lab.wait_for_starts(7)
            client.save()
        finally:
            server.kill()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            dispatcher("pause", "lab")
            assert [instance["state"] for instance in lab.status()["instances"]] == ["paused"]
            dispatcher("stop", "lab")
            assert run.wait() == 3
        finally:
            server.kill()
    assert [row["repetition"] for row in lab.rows()] == [1, 2, 3, 4, 5, 6]


def answers(client):
    try:
        return client.ping()
    except redis.ConnectionError:
        return False


def test_a_redis_host_that_does_not_answer_is_said_at_once(lab):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        lab.write(command="true", redis_host="{}:{}".format(*nobody.getsockname()))
        assert "redis_host" in lab.run(exit_status=3).stderr
    assert lab.status()["state"] == "stopped"
