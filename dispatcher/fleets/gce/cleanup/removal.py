"""Removes all that an experiment has in a project, and confirms that it is gone."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic

from dispatcher.fleets.backend import Removal, tell_of_wait
from dispatcher.fleets.gce.cleanup.inventory import (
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
from dispatcher.fleets.gce.cleanup.reapers import reaped_group
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.remedies import explained
from gcp import scheduler, secrets
from gcp.compute import Compute, Ref
from gcp.errors import CloudError, Kind

_SWEEPS = 4
# A deletion holds up the others for STEP_S at a time, and is given up after PATIENCE_S.
STEP_S, PATIENCE_S = 20.0, 300.0
_WAITS_NAMED = 5


def find_filestore(project: str, name: str) -> str | None:
    """Where the experiment of this name keeps its files, if anything of it exists."""
    compute, owner = Compute(project), Owner(name)
    with explained(f"look for {name} in {project}"):
        for sort in (GROUP, SECRET, TEMPLATE, VM):
            for item in find(compute, owner, sort).items:
                if item.mark and item.mark.owner == owner and item.mark.filestore:
                    return item.mark.filestore
    return None


def find_leftovers(project: str, name: str, filestore: str) -> tuple[str, ...]:
    """But for those of a run of the same name that keeps its results elsewhere."""
    found = take_inventory(Compute(project), Owner(name))
    own = (
        i for i in found.items if not (i.mark and i.mark.filestore) or i.mark.filestore == filestore
    )
    return (*map(str, own), *(f"what could not be listed ({gap})" for gap in found.gaps))


def remove_experiment(
    project: str,
    name: str,
    *,
    spare: Ref | None = None,
    zones: Collection[str] | None = None,
    on_wait: Callable[[str], None] = tell_of_wait,
) -> Removal:
    """Safe to repeat. A dispatcher's VM names itself as `spare`, and goes by itself afterwards.

    Whoever knows all the `zones` that the run used gives them, and no other then has to answer.
    """

    def look() -> Inventory:
        found = take_inventory(compute, Owner(name), zones)
        found.items = [item for item in found.items if spare is None or item.ref != spare]
        return found

    compute = Compute(project, patience_s=STEP_S)
    seen: dict[str, None] = {}
    sweep, sweeps = _Sweep(compute, on_wait), 0
    found = look()
    while found.items and sweeps < _SWEEPS:
        before = set(map(str, found.items))
        seen |= dict.fromkeys(map(str, found.items))
        sweep.remove(found)
        if zones is not None:
            zones = {*zones, *(item.ref.zone for item in found.items if item.ref and item.ref.zone)}
        found = look()
        if sweep.slow.intersection(map(str, found.items)):
            if sweep.is_late:
                break
        elif before == set(map(str, found.items)) and sweep.refused:
            break
        else:
            sweeps += 1
    remaining = [*map(str, found.items)]
    left = [f"{item}: {sweep.reasons.get(item, 'it is still there')}" for item in remaining]
    gone = seen.keys() - remaining
    return Removal(tuple(item for item in seen if item in gone), (*left, *found.gaps))


class _Sweep:
    def __init__(self, compute: Compute, on_wait: Callable[[str], None]) -> None:
        self._compute, self._on_wait = compute, on_wait
        self._deadline = monotonic() + PATIENCE_S
        self._waits = 0
        self.reasons: dict[str, str] = {}
        self.slow: set[str] = set()  # their deletion is under way, or stuck
        self.refused = False  # in a way that another sweep is unlikely to change

    @property
    def is_late(self) -> bool:
        return monotonic() > self._deadline

    def remove(self, found: Inventory) -> None:
        groups, workers = found.of(GROUP), [vm for vm in found.of(VM) if not vm.is_dispatcher_vm]
        # A dispatcher goes first, since it would replace whatever else is deleted.
        self._delete(vm for vm in found.of(VM) if vm.is_dispatcher_vm)
        if self.slow.intersection(map(str, groups)):
            # VMs are what bills, so they do not wait for a group that is stuck.
            self._delete((vm for vm in workers if vm.resource["status"] != "STOPPING"), wait=False)
        self._delete(groups)
        if not groups or (self.reasons.keys() - self.slow).intersection(map(str, groups)):
            # A group takes its VMs with it. These are strays, or their group would not go.
            self._delete(workers)
        self._delete([*found.of(TEMPLATE), *found.of(FIREWALL), *found.of(SECRET)])
        self._delete(found.of(JOB))

    def _delete(self, items: Iterable[Item], *, wait: bool = True) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(partial(self._delete_one, wait=wait), items))

    def _delete_one(self, item: Item, *, wait: bool) -> None:
        name = str(item)
        if name in self.slow and self.is_late:
            return
        self.reasons.pop(name, None)
        try:
            if item.ref is not None:
                self._compute.delete(item.ref, wait=wait and not self.is_late)
            elif item.sort == SECRET:
                secrets.delete_secret(item.resource["name"])
            elif self._compute.get(reaped_group(item.resource)) is None:
                scheduler.delete_job(item.resource["name"])
            else:
                self.reasons[name] = "kept, to delete its group at the deadline"
        except CloudError as error:
            self.reasons[name] = str(error)
            if error.kind is Kind.BUSY:
                self._note_slow(name, error)
            else:
                self.slow.discard(name)
                self.refused |= error.kind not in (Kind.TRANSIENT, Kind.IN_USE)

    def _note_slow(self, name: str, error: CloudError) -> None:
        self.reasons[name] = f"its deletion did not end within {PATIENCE_S:.0f} s ({error})"
        if name not in self.slow and self._waits < _WAITS_NAMED:
            self._waits += 1
            self._on_wait(f"the deletion of {name} has not ended; waiting up to {PATIENCE_S:.0f} s")
        self.slow.add(name)
