"""Finds what experiments have in a project, in every zone."""

from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from dispatcher.fleets.gce.ownership import ID_LABEL, MARK_KEY, NAME_PREFIX, Mark, Owner, read_mark
from dispatcher.fleets.gce.remedies import explain
from gcp import scheduler, secrets
from gcp.compute import Collection, Compute, Ref, last_part
from gcp.discovery import Json
from gcp.errors import CloudError, Kind

VM, GROUP, TEMPLATE, FIREWALL = "VM", "instance group", "instance template", "firewall rule"
SECRET, JOB = "secret", "scheduler job"
# An owner's secrets: the password of Redis, and the values of `secrets`.
REDIS, USERS = "redis", "secrets"

_COLLECTIONS = {
    VM: Collection.INSTANCES,
    GROUP: Collection.GROUPS,
    TEMPLATE: Collection.TEMPLATES,
    FIREWALL: Collection.FIREWALLS,
}
EVERY_SORT = (*_COLLECTIONS, SECRET, JOB)


@dataclass(frozen=True)
class Item:
    sort: str
    owner_id: str
    mark: Mark | None  # a VM is known by its label, and may lack one
    resource: Json
    ref: Ref | None = None  # of what Compute Engine holds

    @property
    def name(self) -> str:
        return last_part(self.resource["name"])

    @property
    def is_dispatcher_vm(self) -> bool:
        return self.sort == VM and bool(self.mark and self.name == self.mark.owner.dispatcher_vm)

    def __str__(self) -> str:
        zone = f" in {self.ref.zone}" if self.ref and self.ref.zone else ""
        return f"{self.sort} {self.name}{zone}"


@dataclass
class Inventory:
    items: list[Item] = field(default_factory=list)
    # Why more may exist than is listed. A listing that failed never means an empty one.
    gaps: list[str] = field(default_factory=list)
    silent_zones: set[str] = field(default_factory=set)
    has_failed: bool = False  # a whole listing, and not only that of some zones

    def of(self, sort: str) -> list[Item]:
        return [item for item in self.items if item.sort == sort]


def secret_name(project: str, owner: Owner, purpose: str = REDIS) -> str:
    return f"projects/{project}/secrets/{owner.stem}-{purpose}"


def take_inventory(
    compute: Compute, owner: Owner | None, zones: Container[str] | None = None
) -> Inventory:
    """All that one owner has, or all that any has. Given `zones`, only those have to answer."""
    with ThreadPoolExecutor(len(EVERY_SORT)) as pool:
        listings = {sort: pool.submit(find, compute, owner, sort, zones) for sort in EVERY_SORT}
    whole = Inventory()
    failures: dict[str, tuple[CloudError, list[str]]] = {}  # one cause often fails them all
    for sort, listing in listings.items():
        try:
            whole.items += listing.result().items
            whole.gaps += listing.result().gaps
            whole.silent_zones |= listing.result().silent_zones
        except CloudError as error:
            whole.has_failed = True
            failures.setdefault(str(error), (error, []))[1].append(f"{sort}s")
    for failure, sorts in failures.values():
        whole.gaps.append(explain(f"list the {', '.join(sorts)} of {compute.project}", failure))
    return whole


def find_all(compute: Compute, owner: Owner, sorts: tuple[str, ...]) -> list[Item]:
    with ThreadPoolExecutor(len(sorts)) as pool:
        return [
            item for part in pool.map(partial(find, compute, owner), sorts) for item in part.items
        ]


def find(
    compute: Compute, owner: Owner | None, sort: str, zones: Container[str] | None = None
) -> Inventory:
    """Like `take_inventory`, for one sort of resource. A failed call is raised."""
    found = Inventory()
    if sort in _COLLECTIONS:
        listing = compute.find(_COLLECTIONS[sort], _filter(owner, sort))
        silent = {zone for zone in listing.unreachable if zones is None or zone in zones}
        found.silent_zones = silent
        found.gaps = [f"{zone} did not list its {sort}s" for zone in sorted(silent)]
        candidates = [_item(sort, resource, ref) for ref, resource in listing.items]
    else:
        candidates = [_item(sort, resource) for resource in _elsewhere(compute, owner, sort)]
    found.items = [i for i in candidates if i and (owner is None or i.owner_id == owner.id)]
    return found


def _filter(owner: Owner | None, sort: str) -> str:
    """Only ids and stems go into a filter, and neither holds anything but `[-a-z0-9]`."""
    if sort == VM:
        return f'labels.{ID_LABEL} = "{owner.id}"' if owner else f"labels.{ID_LABEL}:*"
    return f"name eq {owner.stem + '-' if owner else NAME_PREFIX}.*"


def _elsewhere(compute: Compute, owner: Owner | None, sort: str) -> list[Json]:
    project = compute.project
    try:
        if sort == JOB:
            return scheduler.list_jobs(project)
        if owner is None:
            return secrets.list_secrets(project)
        found = [secrets.get_secret(secret_name(project, owner, each)) for each in (REDIS, USERS)]
    except CloudError as error:
        # A project that never enabled the API has nothing there. But the error may be about the
        # quota project of the caller's login.
        if error.kind is not Kind.API_DISABLED or not compute.is_called(error.consumer):
            raise
        return []
    return [secret for secret in found if secret]


def _item(sort: str, resource: Json, ref: Ref | None = None) -> Item | None:
    text = resource.get("annotations", {}).get(MARK_KEY) or resource.get("description")
    mark = read_mark(text)
    owner_id = resource.get("labels", {}).get(ID_LABEL) if sort == VM else mark and mark.id
    return Item(sort, owner_id, mark, resource, ref) if owner_id else None
