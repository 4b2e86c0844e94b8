"""What all Compute resources share: names, links, and being found and listed."""

import functools
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Generic, TypeVar
from zoneinfo import ZoneInfo

from gcp.emulator.compute.catalog import REGIONS, ZONES
from gcp.emulator.errors import ApiError, Json, invalid, not_emulated, not_found
from gcp.emulator.rest.filters import parse_filter
from gcp.emulator.rest.paging import take_page
from gcp.emulator.rest.request import Request, without_empty

LINKS = "https://www.googleapis.com/compute/v1/"
NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_PAGE_LIMIT = 500
_REFERENCE = re.compile(
    r"(?:https://(?:www|compute)\.googleapis\.com/compute/(?:v1|beta)/|/)?"
    r"(?:projects/(?P<project>[^/]+)/)?(?P<scope>global|(?:zones|regions)/[^/]+)/"
    r"(?P<collection>\w+)/(?P<name>(?:family/)?[-a-z0-9]+)"
)


def timestamp(instant: float) -> str:
    """Compute Engine gives its times with California's offset."""
    moment = datetime.fromtimestamp(instant, ZoneInfo("America/Los_Angeles"))
    return moment.isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Address:
    project: str
    scope: str  # "global", "zones/Z" or "regions/R"
    collection: str
    name: str

    def __str__(self) -> str:
        return f"projects/{self.project}/{self.scope}/{self.collection}/{self.name}"

    @property
    def link(self) -> str:
        return f"{LINKS}{self}"

    @property
    def scope_link(self) -> str:
        return f"{LINKS}projects/{self.project}/{self.scope}"

    @property
    def zone(self) -> str:
        return self.scope.removeprefix("zones/")


def parse_reference(where: str, text: str, collection: str, project: str) -> Address:
    """A full or partial URL of a resource."""
    found = _REFERENCE.fullmatch(text)
    if not found or found["collection"] != collection:
        raise invalid(where, text, "The URL is malformed.")
    return Address(found["project"] or project, found["scope"], collection, found["name"])


def scope_of(request: Request) -> str:
    if zone := request.get("zone"):
        if zone not in ZONES:
            raise invalid("zone", zone, "Unknown zone.")
        if zone in request.settings.unreachable_zones:
            raise ApiError(503, f"The zone {zone} cannot be reached.")
        return f"zones/{zone}"
    if region := request.get("region"):
        if region not in REGIONS:
            raise invalid("region", region, "Unknown region.")
        return f"regions/{region}"
    return "global"


@dataclass(eq=False, kw_only=True)
class Resource:
    kind: ClassVar[str]

    address: Address
    body: Json
    created: float
    id: int = field(default_factory=lambda: random.randrange(10**18, 2**63))
    ready: bool = False  # False while it is being inserted or deleted

    def require_ready(self) -> None:
        if not self.ready:
            raise ApiError(400, f"The resource '{self.address}' is not ready", "resourceNotReady")

    def render(self) -> Json:
        return {**self.body, **self._identity}

    @functools.cached_property
    def _identity(self) -> Json:
        zonal = self.address.scope.startswith("zones/")
        return {
            "kind": f"compute#{self.kind}",
            "id": str(self.id),
            "name": self.address.name,
            "creationTimestamp": timestamp(self.created),
            "selfLink": self.address.link,
            **({"zone": self.address.scope_link} if zonal else {}),
        }


R = TypeVar("R", bound=Resource)


class Collection(Generic[R]):
    def __init__(self, name: str, schema: str) -> None:
        self.name = name
        self._schema = schema
        self._kind = schema[0].lower() + schema[1:]
        self._items: dict[Address, R] = {}

    def __iter__(self) -> Iterator[R]:
        return iter(tuple(self._items.values()))

    def __contains__(self, resource: R) -> bool:
        return self._items.get(resource.address) is resource

    def at(self, address: Address) -> R | None:
        return self._items.get(address)

    def address(self, request: Request, name: str) -> Address:
        return Address(request.project, scope_of(request), self.name, name)

    def add(self, resource: R) -> R:
        if resource.address in self._items:
            raise ApiError(409, f"The resource '{resource.address}' already exists")
        self._items[resource.address] = resource
        return resource

    def remove(self, resource: R) -> None:
        if resource in self:
            del self._items[resource.address]

    def find(self, request: Request) -> R:
        """The resource that the request's URL names."""
        address = self.address(request, request[self._kind])
        if address not in self._items:
            raise not_found(str(address))
        return self._items[address]

    def get(self, request: Request) -> Json:
        return self.find(request).render()

    def listing(self, request: Request) -> Json:
        page, token = self._page(request, self._within(request))
        items = [item.render() for item in page]
        kind = f"compute#{self._kind}List"
        return without_empty({"kind": kind, "items": items, "nextPageToken": token})

    def aggregated_listing(self, request: Request) -> Json:
        lost = {f"zones/{zone}" for zone in request.settings.unreachable_zones}
        own = [item for item in self if item.address.project == request.project]
        page, token = self._page(request, (i for i in own if i.address.scope not in lost))
        scopes: Json = {}
        for item in page:
            scopes.setdefault(item.address.scope, {self.name: []})[self.name].append(item.render())
        # Google names every scope, also the empty ones. A few show a client the shape.
        usual = (f"zones/{zone}" for zone in REGIONS["us-central1"])
        for scope in sorted({*usual, *lost} - set(scopes)):
            code = "UNREACHABLE" if scope in lost else "NO_RESULTS_ON_PAGE"
            message = f"There are no results for scope '{scope}' on this page."
            scopes[scope] = {"warning": {"code": code, "message": message}}
        return without_empty(
            {
                "kind": f"compute#{self._kind}AggregatedList",
                "items": scopes,
                "nextPageToken": token,
                "unreachables": sorted(lost),
            }
        )

    def _within(self, request: Request) -> Iterator[R]:
        place = request.project, scope_of(request)
        return (item for item in self if (item.address.project, item.address.scope) == place)

    def _page(self, request: Request, items: Iterable[R]) -> tuple[list[R], str | None]:
        if request.get("maxResults", 0) > _PAGE_LIMIT:
            raise invalid("maxResults", request["maxResults"], f"Must be at most {_PAGE_LIMIT}.")
        if request.get("orderBy"):
            raise not_emulated("orderBy")
        keyed = {f"{item.address.scope} {item.address.name}": item for item in items}
        fields = request.method.document["schemas"][self._schema]["properties"]
        wanted = parse_filter(request.get("filter", ""), fields)
        return take_page(request, keyed, most=_PAGE_LIMIT, keep=lambda i: wanted(i.render()))
