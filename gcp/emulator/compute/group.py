"""One managed instance group: its members, and the work that it does by itself."""

import time
from collections import Counter
from dataclasses import dataclass, field

from gcp.emulator.access import project_number
from gcp.emulator.compute.instance import Instance
from gcp.emulator.compute.lifecycle import Lifecycle, already_exists
from gcp.emulator.compute.operations import Done
from gcp.emulator.compute.resources import Address, Resource
from gcp.emulator.compute.templates import Template
from gcp.emulator.errors import Json, OperationError
from gcp.emulator.rest.request import without_empty

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 4.0
SIZE_LIMIT = 1000


@dataclass(eq=False)
class Member:
    address: Address
    template: Template  # the group's when it was added; a repair uses this one too
    action: str = "CREATING"
    instance: Instance | None = None
    former_id: int | None = None
    error: Json | None = None
    stopping_until: float = 0.0
    retry_at: float = 0.0
    retry_s: float = _FIRST_RETRY_S


@dataclass(eq=False, kw_only=True)
class Group(Resource):
    kind = "instanceGroupManager"

    template: Template
    lifecycle: Lifecycle
    members: dict[str, Member] = field(default_factory=dict)
    when_empty: Done | None = None

    @property
    def wanted(self) -> list[Member]:
        return [member for member in self.members.values() if member.action != "DELETING"]

    def uses(self, template: Template) -> bool:
        return template in (self.template, *(member.template for member in self.members.values()))

    def add(self, name: str) -> None:
        address = Address(self.address.project, self.address.scope, "instances", name)
        self.members[name] = Member(address, self.template)

    def dismiss(self, member: Member) -> None:
        if member.action != "DELETING":
            member.action = "DELETING"
            if member.instance:
                self.lifecycle.delete(member.instance)

    def reconcile(self) -> None:
        for member in tuple(self.members.values()):
            self._tend(member)
        if self.when_empty and not self.members:
            self.when_empty()

    def render(self) -> Json:
        actions = Counter(member.action.lower() for member in self.members.values())
        template = self.template.address.link
        return {
            **super().render(),
            "instanceTemplate": template,
            "versions": [{"instanceTemplate": template}],
            "instanceGroup": f"{self.address.scope_link}/instanceGroups/{self.address.name}",
            "targetSize": len(self.wanted),
            "currentActions": {
                name: actions[name] for name in ("none", "creating", "recreating", "deleting")
            },
            "status": {"isStable": self.ready and actions["none"] == len(self.members)},
        }

    def render_member(self, member: Member) -> Json:
        instance = member.instance
        if instance is None and time.monotonic() < member.stopping_until:
            # A VM that found no capacity goes down again before its error shows.
            listed = {"name": member.address.name, "instance": member.address.link}
            return {**listed, "instanceStatus": "STOPPING", "currentAction": member.action}
        return without_empty(
            {
                "name": member.address.name,
                "instance": member.address.link,
                "id": instance and str(instance.id),
                "instanceStatus": instance and instance.status,
                "currentAction": member.action,
                "version": {"instanceTemplate": member.template.address.link},
                "lastAttempt": member.error and {"errors": {"errors": [member.error]}},
            }
        )

    def _tend(self, member: Member) -> None:
        instance = member.instance
        if instance and instance not in self.lifecycle.instances:
            member.former_id, member.instance = instance.id, None
            if instance.dropped:
                member.action = "DELETING"
            elif member.action == "CREATING":
                member.action = "NONE"
            instance = None
        if member.action == "DELETING":
            if instance is None:
                del self.members[member.address.name]
        elif member.action == "NONE":
            repairs = self.body["instanceLifecyclePolicy"]["defaultActionOnFailure"] == "REPAIR"
            if repairs and (instance is None or instance.status == "TERMINATED"):
                member.action = "RECREATING"
                if instance:
                    self.lifecycle.delete(instance)
        elif instance is None:
            if time.monotonic() >= member.retry_at:
                self._create(member)
        elif instance.ready:
            member.action = "NONE"

    def _create(self, member: Member) -> None:
        lifecycle = self.lifecycle
        instance = lifecycle.define(member.address, self._properties_for(member), self.address)
        if member.former_id and instance.settings.repair_keeps_id:
            instance.id = member.former_id
        try:
            if lifecycle.instances.at(member.address):
                raise already_exists(member.address)
            lifecycle.start(instance)
        except OperationError as error:
            if member.error is None:
                member.stopping_until = time.monotonic() + instance.settings.stockout_stopping_s
            self._note_failure(member, error)
            return
        member.instance, member.error = lifecycle.instances.add(instance), None
        member.retry_s = _FIRST_RETRY_S

    def _note_failure(self, member: Member, error: OperationError) -> None:
        message = f"Instance '{member.address.name}' creation failed: {error}"
        member.error = {**error.render(), "message": message}
        member.retry_at = time.monotonic() + member.retry_s
        member.retry_s = min(member.retry_s * 2, _LONGEST_RETRY_S)

    def _properties_for(self, member: Member) -> Json:
        template = member.template
        properties = template.properties
        items = properties.get("metadata", {}).get("items", ())
        project = f"projects/{project_number(self.address.project)}"
        metadata = {
            **{item["key"]: item.get("value", "") for item in items},
            "instance-template": f"{project}/global/instanceTemplates/{template.address.name}",
            "created-by": f"{project}/{str(self.address).split('/', 2)[2]}",
        }
        return {
            **properties,
            "metadata": {"items": [{"key": k, "value": v} for k, v in metadata.items()]},
        }
