"""The private Redis of one run. It stores nothing, and dies with the process that started it.

A stand-in serves if no Redis is installed, except in a cloud run, which `start.py` refuses.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Self

from dispatcher.errors import DispatcherError
from measurer.shared.lifeline import Lifeline

_START_PATIENCE_S = 20.0
_RESTART_GAP_S = 0.2
# The server starts only once its lifeline is tied. Its configuration follows that first line.
_WHEN_TIED = 'read -r _ && exec "$@"'


def find_server() -> str | None:
    beside_python = str(Path(sys.executable).parent)
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), beside_python])
    for name in ("redis-server", "valkey-server"):
        if found := shutil.which(name, path=search):
            return os.path.abspath(found)
    return None


def require_server() -> str:
    if found := find_server():
        return found
    raise DispatcherError(
        "--emulate and --here need a real Redis, and no redis-server or valkey-server was found\n"
        "  -> install one, for example with `sudo apt-get install redis-server` or, without root, "
        "`conda install -c conda-forge redis-server`"
    )


class RedisServer:
    """A server on a socket's path or an address. It is started again, empty, whenever it dies."""

    def __init__(self, listen: Path | tuple[str, int], password: str | None = None) -> None:
        if not isinstance(listen, Path) and not password:
            raise ValueError("Redis never listens on TCP without a password")
        self._listen = listen
        self._password = password
        if server := find_server():
            self._name, self._command, self._input = server, [server, "-"], self._configuration()
        else:
            self._name, self._input = "the stand-in for Redis", password or ""
            stand_in = "dispatcher.run.serving.redis_stand_in"
            place = [listen] if isinstance(listen, Path) else listen
            self._command = [sys.executable, "-P", "-m", stand_in, *map(str, place)]
        self._guard = threading.Lock()
        self._closed = threading.Event()

    @property
    def url(self) -> str:
        if isinstance(self._listen, Path):
            return f"unix://{self._listen}"
        return "redis://{}:{}".format(*self._listen)

    def __enter__(self) -> Self:
        self._log, self._lifeline = tempfile.TemporaryFile(), Lifeline()
        self._spawn()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._guard:
            self._closed.set()
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._supervisor.join()
        self._lifeline.discard()
        self._log.close()
        if isinstance(self._listen, Path):
            self._listen.unlink(missing_ok=True)

    def wait_until_listening(self) -> None:
        family = socket.AF_UNIX if isinstance(self._listen, Path) else socket.AF_INET
        address = str(self._listen) if isinstance(self._listen, Path) else self._listen
        give_up_at = time.monotonic() + _START_PATIENCE_S
        while time.monotonic() < give_up_at:
            with socket.socket(family) as probe:
                if probe.connect_ex(address) == 0:
                    return
            time.sleep(0.002)
        self._log.seek(0)
        last_lines = self._log.read().decode(errors="replace").splitlines()[-5:]
        raise DispatcherError("\n".join([f"{self._name} did not start:", *last_lines]))

    def _configuration(self) -> str:
        # No file has this name, so nothing is loaded from the working folder.
        lines = ['save ""', "appendonly no", f"dbfilename none-{os.urandom(8).hex()}"]
        if isinstance(self._listen, Path):
            lines += ["port 0", f"unixsocket {_quote(str(self._listen))}", "unixsocketperm 700"]
        else:
            lines += [f"bind {self._listen[0]}", f"port {self._listen[1]}", "maxclients 100000"]
        if self._password:
            lines.append(f"requirepass {_quote(self._password)}")
        return "\n".join(lines) + "\n"

    def _spawn(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WHEN_TIED, "sh", *self._command],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        self._lifeline.tie(self._process.pid)
        # At this priority, a heartbeat cannot give it the core on which a trial is about to start.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(self._process.pid, os.SCHED_BATCH, os.sched_param(0))
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError), self._process.stdin as configuration:
            configuration.write(f"\n{self._input}".encode())

    def _supervise(self) -> None:
        while True:
            # Not reaped yet, so that its group's id cannot have passed to another.
            os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
            with self._guard:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            self._closed.wait(_RESTART_GAP_S)
            with self._guard:
                if self._closed.is_set():
                    return
                self._spawn()


def _quote(text: str) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode()) + '"'
