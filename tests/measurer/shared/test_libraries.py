import subprocess
import sys

import pytest
import redis.asyncio
import rq

START = "from measurer.shared.libraries import load_only_used_parts; load_only_used_parts()\n"

A_JOB = """
import sys, tempfile, pathlib
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.run.redis_server import RedisServer
from measurer.shared.channels import Channels, connect
from measurer.shared.tasks import TrialTask

task = TrialTask(id="a", number=1, params={"é": "1"}, repetition=1, seed=1)
with tempfile.TemporaryDirectory() as folder, RedisServer(pathlib.Path(folder, "s")) as server:
    server.wait_until_listening()
    RedisBus.load_libraries()
    bus = RedisBus(server.url, None, "uid")
    bus.clear("main")
    bus.enqueue("main", {"job": [task]})
    assert bus.queued("main") == {"job"} and bus.receive(0.01) == []

    from measurer.jobs import JobQueue, first_task

    queue = JobQueue(connect(server.url, None), Channels("uid").queue("main"), "worker")
    queue.show_worker(busy=False)
    assert first_task(queue.take()) == task
    queue.sign_off()
print(*sys.modules)
import opentelemetry.metrics
"""


def printed(program):
    return subprocess.check_output([sys.executable, "-c", START + program], text=True).split()


def test_a_job_travels_without_the_parts_that_are_not_used():
    unused = {"redis.cluster", "redis.asyncio.client", "opentelemetry.metrics", "rq.cron"}
    loaded = set(printed(A_JOB))
    assert "rq.queue" in loaded and not loaded & unused


@pytest.mark.parametrize("package", [redis, redis.asyncio, rq])
def test_every_name_of_a_package_is_what_it_would_have_been(package):
    names = [n for n in package.__all__ if hasattr(getattr(package, n, None), "__qualname__")]
    program = (
        f"import {package.__name__} as package\n"
        f"for name in {names}: print(getattr(package, name).__module__)"
    )
    assert printed(program) == [getattr(package, name).__module__ for name in names]
