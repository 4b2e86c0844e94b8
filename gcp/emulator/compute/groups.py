"""The methods on zonal managed instance groups. A finished operation only schedules VMs."""

import re
from collections.abc import Callable
from typing import Any

from gcp.emulator.compute.group import SIZE_LIMIT, Group
from gcp.emulator.compute.lifecycle import Lifecycle, already_exists
from gcp.emulator.compute.operations import Done, Operations
from gcp.emulator.compute.properties import check_name, check_region, is_spot
from gcp.emulator.compute.resources import Address, Collection, parse_reference
from gcp.emulator.compute.templates import Template, Templates
from gcp.emulator.errors import ApiError, Json, OperationError, invalid, not_emulated, required
from gcp.emulator.rest.request import Handlers, Request, without_empty

_PER_CALL_LIMIT = 1000
_REGIONAL_ONLY = ("distributionPolicy", "instanceFlexibilityPolicy")
_NOT_MODELLED = (
    "allInstancesConfig",
    "autoHealingPolicies",
    "statefulPolicy",
    "targetSize",
    "targetStoppedSize",
    "targetSuspendedSize",
    "versions",
)


class Groups:
    def __init__(self, operations: Operations, templates: Templates, lifecycle: Lifecycle) -> None:
        self.all = Collection[Group]("instanceGroupManagers", "InstanceGroupManager")
        self._operations = operations
        self._templates = templates
        self._lifecycle = lifecycle
        templates.find_user = self._user_of

    def handlers(self) -> Handlers:
        methods = {
            "insert": self._insert,
            "get": self.all.get,
            "list": self.all.listing,
            "aggregatedList": self.all.aggregated_listing,
            "delete": self._delete,
            "createInstances": self._create_instances,
            "deleteInstances": self._delete_instances,
            "setInstanceTemplate": self._set_template,
            "listManagedInstances": self._list_members,
        }
        return {f"compute.instanceGroupManagers.{name}": it for name, it in methods.items()}

    def reconcile(self) -> None:
        for group in self.all:
            if group.ready or group.when_empty:
                group.reconcile()

    def _user_of(self, template: Template) -> Address | None:
        return next((group.address for group in self.all if group.uses(template)), None)

    def _insert(self, request: Request) -> Json:
        body = request.body
        address = self.all.address(request, body["name"])
        _check_group(body)
        if not (reference := body.get("instanceTemplate")):
            raise required("resource.instanceTemplate")
        template = self._templates.use("resource.instanceTemplate", reference, request)
        _check_template(template, address)
        notice = "preemptionNoticeDuration"
        has_notice = notice in template.properties.get("scheduling", {})
        if has_notice and not request.settings.groups_take_notice:
            raise invalid("resource.instanceTemplate", reference, f"A group takes no {notice}.")
        policy = {"defaultActionOnFailure": "REPAIR", **body.get("instanceLifecyclePolicy", {})}
        group = Group(
            address=address,
            body={
                "baseInstanceName": address.name[:58],
                "listManagedInstancesResults": "PAGELESS",
                **body,
                "instanceLifecyclePolicy": policy,
                "updatePolicy": {"type": "OPPORTUNISTIC", **body.get("updatePolicy", {})},
            },
            created=request.received_at,
            template=template,
            lifecycle=self._lifecycle,
        )
        return self._operations.insert(request, self.all, group)

    def _delete(self, request: Request) -> Json:
        group = self.all.find(request)

        def work(done: Done) -> None:
            def remove() -> None:
                self.all.remove(group)
                done()

            group.when_empty = remove
            for member in group.wanted:
                group.dismiss(member)

        return self._operations.delete(request, group, work)

    def _change(self, request: Request, group: Group, change: Callable[[], None]) -> Json:
        def work(done: Done) -> None:
            if group.when_empty:
                message = f"The resource '{group.address}' is not ready"
                raise OperationError("RESOURCE_NOT_READY", 400, message)
            change()
            done()

        group.require_ready()
        return self._operations.begin(request, group, work)

    def _set_template(self, request: Request) -> Json:
        group = self.all.find(request)
        if group.body["updatePolicy"]["type"] != "OPPORTUNISTIC":
            raise not_emulated("rolling updates")
        reference = request.body.get("instanceTemplate", "")
        template = self._templates.use("resource.instanceTemplate", reference, request)
        _check_template(template, group.address)

        def change() -> None:
            group.template = template

        return self._change(request, group, change)

    def _create_instances(self, request: Request) -> Json:
        group = self.all.find(request)
        if group.body["updatePolicy"]["type"] != "OPPORTUNISTIC":
            raise ApiError(400, "createInstances needs an OPPORTUNISTIC update policy.")
        wanted: list[str] = []
        for index, config in enumerate(_instances_of(request)):
            where, name = f"resource.instances[{index}]", config.get("name", "")
            check_name(f"{where}.name", name)
            if name in wanted:
                raise invalid(f"{where}.name", name, "It is given twice.")
            if name in group.members:
                status = request.settings.duplicate_member_status
                raise ApiError(
                    status, f"The resource '{group.members[name].address}' already exists"
                )
            if "preservedState" in config:
                raise not_emulated("preservedState")
            wanted.append(name)
        if len(group.wanted) + len(wanted) > SIZE_LIMIT:
            why = f"Exceeded limit 'MAX_INSTANCES_IN_INSTANCE_GROUP'. Limit: {SIZE_LIMIT}.0"
            raise ApiError(400, f"{why} on resource '{group.address.name}'.", "limitExceeded")

        def change() -> None:
            # Another call may have been accepted since this one was.
            if taken := group.members.keys() & wanted:
                raise already_exists(group.members[min(taken)].address)
            if len(group.wanted) + len(wanted) > SIZE_LIMIT:
                raise OperationError("MAX_INSTANCES_IN_INSTANCE_GROUP", 400, "The group is full.")
            for name in wanted:
                group.add(name)

        return self._change(request, group, change)

    def _delete_instances(self, request: Request) -> Json:
        group = self.all.find(request)
        names = []
        for index, reference in enumerate(_instances_of(request)):
            where = f"resource.instances[{index}]"
            address = parse_reference(where, reference, "instances", request.project)
            if (address.project, address.scope) != (request.project, group.address.scope):
                raise invalid(where, reference, f"The instance must be in {group.address.scope}.")
            names.append(address.name)

        def change() -> None:
            members = {member.address.name: member for member in group.wanted}
            strangers = [name for name in names if name not in members]
            if strangers and not request.body.get("skipInstancesOnValidationError"):
                message = f"'{strangers[0]}' is not a member, or is already being deleted."
                raise OperationError("INVALID_FIELD_VALUE", 400, message)
            for name in members.keys() & names:
                group.dismiss(members[name])

        return self._change(request, group, change)

    def _list_members(self, request: Request) -> Json:
        group = self.all.find(request)
        if request.get("filter") or request.get("orderBy"):
            raise not_emulated("filter and orderBy in listManagedInstances")
        rendered = [group.render_member(group.members[name]) for name in sorted(group.members)]
        return without_empty({"managedInstances": rendered})


def _instances_of(request: Request) -> list[Any]:
    instances: list[Any] = request.body.get("instances", [])
    if not instances:
        raise required("resource.instances")
    if len(instances) > _PER_CALL_LIMIT:
        raise invalid("resource.instances", len(instances), "At most 1000 are allowed in a call.")
    return instances


def _check_group(body: Json) -> None:
    base = body.get("baseInstanceName", "a")
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,57}", base):
        raise invalid("resource.baseInstanceName", base, "Must be 1-58 of [-a-z0-9].")
    for name in _REGIONAL_ONLY:
        if name in body:
            raise invalid(f"resource.{name}", "", "Only a regional group may have it.")
    for name in _NOT_MODELLED:
        if body.get(name):
            raise not_emulated(name)
    if body.get("listManagedInstancesResults") == "PAGINATED":
        raise not_emulated("a paginated group")


def _check_template(template: Template, group: Address) -> None:
    check_region(template.properties, group.project, group.zone)
    scheduling = template.properties.get("scheduling", {})
    deletes = scheduling.get("instanceTerminationAction") == "DELETE"
    why = None
    if is_spot(scheduling) and (deletes or "maxRunDuration" in scheduling):
        why = "Spot VMs in a group can have neither the termination action DELETE nor a time limit."
    elif "maxRunDuration" in scheduling and not deletes:
        why = "A time limit in a group needs the termination action DELETE."
    if why:
        raise invalid("resource.instanceTemplate", template.address, why)
