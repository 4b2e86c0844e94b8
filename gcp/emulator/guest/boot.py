"""One boot of a VM, from cloud-init to the moment that the power goes."""

import posixpath
import threading
import time
from collections.abc import Callable

from gcp.emulator.guest.cloud_config import parse_cloud_config
from gcp.emulator.guest.docker import Docker
from gcp.emulator.guest.hardware import BootError, Hardware, Invocation
from gcp.emulator.guest.metadata import MetadataServer
from gcp.emulator.guest.options import split_options
from gcp.emulator.guest.programs import Program, small_programs
from gcp.emulator.guest.service import Service
from gcp.emulator.guest.unit_file import UnitFile

_PROGRAM_FOLDERS = ("", "/bin", "/sbin", "/usr/bin", "/usr/sbin")
_UNITS_OF_THE_OS = (".target", ".socket", "docker.service", "containerd.service")
_OTHER_WAYS_TO_BOOT = ("startup-script", "startup-script-url", "gce-container-declaration")


class Boot:
    """No method waits for the VM, so all may be called under the emulator's lock."""

    def __init__(self, hardware: Hardware, on_power_off: Callable[[], None]) -> None:
        self.hardware = hardware
        self.off = threading.Event()
        self.metadata = MetadataServer(hardware)
        self.docker = Docker(hardware, self.metadata.address)
        self._on_power_off = on_power_off
        self._lock = threading.Lock()
        self._services: dict[str, Service] = {}
        self._running: list[Invocation] = []
        self._halting = False
        self._power_cut = threading.Event()
        self._programs: dict[str, Program] = {
            **small_programs(hardware.disk),
            "docker": self.docker.command,
            "docker-credential-gcr": self.docker.configure_credentials,
            "systemctl": self._systemctl,
            "poweroff": lambda _, invocation: self._systemctl(["poweroff"], invocation),
        }
        self.spawn(self._cloud_init)

    def power_off(self) -> None:
        """Stop the services, and cut the power when they have ended or their time is up."""
        with self._lock:
            if not self._halting:
                self._halting = True
                threading.Thread(target=self._halt, daemon=True).start()

    def cut_power(self) -> None:
        self._power_cut.set()
        self.power_off()

    def spawn(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except (BootError, OSError, ValueError) as error:
                if not self._power_cut.is_set():
                    self.hardware.console.write(f"emulator: BOOT FAILED: {error}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def execute(self, argv: list[str], invocation: Invocation) -> int:
        folder, name = posixpath.split(argv[0] if argv else "")
        if folder not in _PROGRAM_FOLDERS or name not in self._programs:
            raise BootError(f"the emulator does not know the command {argv[:1]}")
        with self._lock:
            if self._power_cut.is_set():
                raise BootError("the power is off")
            self._running.append(invocation)
        try:
            return self._programs[name](argv[1:], invocation)
        except OSError as error:
            invocation.write(f"{name}: {error}")
            return 1
        finally:
            with self._lock:
                self._running = [other for other in self._running if other is not invocation]

    def _cloud_init(self) -> None:
        hardware = self.hardware
        hardware.console.write(f"emulator: booting {hardware.name} at {hardware.address}")
        for key in _OTHER_WAYS_TO_BOOT:
            if key in hardware.attributes:
                raise BootError(f"the emulator does not know the metadata key {key}")
        config = parse_cloud_config(hardware.attributes.get("user-data", "#cloud-config"))
        with self._lock:
            if self._halting:
                return
            hardware.disk.mount()
        self._run_script(config.bootcmd)
        with self._lock:
            for guest_path, content in () if self._halting else config.files:
                path = hardware.disk.locate_writable(guest_path)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._run_script(config.runcmd)
        hardware.console.write("cloud-init: finished")

    def _run_script(self, commands: list[list[str]]) -> None:
        # cloud-init makes one script of them, which goes on after a command fails.
        write = self.hardware.console.write
        for argv in commands:
            if not self._halting and (status := self.execute(argv, Invocation({}, write))):
                write(f"cloud-init: {' '.join(argv)} exited with status {status}")

    def _systemctl(self, arguments: list[str], _: Invocation) -> int:
        options_first = sorted(arguments, key=lambda word: not word.startswith("-"))
        options, words = split_options("systemctl", options_first, switches="--now --no-block")
        match words:
            case ["daemon-reload"]:
                pass
            case ["poweroff"]:
                self.power_off()
            case ["enable", *names] if "--now" not in options:
                for name in names:
                    self._read_unit(name)
            case ["start" | "enable", *names]:
                for name in names:
                    self.start(name, wait="--no-block" not in options)
            case ["stop", *names]:
                for name in map(_full_name, names):
                    if name in self._services:
                        self._services[name].stop()
            case _:
                raise BootError(f"the emulator does not know `systemctl {' '.join(arguments)}`")
        return 0

    def _read_unit(self, name: str) -> UnitFile:
        name = _full_name(name)
        path = self.hardware.disk.locate(f"/etc/systemd/system/{name}")
        if not name.endswith(".service") or not path.is_file():
            raise BootError(f"Unit {name} not found.")
        return UnitFile(name, path.read_text())

    def start(self, name: str, *, wait: bool) -> None:
        if name.endswith(_UNITS_OF_THE_OS) and not self._is_own_unit(name):
            if wait and name in self.hardware.settings.stalled_units:
                self.hardware.console.write(f"systemd[1]: A start job is running for {name}")
                self._power_cut.wait()
                raise BootError("the power is off")
            return
        unit = self._read_unit(name)
        with self._lock:
            previous = self._services.get(unit.name)
            if self._halting or (previous and not previous.ended.is_set()):
                return
            service = self._services[unit.name] = Service(unit, self)
        try:
            for needed in unit.words("Requires") + unit.words("Wants"):
                self.start(needed, wait=needed in unit.words("After"))
        except BootError:
            service.ended.set()
            raise
        self.spawn(service.run)
        if wait:
            service.started.wait()

    def _is_own_unit(self, name: str) -> bool:
        return self.hardware.disk.locate(f"/etc/systemd/system/{name}").is_file()

    def _halt(self) -> None:
        deadline = time.monotonic() + self.hardware.settings.preempt_grace_s
        if not self._power_cut.is_set():
            self.hardware.console.write("systemd[1]: Shutting down.")
            active = [service for service in self._services.values() if not service.ended.is_set()]
            for stopper in [self.spawn(service.stop) for service in active]:
                while stopper.is_alive() and time.monotonic() < deadline:
                    if self._power_cut.wait(0.01):
                        break
        with self._lock:
            self._power_cut.set()
            running = self._running
        self.docker.close()
        for invocation in running:
            invocation.terminate()
        for service in self._services.values():
            service.abandon()
        self.metadata.close()
        self.hardware.console.write("reboot: Power down")
        self.off.set()
        self._on_power_off()


def _full_name(name: str) -> str:
    return name if "." in name else f"{name}.service"
