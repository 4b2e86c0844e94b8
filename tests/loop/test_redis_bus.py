import contextlib
import tempfile
from pathlib import Path

import msgspec
import pytest
from redis import Redis

from dispatcher.errors import DispatcherError
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.run.serving.redis_server import RedisServer
from measurer.shared.channels import Channels
from measurer.shared.messages import Heartbeat
from measurer.shared.results import Host


def test_a_heartbeat_of_another_version_is_refused_whatever_its_shape():
    ours = Heartbeat(worker="w", host=Host(name="vm"), sequence=1, slots=1)
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "socket")) as server,
        contextlib.closing(RedisBus(server.url, None, "uid")) as bus,
        Redis.from_url(server.url) as redis,
    ):
        server.wait_until_listening()
        redis.rpush(Channels("uid").heartbeats, msgspec.json.encode(ours))
        assert bus.receive(1.0) == [ours]
        for other in (msgspec.structs.replace(ours, protocol=99), {"protocol": 99, "worker": []}):
            redis.rpush(Channels("uid").heartbeats, msgspec.json.encode(other))
            with pytest.raises(DispatcherError, match="message version 99"):
                bus.receive(1.0)
