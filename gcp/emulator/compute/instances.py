"""The methods on single VMs."""

import copy
from functools import partial

from gcp.emulator.access import ACT_AS
from gcp.emulator.compute.instance import Instance
from gcp.emulator.compute.lifecycle import Lifecycle
from gcp.emulator.compute.operations import Done, Operations
from gcp.emulator.compute.properties import check_properties, check_region
from gcp.emulator.compute.resources import Address, parse_reference
from gcp.emulator.errors import (
    ApiError,
    Json,
    OperationError,
    invalid,
    not_emulated,
    not_found,
    required,
)
from gcp.emulator.labels import check_labels
from gcp.emulator.rest.request import Handlers, Request
from gcp.emulator.rest.validation import decode_base64


class Instances:
    def __init__(self, operations: Operations, lifecycle: Lifecycle) -> None:
        self._operations = operations
        self._lifecycle = lifecycle
        self._all = lifecycle.instances

    def handlers(self) -> Handlers:
        return {
            "compute.instances.insert": self._insert,
            "compute.instances.get": lambda request: self._find(request).render(),
            "compute.instances.list": self._all.listing,
            "compute.instances.aggregatedList": self._all.aggregated_listing,
            "compute.instances.delete": self._delete,
            "compute.instances.setLabels": self._set_labels,
            "compute.instances.getSerialPortOutput": self._serial_port,
            "compute.instances.simulateMaintenanceEvent": self._maintain,
        }

    def _find(self, request: Request) -> Instance:
        instance = self._all.find(request)
        if instance.ghost:
            raise not_found(str(instance.address))
        return instance

    def _insert(self, request: Request) -> Json:
        address = self._all.address(request, request.body["name"])
        properties = _with_bare_names(request.body, address)
        if request.get("sourceInstanceTemplate") or properties.get("deletionProtection"):
            raise not_emulated("sourceInstanceTemplate and deletionProtection")
        if "machineType" not in properties:
            raise required("resource.machineType")
        check_properties("resource", properties, request)
        check_region(properties, request.project, address.zone)
        if properties.get("serviceAccounts"):
            request.require(ACT_AS)
        instance = self._all.add(self._lifecycle.define(address, properties))
        work = partial(self._lifecycle.start, instance)
        return self._operations.begin(request, instance, work, lambda: self._all.remove(instance))

    def _delete(self, request: Request) -> Json:
        instance = self._all.find(request)
        if instance.ghost:
            self._lifecycle.delete(instance)
            raise not_found(str(instance.address))
        return self._operations.delete(request, instance, partial(self._lifecycle.delete, instance))

    def _set_labels(self, request: Request) -> Json:
        instance, labels = self._find(request), request.body.get("labels", {})
        instance.require_ready()
        check_labels("labels", labels)
        fingerprint = decode_base64(request.body.get("labelFingerprint", ""))
        stale = "Labels fingerprint either invalid or resource labels have changed"
        if fingerprint != decode_base64(instance.label_fingerprint):
            raise ApiError(412, stale)

        def work(done: Done) -> None:
            if fingerprint != decode_base64(instance.label_fingerprint):
                raise OperationError("CONDITION_NOT_MET", 412, stale)
            instance.body["labels"] = labels
            done()

        return self._operations.begin(request, instance, work)

    def _maintain(self, request: Request) -> Json:
        instance = self._find(request)
        _require_running(instance)

        def work(done: Done) -> None:
            # Any other VM migrates, which its processes do not notice.
            if instance.spot:
                self._lifecycle.preempt(instance)
            done()

        return self._operations.begin(request, instance, work)

    def _serial_port(self, request: Request) -> Json:
        instance = self._find(request)
        if not request.settings.console_when_stopped:
            _require_running(instance)
        contents, start, end = "", 0, 0
        if request.get("port", 1) == 1:
            contents, start, end = instance.console.read(request.get("start", 0))
        return {
            "kind": "compute#serialPortOutput",
            "contents": contents,
            "start": str(start),
            "next": str(end),
            "selfLink": f"{instance.address.link}/serialPortOutput",
        }


def _require_running(instance: Instance) -> None:
    if instance.status != "RUNNING":
        raise ApiError(400, f"The resource '{instance.address}' is not ready", "resourceNotReady")


def _with_bare_names(body: Json, instance: Address) -> Json:
    """An instance names its machine and disk types by URL, where a template has bare names."""

    def strip(holder: Json, field: str) -> None:
        if field in holder:
            address = parse_reference(field, holder[field], f"{field}s", instance.project)
            if address.scope != instance.scope:
                raise invalid(field, holder[field], f"It must be in {instance.scope}.")
            holder[field] = address.name

    properties = copy.deepcopy(body)
    strip(properties, "machineType")
    for disk in properties.get("disks", ()):
        strip(disk.get("initializeParams", {}), "diskType")
    return properties
