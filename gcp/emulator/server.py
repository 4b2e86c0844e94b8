"""The emulator as an object, with the handles that a test needs."""

import contextlib
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gcp.emulator import project
from gcp.emulator.compute.instance import Instance
from gcp.emulator.compute.service import Compute
from gcp.emulator.faults import Faults
from gcp.emulator.guest.container import Container
from gcp.emulator.rest.gateway import Call, Gateway
from gcp.emulator.rest.listener import Listener
from gcp.emulator.scheduler import Scheduler
from gcp.emulator.secret_manager import SecretManager
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.storage.service import Storage
from gcp.emulator.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class VmView:
    name: str
    project: str
    zone: str
    status: str
    spot: bool
    group: str | None
    address: str
    labels: Mapping[str, str]
    disk: Path | None  # None until its first boot with processes
    boots: int
    pids: tuple[int, ...]


class Emulator:
    """Serves on 127.0.0.1 inside a `with` block. Leaving the block ends every VM."""

    endpoint: str
    data_dir: Path

    def __init__(
        self, settings: EmulatorSettings | None = None, data_dir: Path | None = None, port: int = 0
    ) -> None:
        self.settings = settings or EmulatorSettings()
        self.faults = Faults(self.settings)
        self._given_dir = data_dir
        self._port = port

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            folder = self._given_dir or cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="emulator-", ignore_cleanup_errors=True)
            )
            self.data_dir = Path(folder).absolute()
            self._consoles = self.data_dir / "consoles"
            self._consoles.mkdir(parents=True, exist_ok=True)
            self._assemble(cleanup)
            listener = Listener("127.0.0.1", self._port, self._gateway.respond)
            cleanup.callback(listener.close)
            self.endpoint = self._lifecycle.endpoint = f"http://{listener.address}"
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _assemble(self, cleanup: contextlib.ExitStack) -> None:
        settings = self.settings
        timeline = self._timeline = Timeline()
        gateway = self._gateway = Gateway(timeline, settings, self.faults)
        self._compute = Compute(timeline, settings, self.faults, self._consoles)
        self._lifecycle = self._compute.lifecycle
        self._secrets = SecretManager(timeline)
        self._scheduler = Scheduler(timeline, settings, gateway.respond)
        storage = Storage(self.data_dir / "buckets")
        for service in (self._compute, self._secrets, self._scheduler):
            gateway.serve(service.handlers(), timeline.lock)
        gateway.serve(storage.handlers())
        gateway.serve(project.handlers())
        cleanup.callback(storage.close)
        cleanup.callback(self._lifecycle.close)
        cleanup.callback(timeline.close)

    @property
    def calls(self) -> list[Call]:
        """The calls that have been answered, oldest first."""
        return list(self._gateway.calls.copy())

    def bucket_folder(self, bucket: str) -> Path:
        return self.data_dir / "buckets" / bucket

    def inventory(self) -> list[str]:
        """Every resource but objects, as COLLECTION/NAME."""
        with self._timeline.lock:
            services = (self._compute, self._secrets, self._scheduler)
            return sorted(name for service in services for name in service.inventory())

    def vms(self) -> list[VmView]:
        with self._timeline.lock:
            views = [_view(vm) for vm in self._lifecycle.instances if not vm.ghost]
        return sorted(views, key=lambda view: view.name)

    def console(self, name: str) -> str:
        """All that VMs of this name have printed, also if they are gone."""
        try:
            return (self._consoles / f"{name}.log").read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def preempt(self, name: str, notice: bool = True) -> None:
        with self._timeline.lock:
            instance = self._find(name)
            if not instance.spot:
                raise ValueError(f"{name} is not a Spot VM")
            self._lifecycle.preempt(instance, notice=notice)

    def vanish(self, name: str) -> None:
        """Remove a VM with no notice and no record. Its group forgets it too."""
        with self._timeline.lock:
            instance = self._find(name)
            instance.dropped = True
            self._lifecycle.delete(instance, gently=False)

    def ghost(self, name: str) -> None:
        """End a VM, but list it until someone tries to delete it."""
        with self._timeline.lock:
            self._lifecycle.haunt(self._find(name))

    def reset(self, name: str) -> None:
        with self._timeline.lock:
            self._lifecycle.reset(self._find(name))

    def freeze(self, name: str) -> None:
        with self._timeline.lock:
            for container in _containers(self._find(name)):
                container.freeze()

    def thaw(self, name: str) -> None:
        with self._timeline.lock:
            for container in _containers(self._find(name)):
                container.thaw()

    def change_spot_price(self, machine_type: str, usd_per_hour: float) -> None:
        """The advice gives this price from now on, and keeps the earlier ones as history."""
        with self._timeline.lock:
            changes = self.settings.price_changes.setdefault(machine_type, [])
            changes.append((time.time(), usd_per_hour))

    def advance_clock(self, seconds: float, deliver: bool = True) -> None:
        """Move the clock of jobs, time limits and expiry dates, but not that of the VMs.

        A job that becomes due fires once, or not at all without `deliver`.
        """
        with self._timeline.lock:
            self._timeline.advance(seconds)
            if not deliver:
                self._scheduler.skip_due_jobs()
            self._scheduler.fire_due_jobs()
            self._lifecycle.enforce_time_limits()
            self._secrets.expire()

    def now(self) -> float:
        return self._timeline.now()

    def _find(self, name: str) -> Instance:
        found = [vm for vm in self._lifecycle.instances if vm.address.name == name]
        if len(found) != 1:
            raise LookupError(f"{len(found)} VMs are called {name}")
        return found[0]


def _containers(instance: Instance) -> list[Container]:
    return instance.boot.docker.containers() if instance.boot else []


def _view(instance: Instance) -> VmView:
    return VmView(
        name=instance.address.name,
        project=instance.address.project,
        zone=instance.address.zone,
        status=instance.status,
        spot=instance.spot,
        group=instance.group.name if instance.group else None,
        address=instance.ip,
        labels=dict(instance.body.get("labels", {})),
        disk=instance.disk.root if instance.disk else None,
        boots=instance.boots,
        pids=tuple(pid for container in _containers(instance) for pid in container.pids()),
    )
