"""`--emulate`: Compute Engine's backend, with an emulator that lasts as long as the launch."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.fleets.local.backend import LocalBackend
from dispatcher.store import registry
from gcp.clients import ENDPOINT_VARIABLE
from measurer.shared.stored.filestore import BUCKET_SCHEME

_EXIT_PATIENCE_S = 30


class EmulatedBackend(LocalBackend):
    """From outside it is a process on this machine, which takes the whole cloud with it."""

    is_emulated = True

    def __init__(self, cloud: Backend, series: str | None = None) -> None:
        """The runs of a series share their buckets."""
        self._cloud, self.remote, name = cloud, cloud.remote, cloud.entry.name
        self._data_dir = registry.home() / "emulated" / (series or name)
        url = str(self._data_dir / "buckets" / cloud.entry.filestore.removeprefix(BUCKET_SCHEME))
        super().__init__(registry.RunEntry(name=name, filestore=url, has_process_here=True))

    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        return self._cloud.check(experiment, cpus)

    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        return self._cloud.describe(experiment, emulated=emulated)

    def describe_size(self, instances: int) -> str:
        return self._cloud.describe_size(instances)

    @contextlib.contextmanager
    def connected(self) -> Iterator[Backend]:
        with emulated_cloud(self._data_dir):
            yield self._cloud


@contextlib.contextmanager
def emulated_cloud(data_dir: Path) -> Iterator[None]:
    """Send this process's Google calls to a new emulator, whose buckets stay in `data_dir`."""
    arguments = ["--port", "0", "--data-dir", str(data_dir), "--exit-with-stdin"]
    # In its own session it survives Ctrl-C, which must still be able to tear the run down.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "gcp.emulator", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:
        assert server.stdin is not None and server.stdout is not None
        try:
            endpoint = server.stdout.readline().strip()
            if not endpoint:
                raise DispatcherError(f"the emulator did not start (exit status {server.wait()})")
            with _pointed_at(endpoint):
                yield
        finally:
            server.stdin.close()
            try:
                server.wait(_EXIT_PATIENCE_S)
            except subprocess.TimeoutExpired:
                server.kill()


@contextlib.contextmanager
def _pointed_at(endpoint: str) -> Iterator[None]:
    address = endpoint.removeprefix("http://")
    wanted = {
        ENDPOINT_VARIABLE: endpoint,
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": address,
        "GCE_METADATA_IP": address,
    }
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            os.environ.pop(name, None)
        os.environ.update(before)
