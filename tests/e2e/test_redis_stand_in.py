"""The stand-in for Redis. tests/e2e/test_installed.py runs whole experiments on it."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import msgspec
import psutil
import pytest
from redis import AuthenticationError, Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from dispatcher.errors import DispatcherError
from dispatcher.fleets.slurm.address import free_port
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.run.serving import redis_server
from dispatcher.run.serving.redis_server import RedisServer
from measurer.shared.channels import Channels
from measurer.shared.messages import Heartbeat
from measurer.shared.results import Host
from measurer.shared.tasks import TrialTask


@pytest.fixture(autouse=True)
def without_redis(monkeypatch):
    monkeypatch.setattr(redis_server, "find_server", lambda: None)


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "socket")) as server:
        server.wait_until_listening()
        yield Path(folder, "socket")


@pytest.fixture
def bus(path):
    with contextlib.closing(RedisBus(f"unix://{path}", None, "uid")) as bus:
        yield bus


def test_a_reply_that_overfills_the_socket_arrives_whole(path, bus):
    host = Host(name="x" * 2000)
    sent = [Heartbeat(worker="w", host=host, sequence=n, slots=1) for n in range(1500)]
    with Redis(unix_socket_path=str(path)) as redis:
        redis.rpush(Channels("uid").heartbeats, *map(msgspec.json.encode, sent))
    assert bus.receive(1.0) == sent


def test_a_queue_can_be_filled_and_emptied(bus):
    bus.enqueue(
        "main",
        {name: [TrialTask(id=name, params={}, number=0, repetition=0, seed=0)] for name in "ab"},
    )
    assert bus.queued("main") == {"a", "b"}
    bus.clear("main")
    assert bus.queued("main") == set()


def test_it_has_no_network_port(path, bus):
    bus.ping()
    (server,) = (child for child in psutil.Process().children() if str(path) in child.cmdline())
    assert server.net_connections("unix") and not server.net_connections("inet")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_cannot_connect_even_through_an_open_folder(path):
    path.parent.chmod(0o755)
    script = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    command = ["/usr/bin/python3", "-I", "-c", script, path]
    subprocess.run(command, check=True)
    other = subprocess.run(command, user="nobody", capture_output=True, text=True, check=False)
    assert "PermissionError" in other.stderr


def test_on_a_port_it_serves_only_clients_with_the_password():
    address = ("127.0.0.1", free_port("127.0.0.1"))
    with RedisServer(address, "the password") as server:
        server.wait_until_listening()
        assert not any(
            "the password" in word
            for each in psutil.Process().children()
            for word in each.cmdline()
        )
        for protocol in (2, 3):
            with Redis(*address, password="the password", protocol=protocol) as redis:
                assert redis.ping()
            for login in ({}, {"password": "the passwor"}, {"username": "x", "password": "y"}):
                redis = Redis(*address, protocol=protocol, retry=Retry(NoBackoff(), 0), **login)
                with redis, pytest.raises(AuthenticationError):
                    redis.get("key")


def test_vms_get_no_stand_in_and_the_error_gives_a_way_that_needs_no_root():
    with pytest.raises(DispatcherError, match=r"apt-get install .* without root, .*conda-forge"):
        redis_server.require_server()
