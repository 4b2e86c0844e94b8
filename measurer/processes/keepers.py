"""The worker's side of its keepers, and of whatever a dead keeper leaves behind."""

import contextlib
import os
import pwd
import resource
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from measurer.processes import linux, procfs, signalling, wire
from measurer.processes.readings import Limits, Reading

# A keeper has the trials' environment, so it ignores that and is told where its packages are.
_PACKAGES = [str(Path(__file__).parents[2]), str(Path(psutil.__file__).parents[1])]
_BOOT = f"import sys; sys.path += {_PACKAGES!a}; from measurer.processes.keeper import main; main()"


class KeeperDied(Exception):
    """The keeper is gone, and with it the command's status and usage."""


class KeeperHandle:
    """One thread's end of the line to a keeper. Any answer may be the tree's last reading."""

    def __init__(self, process: "subprocess.Popen[bytes]", line: int) -> None:
        self.process = process
        self.line = line

    def run(self, script: bytes, cpus: Sequence[int] | None, limits: Limits) -> None:
        self._send("run", script, cpus, tuple(limits))

    def freeze(self) -> Reading:
        self._send("freeze")
        return self.receive()

    def pin(self, cpus: Sequence[int]) -> Reading:
        self._send("pin", tuple(cpus))
        return self.receive()

    def read(self, *, with_logs: bool) -> Reading:
        self._send("read", with_logs)
        return self.receive()

    def thaw(self) -> None:
        self._send("thaw")

    def keep(self) -> None:
        self._send("keep")

    def end(self) -> None:
        self._send("end")

    def receive(self) -> Reading:
        try:
            return Reading(*wire.receive(self.line))
        except (EOFError, ConnectionError) as error:
            raise KeeperDied from error

    def _send(self, verb: str, *arguments: object) -> None:
        try:
            wire.send(self.line, (verb, arguments))
        except ConnectionError as error:
            raise KeeperDied from error


class Keepers:
    """Makes this process the parent of last resort, and tells its own strays from other children.

    As PID 1, or after an `exec`, a worker has children that it did not start. It reaps those, and
    never signals them.
    """

    def __init__(self, folder: Path, user: pwd.struct_passwd | None) -> None:
        linux.adopt_orphans()
        self._folder = folder
        # Each waiting parent keeps some files open. Commands get the former limit back.
        self._open_files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._ids = (
            [user.pw_uid, user.pw_gid, *os.getgrouplist(user.pw_name, user.pw_gid)] if user else []
        )
        self._lock = threading.Lock()
        self._alive: dict[int, KeeperHandle] = {}
        self._foreign = {child.pid for child in psutil.Process().children()}
        self._closed = False

    def start(self, environment: Mapping[str, str]) -> KeeperHandle:
        keeper = self._spawn(environment)
        try:
            keeper.receive()  # says that it is ready
        except KeeperDied:
            self.dismiss(keeper)
            raise
        return keeper

    def dismiss(self, keeper: KeeperHandle) -> None:
        """Kill a keeper, dead or alive, with all that it started."""
        with self._lock:
            keeper.process.kill()
            keeper.process.wait()
            self._alive.pop(keeper.process.pid, None)
            os.close(keeper.line)
            signalling.kill_and_reap(self._strays)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._alive.clear()
            signalling.kill_and_reap(self._strays)

    def reap_foreign(self) -> None:
        with self._lock:
            for pid in self._foreign:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
            # This runs on every tick, and psutil would read every process of the machine.
            others = set(procfs.children(os.getpid())) - self._alive.keys()
            # While every keeper lives, no child of ours can have come from one.
            if all(keeper.process.poll() is None for keeper in self._alive.values()):
                self._foreign = others
            else:
                self._foreign &= others

    def _spawn(self, environment: Mapping[str, str]) -> KeeperHandle:
        ours, theirs = socket.socketpair()
        arguments = map(str, [theirs.fileno(), self._folder, self._open_files, *self._ids])
        with ours, theirs, self._lock:
            if self._closed:
                raise KeeperDied
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                cwd="/",
                start_new_session=True,
            )
            keeper = self._alive[process.pid] = KeeperHandle(process, ours.detach())
        return keeper

    def _strays(self) -> list[int]:
        known = self._foreign | self._alive.keys()
        return [child.pid for child in psutil.Process().children() if child.pid not in known]
