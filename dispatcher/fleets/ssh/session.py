"""One `ssh` to one host: it delivers the worker, and relays for it until either end has gone."""

import contextlib
import os
import re
import signal
import tempfile
import threading
from typing import Literal

import msgspec

from dispatcher.config import Host
from dispatcher.config.secret_values import Secrets, masked
from dispatcher.fleets.bundle.delivery import HostUnfit, LinkClosed, deliver
from dispatcher.fleets.ssh import command
from dispatcher.fleets.ssh.file_relay import FileRelay
from dispatcher.fleets.ssh.queue_relay import QueueRelay
from measurer.shared.cpu_lists import parse_cpus
from measurer.shared.lifeline import Lifeline
from measurer.shared.recipe import WORKER_SETUP_PATH, WorkerSetup
from measurer.shared.relay import PING_S, Call, FromWorker, Pipes, Reply, Start, Stop
from measurer.shared.stored.filestore import Filestore

_EXIT_PATIENCE_S = 10.0
_LAST_LINES, _LAST_BYTES = 20, 4000
# Trying such a login again and again would get this machine banned.
_REFUSED = re.compile(r"Permission denied \(|Host key verification failed|Too many authentication")


class Access(msgspec.Struct, frozen=True, kw_only=True):
    """What the sessions of one run have in common."""

    store: Filestore
    ssh_options: tuple[str, ...] = ()
    secrets: Secrets = {}
    redis_password: str | None = None
    silence_s: float = 90.0  # after which either end gives up


class End(msgspec.Struct, frozen=True):
    # It is the login that is "refused". A host that is "unfit" cannot run these trials.
    kind: Literal["disconnected", "crashed", "refused", "unfit"]
    text: str


class Session:
    def __init__(self, name: str, host: Host, access: Access) -> None:
        self.end: End | None = None  # set last of all
        self._name, self._host, self._access = name, host, access
        self._pipes: Pipes | None = None
        self._queue: QueueRelay | None = None
        self._lock = threading.Lock()
        self._is_killed = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._ssh = command.start_ssh(
            host, access.ssh_options, self._log, silence_s=access.silence_s
        )
        self._lifeline = Lifeline()
        self._lifeline.tie(self._ssh.pid)
        threading.Thread(target=self._live, daemon=True).start()

    @property
    def is_connected(self) -> bool:
        return self._pipes is not None

    @property
    def has_served(self) -> bool:
        """Its worker has sent a heartbeat, so the loop knows of it."""
        return self._queue is not None

    @property
    def is_responsive(self) -> bool:
        return self._pipes is not None and self._pipes.silent_s < 3 * PING_S

    def ask_to_stop(self) -> None:
        if self._pipes:
            self._pipes.send(Stop())

    def kill(self) -> None:
        """The worker then finds its input closed, or silent, and leaves by itself."""
        with self._lock:
            if not self._is_killed:
                self._is_killed = True
                self._lifeline.discard()
                # Only `_live` reaps it, and only after this, so its id is still its own.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._ssh.pid, signal.SIGKILL)

    def _live(self) -> None:
        end = End("crashed", "the connection to it failed")
        try:
            refusal = self._converse()
            said = self._await_exit()
            end = End("unfit", refusal) if refusal else _end_of(self._ssh.returncode, said)
        except Exception as error:  # noqa: BLE001 (one host must not end the run)
            end = End("crashed", f"the connection to it failed: {error!r}")
            self.kill()
            self._ssh.wait()
        finally:
            for file in (self._log, self._ssh.stdout, None if self._pipes else self._ssh.stdin):
                with contextlib.suppress(OSError):
                    if file:
                        file.close()
            self.end = End(end.kind, masked(end.text, self._access.secrets))

    def _converse(self) -> str | None:
        """Returns why the host is unfit, if it is."""
        output, input, access = self._ssh.stdout, self._ssh.stdin, self._access
        assert output
        assert input
        try:
            deliver(output, input, ["measurer", "relayed"])
        except LinkClosed:
            return None
        except HostUnfit as error:
            self.kill()
            return str(error)
        pipes = Pipes(output, input)
        secrets = {os.fsencode(name): os.fsencode(value) for name, value in access.secrets.items()}
        cpus = parse_cpus(self._host.cpus) if self._host.cpus else None
        url = access.store.url
        pipes.send(Start(self._name, self._host.host, cpus, url, secrets, access.silence_s))
        self._pipes, files = pipes, FileRelay(access.store, pipes.send)
        try:
            self._relay(pipes, files)
        finally:
            pipes.close(0)
            files.close()
            if self._queue:
                self._queue.close()
        return files.refusal

    def _relay(self, pipes: Pipes, files: FileRelay) -> None:
        for message in pipes.receive():
            match message:
                case FromWorker():
                    if self._queue is None:
                        text = self._access.store.read(WORKER_SETUP_PATH)
                        worker_setup = msgspec.json.decode(text, type=WorkerSetup)
                        password = self._access.redis_password
                        self._queue = QueueRelay(message.worker, worker_setup, password, pipes.send)
                    self._queue.publish(message)
                case Call(verb="has_jobs") if self._queue:
                    pipes.send(Reply(message.number, self._queue.has_jobs()))
                case Call(verb="take") if self._queue:
                    pipes.send(Reply(message.number, self._queue.take()))
                case Call():
                    files.take(message)

    def _await_exit(self) -> str:
        """Returns the last that ssh and the worker printed."""
        timer = threading.Timer(_EXIT_PATIENCE_S, self.kill)
        timer.daemon = True
        timer.start()
        os.waitid(os.P_PID, self._ssh.pid, os.WEXITED | os.WNOWAIT)
        timer.cancel()
        self.kill()  # a ProxyCommand may be left
        self._ssh.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LAST_BYTES))
        lines = self._log.read().decode(errors="replace").splitlines()
        return "\n  ".join([line for line in lines if line.strip()][-_LAST_LINES:])


def _end_of(status: int, said: str) -> End:
    if status == command.FAILED or status < 0:
        if _REFUSED.search(said):
            return End("refused", said)
        return End("disconnected", said or "the connection was lost")
    if status == 0:
        return End("disconnected", "its worker was told to stop, or heard nothing for too long")
    if status in (126, 127):
        remedy = "name its Python 3.11 or later, as in {host: NAME, python: /opt/bin/python3}"
        return End("unfit", f"{said}\n  -> {remedy}".lstrip())
    return End("crashed", f"its worker exited with {status}" + f": {said}" * bool(said))
