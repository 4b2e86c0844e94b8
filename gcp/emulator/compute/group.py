"""One managed instance group: its members, and the work that it does by itself."""

import random
import string
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from gcp.emulator.access import project_number
from gcp.emulator.compute.instance import Instance
from gcp.emulator.compute.lifecycle import Lifecycle, already_exists
from gcp.emulator.compute.operations import Done
from gcp.emulator.compute.resources import Address, Resource, timestamp
from gcp.emulator.compute.templates import Template
from gcp.emulator.errors import Json, OperationError
from gcp.emulator.rest.request import without_empty

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 4.0
_ERRORS_KEPT = 500


@dataclass(eq=False)
class Member:
    address: Address
    metadata: dict[str, str]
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
    errors: deque[tuple[str, Json]] = field(default_factory=lambda: deque(maxlen=_ERRORS_KEPT))
    error_count: int = 0
    when_empty: Done | None = None

    @property
    def wanted(self) -> list[Member]:
        return [member for member in self.members.values() if member.action != "DELETING"]

    @property
    def is_paginated(self) -> bool:
        return bool(self.body["listManagedInstancesResults"] == "PAGINATED")

    @property
    def size_limit(self) -> int:
        return 2000 if self.is_paginated else 1000

    def uses(self, template: Template) -> bool:
        return template in (self.template, *(member.template for member in self.members.values()))

    def add(self, name: str, metadata: dict[str, str]) -> None:
        address = Address(self.address.project, self.address.scope, "instances", name)
        self.members[name] = Member(address, metadata, self.template)

    def dismiss(self, member: Member) -> None:
        if member.action != "DELETING":
            member.action = "DELETING"
            if member.instance:
                self.lifecycle.delete(member.instance)

    def resize(self, size: int) -> None:
        wanted = self.wanted
        # Stopped and unfinished VMs go first. Among the others, a busy one is as likely as any.
        random.shuffle(wanted)
        wanted.sort(key=lambda m: not (m.instance and m.instance.status == "RUNNING"))
        for member in wanted[size:]:
            self.dismiss(member)
        for _ in range(size - len(wanted)):
            self.add(self._unused_name(), {})

    def reconcile(self, now: float) -> None:
        for member in tuple(self.members.values()):
            self._tend(member, now)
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
                "preservedStateFromConfig": without_empty({"metadata": member.metadata}),
            }
        )

    def _tend(self, member: Member, now: float) -> None:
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
                self._create(member, now)
        elif instance.ready:
            member.action = "NONE"

    def _create(self, member: Member, now: float) -> None:
        lifecycle = self.lifecycle
        instance = lifecycle.define(member.address, self._properties_for(member), self.address)
        if member.former_id and instance.settings.repair_keeps_id:
            instance.id = member.former_id
        try:
            if lifecycle.instances.at(member.address):
                raise already_exists(member.address)
            kept = lifecycle.kept_disks.at(instance.disk_address)
            if kept and member.action == "CREATING":
                raise already_exists(kept.address)
            lifecycle.start(instance)
        except OperationError as error:
            if member.error is None:
                member.stopping_until = time.monotonic() + instance.settings.stockout_stopping_s
            self._note_failure(member, error, now)
            return
        if kept:
            lifecycle.kept_disks.remove(kept)
        member.instance, member.error = lifecycle.instances.add(instance), None
        member.retry_s = _FIRST_RETRY_S

    def _note_failure(self, member: Member, error: OperationError, now: float) -> None:
        message = f"Instance '{member.address.name}' creation failed: {error}"
        member.error = {**error.render(), "message": message}
        member.retry_at = time.monotonic() + member.retry_s
        member.retry_s = min(member.retry_s * 2, _LONGEST_RETRY_S)
        self.error_count += 1
        entry = {
            "error": {"code": error.code, "message": message},
            "timestamp": timestamp(now),
            "instanceActionDetails": {"action": member.action, "instance": member.address.link},
        }
        self.errors.append((f"{10**12 - self.error_count}", entry))

    def _properties_for(self, member: Member) -> Json:
        template = member.template
        properties = template.properties
        shared = self.body.get("allInstancesConfig", {}).get("properties", {})
        items = properties.get("metadata", {}).get("items", ())
        project = f"projects/{project_number(self.address.project)}"
        metadata = {
            **{item["key"]: item.get("value", "") for item in items},
            **shared.get("metadata", {}),
            **member.metadata,
            "instance-template": f"{project}/global/instanceTemplates/{template.address.name}",
            "created-by": f"{project}/{str(self.address).split('/', 2)[2]}",
        }
        return {
            **properties,
            "labels": properties.get("labels", {}) | shared.get("labels", {}),
            "metadata": {"items": [{"key": k, "value": v} for k, v in metadata.items()]},
        }

    def _unused_name(self) -> str:
        while True:
            suffix = "".join(random.choices(string.ascii_lowercase + string.digits, k=4))
            if (name := f"{self.body['baseInstanceName']}-{suffix}") not in self.members:
                return name
