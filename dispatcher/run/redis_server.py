"""The private Redis of one run. It stores nothing, and dies with the process that started it."""

import contextlib
import os
import platform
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

_START_PATIENCE_S = 20.0
_RESTART_GAP_S = 0.2
# Standard input is a pipe from the owner, which the kernel closes however the owner ends.
_DIE_WITH_OWNER = """
exec 3<&0
(read -r _ <&3; rm -rf -- "$2"; kill -s KILL 0) &
exec "$1" "$2/redis.conf" 3<&- </dev/null
"""
_INSTALL = {
    "debian": "sudo apt-get install redis-server",
    "fedora": "sudo dnf install valkey",
    "arch": "sudo pacman -S valkey",
    "alpine": "sudo apk add redis",
    "suse": "sudo zypper install redis",
}


def find_server() -> str:
    beside_python = str(Path(sys.executable).parent)
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), beside_python])
    for name in ("redis-server", "valkey-server"):
        if found := shutil.which(name, path=search):
            return found
    raise DispatcherError(f"no redis-server was found; install it with `{_install_command()}`")


def _install_command() -> str:
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()
        for family in (system["ID"], *system.get("ID_LIKE", "").split()):
            if family in _INSTALL:
                return _INSTALL[family]
    return "conda install -c conda-forge redis-server"


class RedisServer:
    """On `listen`, a socket's path or an address. It is started again, empty, whenever it dies."""

    def __init__(self, listen: Path | tuple[str, int], password: str | None = None) -> None:
        if not isinstance(listen, Path) and not password:
            raise ValueError("Redis never listens on TCP without a password")
        self._listen = listen
        self._password = password
        self._program = find_server()
        self._guard = threading.Lock()
        self._closed = threading.Event()

    @property
    def url(self) -> str:
        if isinstance(self._listen, Path):
            return f"unix://{self._listen}"
        return "redis://{}:{}".format(*self._listen)

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(
            prefix="redis-", dir=self._listen.parent if isinstance(self._listen, Path) else None
        )
        self._folder = Path(self._scratch.name)
        (self._folder / "redis.conf").write_text(self._configuration())
        self._process = self._spawn()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._guard:
            self._closed.set()
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._supervisor.join()
        self._scratch.cleanup()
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
            time.sleep(0.005)
        last_lines = (self._folder / "log").read_text(errors="replace").splitlines()[-5:]
        raise DispatcherError("\n".join([f"{self._program} did not start:", *last_lines]))

    def _configuration(self) -> str:
        lines = ['save ""', "appendonly no"]
        if isinstance(self._listen, Path):
            lines += ["port 0", f"unixsocket {_quote(str(self._listen))}", "unixsocketperm 700"]
        else:
            lines += [f"bind {self._listen[0]}", f"port {self._listen[1]}", "maxclients 100000"]
        if self._password:
            lines.append(f"requirepass {_quote(self._password)}")
        return "\n".join(lines) + "\n"

    def _spawn(self) -> "subprocess.Popen[bytes]":
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _DIE_WITH_OWNER, "sh", self._program, self._folder],
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _supervise(self) -> None:
        while True:
            # Not reaped yet, so that its group's id cannot have passed to another.
            os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
            with self._guard:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.communicate()
            self._closed.wait(_RESTART_GAP_S)
            with self._guard:
                if self._closed.is_set():
                    return
                self._process = self._spawn()


def _quote(text: str) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode()) + '"'
