"""Compute Engine, through google-cloud-compute. Resources are dicts in the REST API's spelling.

Changes use the `_unary` methods, and we poll their operations ourselves: the client's own
`ExtendedOperation.result()` ignores a custom endpoint, and can take a failure for a success.
"""

import enum
import json
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from gcp import clients
from gcp.discovery import Json
from gcp.errors import CloudError, Kind, from_code, from_codes
from gcp.retries import REQUEST_TIMEOUT_S, classified, persistently, tolerating

API_URL = "https://compute.googleapis.com/compute/v1"

_OPERATION_TRIES = 3


class Collection(enum.Enum):
    """Each value is the collection's name in URLs, its client, and a request's name for one."""

    INSTANCES = ("instances", "InstancesClient", "instance")
    GROUPS = ("instanceGroupManagers", "InstanceGroupManagersClient", "instance_group_manager")
    TEMPLATES = ("instanceTemplates", "InstanceTemplatesClient", "instance_template")
    FIREWALLS = ("firewalls", "FirewallsClient", "firewall")

    def __init__(self, path: str, client: str, field: str) -> None:
        self.path, self.client, self.field = path, client, field


@dataclass(frozen=True)
class Ref:
    """Names one resource of a project."""

    collection: Collection
    name: str
    zone: str | None = None

    def path(self, project: str) -> str:
        scope = f"zones/{self.zone}" if self.zone else "global"
        return f"projects/{project}/{scope}/{self.collection.path}/{self.name}"


@dataclass(frozen=True)
class Listing:
    items: list[tuple[Ref, Json]]
    unreachable: list[str]  # zones that did not answer: what they hold is unknown


def last_part(url: str) -> str:
    return url.rpartition("/")[2]


class Compute:
    """One project. A change returns once its operation has succeeded. Failures are `CloudError`."""

    def __init__(self, project: str, *, patience_s: float = 300.0) -> None:
        self.project = project
        self._patience_s = patience_s
        self._abandoned = threading.Event()

    def abandon(self) -> None:
        """Make every call that is under way, or comes later, fail soon."""
        self._abandoned.set()

    def get(self, ref: Ref) -> Json | None:
        with tolerating(Kind.NOT_FOUND):
            return self._call(ref.collection.client, "get", _naming(ref))
        return None

    def find(self, collection: Collection, condition: str) -> Listing:
        """Whatever passes the filter, in any zone."""
        listing = Listing([], [])
        if collection in (Collection.TEMPLATES, Collection.FIREWALLS):
            for page in self._pages(collection.client, "list", {"filter": condition}):
                listing.items.extend((Ref(collection, x["name"]), x) for x in page.get("items", ()))
            return listing
        for page in self._pages(collection.client, "aggregated_list", {"filter": condition}):
            silent = map(last_part, page.get("unreachables", ()))
            listing.unreachable.extend(silent)
            for scope, found in page.get("items", {}).items():
                if found.get("warning", {}).get("code") == "UNREACHABLE":
                    listing.unreachable.append(last_part(scope))
                if scope.startswith("zones/"):
                    for item in found.get(collection.path, ()):
                        listing.items.append(
                            (Ref(collection, item["name"], last_part(scope)), item)
                        )
        return listing

    def insert(self, ref: Ref, body: Json) -> None:
        request = {f"{ref.collection.field}_resource": {**body, "name": ref.name}}
        self._change(ref, "insert", request | ({"zone": ref.zone} if ref.zone else {}))

    def delete(self, ref: Ref, *, wait: bool = True) -> None:
        """A missing resource counts as deleted."""
        deadline = monotonic() + self._patience_s
        while True:
            try:
                with tolerating(Kind.NOT_FOUND):
                    self._change(ref, "delete", _naming(ref), wait=wait)
                return
            except CloudError as error:
                # Someone else may be deleting it, and for a group that takes minutes.
                if error.kind is not Kind.BUSY or monotonic() > deadline:
                    raise

    def members(self, group: Ref) -> list[Json]:
        pages = self._pages(group.collection.client, "list_managed_instances", _naming(group))
        return [member for page in pages for member in page.get("managedInstances", ())]

    def create_members(self, group: Ref, names: Sequence[str]) -> None:
        self._act_on(group, "create_instances", {"instances": [{"name": name} for name in names]})

    def delete_members(self, group: Ref, names: Sequence[str]) -> None:
        urls = [f"zones/{group.zone}/instances/{name}" for name in names]
        body = {"instances": urls, "skipInstancesOnValidationError": True}
        self._act_on(group, "delete_instances", body)

    def set_template(self, group: Ref, template: Ref) -> None:
        body = {"instanceTemplate": template.path(self.project)}
        self._act_on(group, "set_instance_template", body)

    def set_labels(self, vm: Ref, labels: dict[str, str], fingerprint: str) -> None:
        body = {"labels": labels, "labelFingerprint": fingerprint}
        self._change(
            vm, "set_labels", _naming(vm) | {"instances_set_labels_request_resource": body}
        )

    def console(self, vm: Ref, *, last_bytes: int, timeout_s: float) -> str:
        """The end of a running VM's serial console. It is asked for once only."""
        request = _naming(vm) | {"start": -last_bytes}
        with classified():
            reply = self._send("InstancesClient", "get_serial_port_output", request, timeout_s)
        return str(reply.get("contents", ""))

    def preempted(self, zone: str) -> set[str]:
        """The ids of the VMs that the zone remembers preempting. Unlike names, none recurs."""
        request = {"zone": zone, "filter": 'operationType="compute.instances.preempted"'}
        pages = self._pages("ZoneOperationsClient", "list", request)
        return {event.get("targetId", "") for page in pages for event in page.get("items", ())}

    def newest_image(self, project: str, family: str) -> str:
        image = self._call(
            "ImagesClient", "get_from_family", {"project": project, "family": family}
        )
        return f"projects/{project}/global/images/{image['name']}"

    def machine_type(self, zone: str, name: str) -> Json:
        return self._call("MachineTypesClient", "get", {"zone": zone, "machine_type": name})

    def region(self, region: str) -> Json:
        return self._call("RegionsClient", "get", {"region": region})

    def network(self, name: str) -> Json:
        return self._call("NetworksClient", "get", {"network": name})

    def subnetwork(self, region: str, name: str) -> Json:
        return self._call("SubnetworksClient", "get", {"region": region, "subnetwork": name})

    def is_called(self, id_or_number: str) -> bool:
        """Compute Engine gives the project's number only in its default account's address."""
        return id_or_number == self.project or self.default_service_account().startswith(
            f"{id_or_number}-compute@"
        )

    def project_quotas(self) -> list[Json]:
        return list(self._call("ProjectsClient", "get", {}).get("quotas", ()))

    def default_service_account(self) -> str:
        return str(self._call("ProjectsClient", "get", {})["defaultServiceAccount"])

    def _act_on(self, group: Ref, method: str, body: Json) -> None:
        field = f"instance_group_managers_{method}_request_resource"
        self._change(group, method, _naming(group) | {field: body})

    def _change(self, ref: Ref, method: str, request: Json, *, wait: bool = True) -> None:
        for tries_left in reversed(range(_OPERATION_TRIES)):
            # One id covers the repeats of a request; a failed operation needs a new one.
            intent = request | {"request_id": str(uuid.uuid4())}
            try:
                operation = self._call(ref.collection.client, f"{method}_unary", intent)
            except CloudError as refusal:
                # Only a change of labels has a precondition of ours. Any other is a policy's.
                if refusal.kind is Kind.PRECONDITION and method != "set_labels":
                    refusal.kind = Kind.POLICY
                raise
            error = self._outcome(operation, ref) if wait else None
            if error is None:
                return
            if not (error.transient and tries_left):
                raise error

    def _outcome(self, operation: Json, ref: Ref) -> CloudError | None:
        client = "ZoneOperationsClient" if ref.zone else "GlobalOperationsClient"
        request = {"operation": operation["name"]} | ({"zone": ref.zone} if ref.zone else {})
        deadline, pause_s = monotonic() + self._patience_s, 0.05
        while operation.get("status") != "DONE":
            if monotonic() > deadline:
                what = f"{operation.get('operationType', 'a change')} of {ref.name}"
                raise CloudError(Kind.BUSY, f"{what} took over {self._patience_s:.0f} s")
            self._abandoned.wait(pause_s)
            pause_s = min(pause_s * 1.5, 3.0)
            try:
                operation = self._call(client, "get", request)
            except CloudError as error:
                if error.kind is Kind.NOT_FOUND:  # which says nothing about the resource
                    return CloudError(Kind.TRANSIENT, f"the operation on {ref.name} was forgotten")
                raise
        status = operation.get("httpErrorStatusCode")
        if errors := operation.get("error", {}).get("errors"):
            return from_codes(errors, status)
        if "error" in operation or status:
            return from_code({"message": operation.get("httpErrorMessage", "")}, status)
        return None

    def _pages(self, client: str, method: str, request: Json) -> Iterator[Json]:
        """Each page is retried by itself, so a long listing survives a flaky API."""
        page = self._call(client, method, request)
        yield page
        while token := page.get("nextPageToken"):
            page = self._call(client, method, request | {"page_token": token})
            yield page

    def _call(self, client: str, method: str, request: Json) -> Json:
        return persistently(lambda: self._send(client, method, request, REQUEST_TIMEOUT_S))

    def _send(self, client: str, method: str, request: Json, timeout_s: float) -> Json:
        from google.protobuf.json_format import MessageToDict

        if self._abandoned.is_set():
            raise CloudError(Kind.INVALID, "the call was abandoned")
        fields = {"project": self.project} | request
        message = _request_type(client, method).from_json(json.dumps(fields))
        call = getattr(clients.compute_client(client), method)
        reply = call(request=message, retry=None, timeout=timeout_s)
        if hasattr(type(reply), "pages"):
            reply = next(reply.pages)
        return dict(MessageToDict(type(reply).pb(reply)))


def _naming(ref: Ref) -> Json:
    return {ref.collection.field: ref.name} | ({"zone": ref.zone} if ref.zone else {})


def _request_type(client: str, method: str) -> Any:
    """Such as `InsertFirewallRequest`. Only listings have the resource in the plural."""
    from google.cloud import compute_v1

    verb = method.removesuffix("_unary").title().replace("_", "")
    resources = client.removesuffix("Client")
    return getattr(compute_v1, f"{verb}{resources if 'List' in verb else resources[:-1]}Request")
