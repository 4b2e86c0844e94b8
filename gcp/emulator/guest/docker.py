"""The docker commands. Every image holds the Python environment that the emulator runs in."""

import json
import os
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from gcp.emulator.guest.container import Container
from gcp.emulator.guest.hardware import BootError, Hardware, Invocation
from gcp.emulator.guest.options import split_options

_PROGRAMS = {
    "measure-worker": [sys.executable, "-m", "measurer"],
    "dispatcher": [sys.executable, "-m", "dispatcher"],
    "python": [sys.executable],
    "python3": [sys.executable],
}
_INHERITED = ("PYTHONPATH", "LOOPBACK_GUARD_LOG")
_RUN_SWITCHES = "--rm --init --privileged --read-only"
_RUN_VALUED = (
    "--name --env|-e --volume|-v --workdir|-w --stop-timeout --network|--net --publish|-p "
    "--user|-u --hostname|-h --log-driver --log-opt --cap-add --cap-drop --security-opt --ulimit "
    "--shm-size --tmpfs --pids-limit --pull --label|-l --oom-score-adj"
)
_REFERENCE = re.compile(
    r"([a-zA-Z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?"
)
_GOOGLE_REGISTRY = re.compile(r"[a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io")
_READING_SCOPES = ("/cloud-platform", "/cloud-platform.read-only", "/devstorage.")
_NAMES = "/var/lib/docker/containers"


class _DockerError(Exception):
    """Docker itself would refuse this."""


class Docker:
    def __init__(self, hardware: Hardware, metadata_address: str) -> None:
        self._hardware = hardware
        self._disk = hardware.disk
        self._metadata_address = metadata_address
        self._lock = threading.RLock()
        self._running: dict[str, tuple[Container, float]] = {}
        self._pulled: set[str] = set()
        self._closed = False

    def containers(self) -> list[Container]:
        with self._lock:
            return [container for container, _ in self._running.values()]

    def close(self) -> None:
        """Kill every container, and start no more."""
        with self._lock:
            self._closed = True
            containers = self.containers()
        for container in containers:
            container.kill()
        for container in containers:
            container.ended.wait()

    def command(self, arguments: list[str], invocation: Invocation) -> int:
        commands: dict[str, Callable[[list[str], Invocation], int]] = {
            "pull": self._pull,
            "run": self._run,
            "stop": self._stop,
            "kill": self._kill,
            "rm": self._remove,
        }
        if not arguments or arguments[0] not in commands:
            raise BootError(f"the emulator does not know `docker {' '.join(arguments[:1])}`")
        try:
            return commands[arguments[0]](arguments[1:], invocation)
        except _DockerError as error:
            invocation.write(f"docker: Error response from daemon: {error}")
            return 125 if arguments[0] == "run" else 1

    def configure_credentials(self, arguments: list[str], invocation: Invocation) -> int:
        options, rest = split_options("docker-credential-gcr", arguments[1:], valued="--registries")
        if arguments[:1] != ["configure-docker"] or rest:
            raise BootError("of docker-credential-gcr, the emulator knows only configure-docker")
        registries = ",".join(options.get("--registries", ["gcr.io,us.gcr.io,eu.gcr.io"]))
        path = self._disk.locate_writable(_configuration(invocation))
        helpers = self._helpers(invocation) | dict.fromkeys(registries.split(","), "gcr")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"credHelpers": helpers}))
        return 0

    def _helpers(self, invocation: Invocation) -> dict[str, str]:
        path = self._disk.locate(_configuration(invocation))
        return dict(json.loads(path.read_text()).get("credHelpers", {})) if path.exists() else {}

    def _pull(self, arguments: list[str], invocation: Invocation) -> int:
        _, images = split_options("docker pull", arguments, switches="--quiet|-q")
        if len(images) != 1:
            raise BootError("docker pull takes exactly one image")
        self._fetch(images[0], invocation)
        return 0

    def _fetch(self, image: str, invocation: Invocation) -> None:
        hardware, settings = self._hardware, self._hardware.settings
        if not _REFERENCE.fullmatch(image):
            raise _DockerError(f"invalid reference format: {image}")
        registry = image.partition("/")[0]
        at_google = _GOOGLE_REGISTRY.fullmatch(registry)
        if not (hardware.has_external_address or (at_google and settings.private_google_access)):
            lack = "Private Google Access" if at_google else "NAT"
            raise _DockerError(f"{image}: i/o timeout (the VM has no external address or {lack})")
        if at_google:
            scopes = " ".join((hardware.service_account or {}).get("scopes", ()))
            if registry not in self._helpers(invocation):
                raise _DockerError(f"{image}: denied: no credential helper is set for {registry}")
            if not any(scope in scopes for scope in _READING_SCOPES):
                raise _DockerError(f"{image}: denied: the VM has no service account that may read")
            permission = "artifactregistry.repositories.downloadArtifacts"
            if permission in settings.denied_permissions:
                raise _DockerError(f'{image}: denied: Permission "{permission}" denied')
        if settings.lacks_image(image):
            raise _DockerError(f"manifest for {image} not found: manifest unknown")
        self._pulled.add(image)
        invocation.write(f"Status: Downloaded newer image for {image}")

    def _run(self, arguments: list[str], invocation: Invocation) -> int:
        options, rest = split_options(
            "docker run", arguments, switches=_RUN_SWITCHES, valued=_RUN_VALUED
        )
        if len(rest) < 2:
            raise BootError("docker run needs an image and a program")
        if rest[0] not in self._pulled:
            self._fetch(rest[0], invocation)
        if self._hardware.settings.fail_boot and self._hardware.in_group:
            invocation.write(f"{rest[1]}: failing at boot, as the emulator was told to")
            return 1
        name = options.get("--name", [secrets.token_hex(6)])[-1]
        with self._lock:
            if self._closed or invocation.terminated.is_set():
                return 143
            record = self._record(name)
            if record.exists():
                raise _DockerError(f'Conflict. The container name "/{name}" is already in use')
            grace_s = float(options.get("--stop-timeout", ["10"])[-1])
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
            container = invocation.container = self._start(options, rest[1:], invocation)
            self._running[name] = container, grace_s
        if invocation.terminated.is_set():
            container.terminate()
        status = container.attach(invocation.write)
        with self._lock:
            if name in self._running and self._running[name][0] is container:
                del self._running[name]
                # A container that lost power is left behind, even with --rm.
                if "--rm" in options and not self._closed:
                    record.unlink(missing_ok=True)
        return status

    def _start(
        self, options: Mapping[str, list[str]], argv: list[str], invocation: Invocation
    ) -> Container:
        volumes = dict(self._volume(text) for text in options.get("--volume", ()))
        private = Path(tempfile.mkdtemp(prefix="", dir=self._disk.locate("/run")))
        env = self._own_environment(private)
        for text in options.get("--env", ()):
            name, given, value = text.partition("=")
            if given or name in invocation.env:
                env[name] = _through(volumes, value if given else invocation.env[name])
        # Last, so that no boot configuration can aim a client beyond this machine.
        env |= {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {
            "DISPATCHER_GCP_ENDPOINT": self._hardware.endpoint,
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": self._metadata_address,
            "GCE_METADATA_IP": self._metadata_address,
        }
        folder = Path(_through(volumes, options.get("--workdir", ["/"])[-1]))
        if not folder.is_relative_to(self._disk.root):
            folder = private
        folder.mkdir(parents=True, exist_ok=True)
        program, *arguments = (_through(volumes, text) for text in argv)
        return Container([*_PROGRAMS.get(program, [program]), *arguments], env, folder)

    def _own_environment(self, private: Path) -> dict[str, str]:
        folders = {
            "HOME": private / "home",
            "TMPDIR": private / "tmp",
            "XDG_RUNTIME_DIR": private / "run",
            "XDG_CACHE_HOME": private / "home/.cache",
            "XDG_CONFIG_HOME": private / "home/.config",
            "XDG_DATA_HOME": private / "home/.local/share",
            "XDG_STATE_HOME": private / "home/.local/state",
            "MEASURE_WORKER_LOCK_DIR": self._disk.locate("/run/locks"),
        }
        for folder in folders.values():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)
        return {"PATH": path, "LANG": "C.UTF-8"} | {k: str(v) for k, v in folders.items()}

    def _volume(self, text: str) -> tuple[str, Path]:
        found = re.fullmatch(r"([^:]+):(/[^:]*[^:/])/?(:r[ow])?", text)
        if not found:
            raise _DockerError(f"invalid volume specification: '{text}'")
        source = found[1] if found[1].startswith("/") else f"/var/lib/docker/volumes/{found[1]}"
        path = self._disk.locate_writable(source)
        if not path.exists():
            path.mkdir(parents=True)
        return found[2], path

    def _stop(self, arguments: list[str], _: Invocation) -> int:
        options, names = split_options("docker stop", arguments, valued="--time|-t|--timeout")
        for name in names:
            if running := self._find(name):
                container, grace_s = running
                container.terminate()
                container.ended.wait(float(options.get("--time", [str(grace_s)])[-1]))
                container.kill()
                container.ended.wait()
        return 0

    def _kill(self, arguments: list[str], _: Invocation) -> int:
        for name in split_options("docker kill", arguments)[1]:
            if not (running := self._find(name)):
                raise _DockerError(f"container {name} is not running")
            running[0].kill()
        return 0

    def _remove(self, arguments: list[str], _: Invocation) -> int:
        options, names = split_options("docker rm", arguments, switches="--force|-f")
        for name in names:
            if "--force" in options and not self._record(name).exists():
                continue
            if running := self._find(name):
                if "--force" not in options:
                    raise _DockerError(f"cannot remove container {name}: it is running")
                running[0].kill()
                running[0].ended.wait()
            self._record(name).unlink(missing_ok=True)
        return 0

    def _find(self, name: str) -> tuple[Container, float] | None:
        """None if the container exists but has ended."""
        with self._lock:
            if not self._record(name).exists():
                raise _DockerError(f"No such container: {name}")
            return self._running.get(name)

    def _record(self, name: str) -> Path:
        if not re.fullmatch(r"[a-zA-Z0-9][\w.-]+", name):
            raise _DockerError(f"Invalid container name ({name})")
        return self._disk.locate(f"{_NAMES}/{name}")


def _configuration(invocation: Invocation) -> str:
    folder = invocation.env.get("DOCKER_CONFIG", invocation.env.get("HOME", "/root") + "/.docker")
    return f"{folder}/config.json"


def _through(volumes: Mapping[str, Path], text: str) -> str:
    """`text` with a path under a volume replaced by its place on the host."""
    option, path = "", text
    if text.startswith("--") and "=" in text:
        name, _, path = text.partition("=")
        option = f"{name}="
    for inside in sorted(volumes, key=len, reverse=True):
        if path == inside or path.startswith(f"{inside}/"):
            return f"{option}{volumes[inside]}{path.removeprefix(inside)}"
    return text
