"""Runs an emulator for the length of one `--emulate` run."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dispatcher.errors import DispatcherError
from gcp.clients import ENDPOINT_VARIABLE

_EXIT_PATIENCE_S = 30


@contextlib.contextmanager
def emulated_cloud(data_dir: Path) -> Iterator[str]:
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
                yield endpoint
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
