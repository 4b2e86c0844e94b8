"""Removes all that an experiment has in a project, and confirms that it is gone."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from dispatcher.fleets.backend import Removal
from dispatcher.fleets.gce.inventory import (
    FIREWALL,
    GROUP,
    JOB,
    SECRET,
    TEMPLATE,
    VM,
    Inventory,
    Item,
    find,
    take_inventory,
)
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.reapers import reaped_group
from dispatcher.fleets.gce.remedies import explained
from gcp import scheduler, secrets
from gcp.compute import Compute, Ref
from gcp.errors import CloudError, Kind

_SWEEPS = 4


def find_filestore(project: str, name: str) -> str | None:
    """Where the experiment of this name keeps its files, if anything of it exists."""
    compute, owner = Compute(project), Owner(name)
    with explained(f"look for {name} in {project}"):
        for sort in (GROUP, SECRET, TEMPLATE, VM):
            for item in find(compute, owner, sort).items:
                if item.mark and item.mark.owner == owner and item.mark.filestore:
                    return item.mark.filestore
    return None


def remove_experiment(project: str, name: str, *, spare: Ref | None = None) -> Removal:
    """Safe to repeat. A dispatcher's VM names itself as `spare`, and goes by itself afterwards."""
    return remove_owned(Compute(project), Owner(name), spare=spare)


def remove_owned(compute: Compute, owner: Owner, *, spare: Ref | None = None) -> Removal:
    def look() -> Inventory:
        found = take_inventory(compute, owner)
        found.items = [item for item in found.items if spare is None or item.ref != spare]
        return found

    seen: dict[str, None] = {}
    sweep = _Sweep(compute)
    found = look()
    for _ in range(_SWEEPS):
        if not found.items:
            break
        before = set(map(str, found.items))
        seen |= dict.fromkeys(map(str, found.items))
        sweep.remove(found)
        found = look()
        if before == set(map(str, found.items)) and sweep.refused:
            break
    remaining = [*map(str, found.items)]
    left = [f"{item}: {sweep.reasons.get(item, 'it is still there')}" for item in remaining]
    gone = seen.keys() - remaining
    return Removal(tuple(item for item in seen if item in gone), (*left, *found.gaps))


class _Sweep:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.reasons: dict[str, str] = {}
        self.refused = False  # in a way that another sweep is unlikely to change

    def remove(self, found: Inventory) -> None:
        # A dispatcher goes first, since it would replace whatever else is deleted.
        dispatchers = [vm for vm in found.of(VM) if vm.is_dispatcher_vm]
        self._delete(dispatchers)
        self._delete(found.of(GROUP))
        if not found.of(GROUP) or any(str(group) in self.reasons for group in found.of(GROUP)):
            # A group takes its VMs with it. These are strays, or their group would not go.
            self._delete(vm for vm in found.of(VM) if not vm.is_dispatcher_vm)
        self._delete([*found.of(TEMPLATE), *found.of(FIREWALL), *found.of(SECRET)])
        self._delete(found.of(JOB))

    def _delete(self, items: Iterable[Item]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._delete_one, items))

    def _delete_one(self, item: Item) -> None:
        self.reasons.pop(str(item), None)
        try:
            if item.ref is not None:
                self._compute.delete(item.ref)
            elif item.sort == SECRET:
                secrets.delete_secret(item.resource["name"])
            elif self._compute.get(reaped_group(item.resource)) is None:
                scheduler.delete_job(item.resource["name"])
            else:
                self.reasons[str(item)] = "kept, to delete its group at the deadline"
        except CloudError as error:
            self.reasons[str(item)] = str(error)
            self.refused |= error.kind not in (Kind.TRANSIENT, Kind.IN_USE)
