"""One VM, and how the API shows it."""

import base64
import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from gcp.emulator.access import default_service_account
from gcp.emulator.compute.catalog import ZONES, MachineType, find_machine_type
from gcp.emulator.compute.properties import is_spot, networks_of
from gcp.emulator.compute.resources import Address, Resource
from gcp.emulator.errors import Json
from gcp.emulator.guest.boot import Boot
from gcp.emulator.guest.console import Console
from gcp.emulator.guest.disk import Disk
from gcp.emulator.rest.request import without_empty
from gcp.emulator.settings import EmulatorSettings

_COPIED = ("description", "labels", "tags", "minCpuPlatform", "advancedMachineFeatures")


def _loopback_address() -> str:
    # One of ten million, so that emulators which run side by side do not meet.
    return f"127.{random.randrange(64, 224)}.{random.randrange(256)}.{random.randrange(2, 255)}"


@dataclass(eq=False, kw_only=True)
class Instance(Resource):
    """`body` holds its properties, in the form that a template has them."""

    kind = "instance"

    settings: EmulatorSettings
    console: Console
    group: Address | None = None
    status: str = "PROVISIONING"
    ip: str = field(default_factory=_loopback_address)
    disk: Disk | None = None
    boot: Boot | None = None
    boots: int = 0
    expires: float | None = None
    holds_cpus: bool = False
    preempted: bool = False
    resetting: bool = False
    ghost: bool = False  # still listed, but gone
    dropped: bool = False  # its group is to forget it
    # Raised by each stop, so that timers from before it do nothing.
    epoch: int = 0
    when_off: list[Callable[[], None]] = field(default_factory=list)

    @property
    def machine(self) -> MachineType:
        machine = find_machine_type(self.body["machineType"])
        assert machine
        return machine

    @property
    def region(self) -> str:
        return ZONES[self.address.zone]

    @property
    def scheduling(self) -> Json:
        return dict(self.body.get("scheduling", {}))

    @property
    def spot(self) -> bool:
        return is_spot(self.scheduling)

    @property
    def label_fingerprint(self) -> str:
        labels = repr(sorted(self.body.get("labels", {}).items()))
        return base64.b64encode(hashlib.sha256(labels.encode()).digest()[:8]).decode()

    def render(self) -> Json:
        running = self.status == "RUNNING"
        return without_empty(
            {
                **self._identity,
                **{name: self.body.get(name) for name in _COPIED},
                "status": self.status,
                "labelFingerprint": self.label_fingerprint,
                "machineType": f"{self.address.scope_link}/machineTypes/{self.machine.name}",
                "cpuPlatform": self.machine.family.platform if running else "Unknown CPU Platform",
                "metadata": {"kind": "compute#metadata", **self.body.get("metadata", {})},
                "disks": [self._render_disk()],
                "networkInterfaces": [self._render_card(c) for c in self.body["networkInterfaces"]],
                "serviceAccounts": self._render_accounts(),
                "scheduling": self._render_scheduling(),
            }
        )

    def _render_disk(self) -> Json:
        return {
            "kind": "compute#attachedDisk",
            "type": "PERSISTENT",
            "mode": "READ_WRITE",
            "index": 0,
            "boot": True,
            "autoDelete": True,
            "source": f"{self.address.scope_link}/disks/{self.address.name}",
            "diskSizeGb": self.body["disks"][0]["initializeParams"].get("diskSizeGb", "10"),
        }

    def _render_card(self, card: Json) -> Json:
        network, *named = networks_of(card, self.address.project)
        automatic = Address(network.project, f"regions/{self.region}", "subnetworks", network.name)
        return {
            **card,
            "kind": "compute#networkInterface",
            "name": "nic0",
            "network": network.link,
            "subnetwork": (named[0] if named else automatic).link,
            "networkIP": self.ip,
        }

    def _render_accounts(self) -> list[Json]:
        default = default_service_account(self.address.project)
        return [
            {**account, "email": default} if account["email"] == "default" else account
            for account in self.body.get("serviceAccounts", ())
        ]

    def _render_scheduling(self) -> Json:
        scheduling = {
            "provisioningModel": "STANDARD",
            "onHostMaintenance": "TERMINATE" if self.spot else "MIGRATE",
            "automaticRestart": not self.spot,
            "preemptible": self.spot and self.settings.spot_reads_preemptible,
            **self.scheduling,
        }
        if scheduling["provisioningModel"] == "SPOT":
            scheduling.setdefault("instanceTerminationAction", "STOP")
        return scheduling
