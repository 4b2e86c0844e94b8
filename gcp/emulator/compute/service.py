"""The parts of Compute Engine, put together."""

from pathlib import Path

from gcp.emulator.compute.advice import Advice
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
        self, timeline: Timeline, settings: EmulatorSettings, faults: Faults, consoles: Path
    ) -> None:
        operations = self._operations = Operations(timeline, settings, faults)
        lifecycle = self.lifecycle = Lifecycle(timeline, settings, operations, consoles)
        templates = self._templates = Templates(operations)
        self._groups = Groups(operations, templates, lifecycle)
        self._firewalls = Firewalls(operations)
        timeline.each_tick(self._groups.reconcile)

    def handlers(self) -> Handlers:
        parts = (
            self._operations,
            self._templates,
            self._groups,
            Instances(self._operations, self.lifecycle),
            self._firewalls,
            Lookups(self.lifecycle),
            Advice(),
        )
        return {
            method: self._operations.once_per_request_id(handler)
            for part in parts
            for method, handler in part.handlers().items()
        }

    def inventory(self) -> list[str]:
        resources: list[Resource] = [
            *(instance for instance in self.lifecycle.instances if not instance.ghost),
            *self._groups.all,
            *self._templates.all,
            *self._firewalls.all,
        ]
        return [f"{item.address.collection}/{item.address.name}" for item in resources]
