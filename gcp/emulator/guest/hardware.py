"""What a boot starts from, and what its commands share."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gcp.emulator.errors import Json
from gcp.emulator.guest.console import Console
from gcp.emulator.guest.container import Container
from gcp.emulator.guest.disk import Disk
from gcp.emulator.settings import EmulatorSettings


class BootError(Exception):
    """The boot configuration is wrong, or asks for something that the emulator does not model."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    name: str
    address: str
    project: str
    instance: Json  # as instances.get gives it
    in_group: bool
    disk: Disk
    console: Console
    endpoint: str
    settings: EmulatorSettings

    @property
    def attributes(self) -> dict[str, str]:
        items = self.instance["metadata"].get("items", ())
        return {item["key"]: item.get("value", "") for item in items}

    @property
    def service_account(self) -> Json | None:
        return next(iter(self.instance.get("serviceAccounts", ())), None)

    @property
    def has_external_address(self) -> bool:
        return any(card.get("accessConfigs") for card in self.instance["networkInterfaces"])


@dataclass
class Invocation:
    """One command's stand-in for a process."""

    env: Mapping[str, str]
    write: Callable[[str], None]
    terminated: threading.Event = field(default_factory=threading.Event)
    container: Container | None = None

    def terminate(self) -> None:
        self.terminated.set()
        if self.container:
            self.container.terminate()
