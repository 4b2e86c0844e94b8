"""The parts of Compute Engine, put together."""

from pathlib import Path

from gcp.emulator.access import Access
from gcp.emulator.compute.firewalls import Firewalls
from gcp.emulator.compute.groups import Groups
from gcp.emulator.compute.instances import Instances
from gcp.emulator.compute.lifecycle import Lifecycle
from gcp.emulator.compute.lookups import Lookups
from gcp.emulator.compute.operations import Operations
from gcp.emulator.compute.resources import Resource
from gcp.emulator.compute.templates import Templates
from gcp.emulator.faults import Faults
from gcp.emulator.rest.request import Handlers
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.timeline import Timeline


class Compute:
    def __init__(
        self,
        timeline: Timeline,
        settings: EmulatorSettings,
        access: Access,
        faults: Faults,
        consoles: Path,
    ) -> None:
        operations = self._operations = Operations(timeline, settings, faults)
        lifecycle = self.lifecycle = Lifecycle(timeline, settings, operations, consoles)
        templates = self._templates = Templates(timeline, settings, access, operations)
        self.groups = Groups(timeline, settings, operations, templates, lifecycle)
        self._instances = Instances(settings, access, operations, lifecycle)
        self._firewalls = Firewalls(timeline, settings, operations)
        self._lookups = Lookups(settings, lifecycle)

    def handlers(self) -> Handlers:
        parts = (
            self._operations,
            self._templates,
            self.groups,
            self._instances,
            self._firewalls,
            self._lookups,
        )
        return {
            method: self._operations.once_per_request_id(handler)
            for part in parts
            for method, handler in part.handlers().items()
        }

    def inventory(self) -> list[str]:
        resources: list[Resource] = [
            *(instance for instance in self.lifecycle.instances if not instance.ghost),
            *self.groups.all,
            *self._templates.all,
            *self._firewalls.all,
        ]
        return [f"{item.address.collection}/{item.address.name}" for item in resources]
