"""Hosts for tests and benchmarks: namespaces with a real sshd and ordinary users.

A *hub* namespace holds the other end of each host's network link, and the hosts' disks in a tmpfs.
So nothing on this machine is changed. The first process of each namespace waits for the end of its
standard input, and the kernel removes everything else when it exits, even if we are killed.
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

HUB_ADDRESS = "198.18.0.1"
USERS = {"tester": 2001, "other": 2002}
BUNDLES = ".cache/measure-worker"
_HERE = Path(__file__).parent
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_TOOLS = ("sshd", "ssh", "ssh-keygen", "ip", "nc", "unshare", "nsenter", "setpriv", "python3")
_UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child")
_DISKS = "/mnt"
_WRITABLE = ("home", "tmp", "var/tmp", "dev/shm")


@functools.cache
def why_no_hosts() -> str | None:
    if os.geteuid():
        return "test hosts need root"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=_PATH)]:
        return f"test hosts need {', '.join(missing)}"
    try:
        _run([*_UNSHARE, "ip", "link", "add", "type", "veth"])
    except RuntimeError as error:
        return f"test hosts need namespaces and veth: {error}"
    return None


def _run(command: Sequence[str], text: str = "") -> str:
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, env={"PATH": _PATH}, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)} exited with {done.returncode}: {done.stderr}")
    return done.stdout


class _Namespaces:
    """Runs a script that prints its process id when it is ready, and then reads its input."""

    def __init__(self, command: Sequence[str]) -> None:
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": _PATH},
            start_new_session=True,
        )
        assert self._child.stdout
        with self._child.stdout as output:
            self.pid = int(output.readline() or 0)
        if not self.pid:
            self.close()
            raise RuntimeError(f"{shlex.join(command)} failed")

    def close(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()
        self._child.wait()


class Hosts:
    """A network of hosts. `options` lets ssh reach each by its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.options = ["-F", str(folder / "ssh_config")]
        self.all: list[Host] = []
        folder.mkdir(parents=True, exist_ok=True)
        for key in ("user_key", "host_key"):
            _run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(folder / key)])
        (folder / "known_hosts").write_text("* " + (folder / "host_key.pub").read_text())
        (folder / "ssh_config").write_text(
            # Any other name fails without a look-up.
            "Host *\n  ProxyCommand false\n  User tester\n  IdentitiesOnly yes\n"
            f'  IdentityFile "{folder}/user_key"\n  UserKnownHostsFile "{folder}/known_hosts"\n'
            "  GlobalKnownHostsFile /dev/null\n  UpdateHostKeys no\n"
            "  KexAlgorithms curve25519-sha256\n"
        )
        script = (
            f"read pid rest < /proc/self/stat; mount -t tmpfs disks {_DISKS}; ip link set lo up;"
            f"ip address add {HUB_ADDRESS} dev lo; echo $pid; read end"
        )
        self._hub = _Namespaces([*_UNSHARE, "sh", "-ec", script])
        self.pid = self._hub.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def add(
        self,
        name: str,
        *,
        cpus: str | None = None,
        shell: str = "/bin/bash",
        delay_s: float = 0,
        share: Sequence[Path] = (),
        sshd: Sequence[str] = (),
    ) -> "Host":
        """`delay_s` is added to each round trip. The host sees `share` at the same paths."""
        host = Host(self, name, len(self.all) + 2, cpus, share)
        self.all.append(host)
        host.install(shell, sshd)
        host.boot()
        # Only the hub has this source address, so nc can dial from no other network.
        proxy = [*self.enter, "nc", "-N", "-s", HUB_ADDRESS, host.address, "22"]
        if delay_s:
            proxy = [sys.executable, "-IS", str(_HERE / "delay.py"), str(delay_s / 2), *proxy]
        config = self.folder / "ssh_config"
        config.write_text(f"Host {name}\n  ProxyCommand {shlex.join(proxy)}\n{config.read_text()}")
        return host

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in self.all:
            host.kill(silently=False)
        self._hub.close()


class Host:
    def __init__(
        self, hosts: Hosts, name: str, number: int, cpus: str | None, share: Sequence[Path]
    ) -> None:
        self.name = name
        self.address = f"198.18.0.{number}"
        self._hosts = hosts
        self._link = f"host{number}"
        self._cpus = cpus
        self._share = share
        self._running: _Namespaces | None = None

    def path(self, path: str) -> Path:
        """Where a file of this host's disk can be reached from here, even while it is down."""
        return Path(f"/proc/{self._hosts.pid}/root{_DISKS}", self.name, path.lstrip("/"))

    @property
    def enter(self) -> list[str]:
        """The prefix that runs a command on this host, as root."""
        assert self._running, f"{self.name} is down"
        return ["nsenter", f"--target={self._running.pid}", "-m", "-n", "-p", "-u", "-i"]

    def install(self, shell: str, sshd: Sequence[str]) -> None:
        keys = self._hosts.folder
        users = [f"{user}:*:{id}:{id}::/home/{user}:{shell}" for user, id in USERS.items()]
        files = {
            "passwd": ["root:*:0:0::/:/bin/sh", "sshd:*:100:100::/run/sshd:/bin/false", *users],
            "group": ["root:x:0:", *(f"{user}:x:{id}:" for user, id in USERS.items())],
            "hosts": [f"127.0.0.1 localhost {self.name}"],
            "os-release": [Path("/etc/os-release").read_text()],
            "ssh/host_key": [(keys / "host_key").read_text()],
            "ssh/authorized_keys": [(keys / "user_key.pub").read_text()],
            "ssh/sshd_config": [
                *sshd,
                "HostKey /etc/ssh/host_key",
                "AuthorizedKeysFile /etc/ssh/authorized_keys",
                "PasswordAuthentication no",
                "KbdInteractiveAuthentication no",
                "PidFile none",
            ],
        }
        for folder in ("etc/ssh", *_WRITABLE):
            self.path(folder).mkdir(parents=True)
        for folder in _WRITABLE[1:]:
            self.path(folder).chmod(0o1777)
        for file, lines in files.items():
            self.path(f"etc/{file}").write_text("\n".join(lines) + "\n")
        self.path("etc/ssh/host_key").chmod(0o600)
        for user, id in USERS.items():
            self.path(f"home/{user}").mkdir()
            os.chown(self.path(f"home/{user}"), id, id)

    def boot(self) -> None:
        assert not self._running, f"{self.name} is up"
        pinned = ["taskset", "--cpu-list", self._cpus] if self._cpus else []
        in_hub = ["nsenter", f"--mount=/proc/{self._hosts.pid}/ns/mnt"]
        script = (_HERE / "boot_host.sh").read_text()
        arguments = ["init", f"{_DISKS}/{self.name}", self.name, *map(str, self._share)]
        self._running = _Namespaces(
            [*pinned, *in_hub, *_UNSHARE, "--uts", "--ipc", "bash", "-ec", script, *arguments]
        )
        _run(
            [*self._hosts.enter, "ip", "-batch", "-"],
            f"link add {self._link} up type veth peer name eth0 netns {self._running.pid}\n"
            f"address add {HUB_ADDRESS} peer {self.address} dev {self._link}\n",
        )
        _run(
            [*self.enter, "ip", "-batch", "-"],
            f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up\n",
        )

    def kill(self, silently: bool = True) -> None:
        """Cut the power. Unless `silently`, its connections are closed, as in a shutdown."""
        if self._running:
            if silently:
                self.cut()
            # The link lasts as long as this descriptor, so we know that it is there to delete.
            with open(f"/proc/{self._running.pid}/ns/net"):
                self._running.close()
                _run([*self._hosts.enter, "ip", "link", "delete", self._link])
            self._running = None

    def cut(self) -> None:
        _run([*self.enter, "ip", "link", "set", "eth0", "down"])

    def restore(self) -> None:
        _run([*self.enter, "ip", "link", "set", "eth0", "up"])

    def run(self, command: str, user: str = "tester") -> str:
        """The output of a shell command, which must succeed. It needs no network."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--reset-env"]
        return _run([*self.enter, *become, "bash", "-c", f"cd; {command}"])

    def processes(self) -> list[str]:
        """The command lines of the ordinary users' processes."""
        if not self._running:
            return []
        lines = _run([*self.enter, "ps", "-ewwo", "uid=,state=,args="]).splitlines()
        fields = (line.split(None, 2) for line in lines)
        return [text for id, state, text in fields if int(id) in USERS.values() and state != "Z"]

    def files(self) -> list[str]:
        """What users have left on the disk, apart from cached workers."""
        root = self.path("/")
        found = {
            f"/{Path(parent, name).relative_to(root)}"
            for folder in _WRITABLE
            for parent, folders, files in os.walk(root / folder)
            for name in folders + files
        }
        expected = {f"/home/{user}{end}" for user in USERS for end in ("", "/.cache")}
        return sorted(path for path in found - expected if BUNDLES not in path)
