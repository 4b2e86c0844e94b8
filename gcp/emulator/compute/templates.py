"""Instance templates."""

from collections.abc import Callable
from dataclasses import dataclass

from gcp.emulator.access import ACT_AS
from gcp.emulator.compute.operations import Operations
from gcp.emulator.compute.properties import check_properties
from gcp.emulator.compute.resources import Address, Collection, Resource, parse_reference
from gcp.emulator.errors import ApiError, Json, not_found, required
from gcp.emulator.rest.request import Handlers, Request


@dataclass(eq=False, kw_only=True)
class Template(Resource):
    kind = "instanceTemplate"

    @property
    def properties(self) -> Json:
        return dict(self.body["properties"])


class Templates:
    def __init__(self, operations: Operations) -> None:
        self.all = Collection[Template]("instanceTemplates", "InstanceTemplate")
        self.find_user: Callable[[Template], Address | None] = lambda _: None
        self._operations = operations

    def handlers(self) -> Handlers:
        return {
            "compute.instanceTemplates.insert": self._insert,
            "compute.instanceTemplates.get": self.all.get,
            "compute.instanceTemplates.list": self.all.listing,
            "compute.instanceTemplates.aggregatedList": self.all.aggregated_listing,
            "compute.instanceTemplates.delete": self._delete,
        }

    def use(self, where: str, reference: str, request: Request) -> Template:
        address = parse_reference(where, reference, "instanceTemplates", request.project)
        template = self.all.at(address)
        if template is None:
            raise not_found(str(address))
        template.require_ready()
        request.require("compute.instanceTemplates.useReadOnly")
        if template.properties.get("serviceAccounts"):
            request.require(ACT_AS)
        return template

    def _insert(self, request: Request) -> Json:
        if "properties" not in request.body:
            raise required("resource.properties")
        properties = request.body["properties"]
        if "/" in properties["machineType"]:
            # Google gives no hint that a bare name is wanted, and no retry will help.
            raise ApiError(503, "Internal error. Please try again or contact Google Support.")
        check_properties("resource.properties", properties, request)
        address = self.all.address(request, request.body["name"])
        template = Template(address=address, body=request.body, created=request.received_at)
        return self._operations.insert(request, self.all, template)

    def _delete(self, request: Request) -> Json:
        template = self.all.find(request)
        if user := self.find_user(template):
            raise ApiError(
                400,
                f"The instance_template resource '{template.address}' is already being used by "
                f"'{user}'",
                "resourceInUseByAnotherResource",
            )
        return self._operations.delete_from(request, self.all)
