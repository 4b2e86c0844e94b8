"""Reads a managed instance, as its group lists it, into what the loop needs to know."""

from functools import partial

from dispatcher.fleets.protocol import Obstacle, Vm, VmStatus
from dispatcher.planning.pools import Pool
from gcp.discovery import Json
from gcp.errors import CloudError, Kind, from_codes

STOPPING = "it is shutting down"

_OBSTACLES = {
    Kind.STOCKOUT: Obstacle.STOCKOUT,
    Kind.QUOTA: Obstacle.QUOTA,
    Kind.UNKNOWN: Obstacle.ERROR,
}
_BEING_MADE = {"CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"}
_LEAVING = {"DELETING", "ABANDONING"}
_UP = {"STAGING", "RUNNING", "REPAIRING"}


def creation_error(member: Json) -> CloudError | None:
    """Why the group's last try at making this VM failed. It keeps trying by itself."""
    errors = member.get("lastAttempt", {}).get("errors", {}).get("errors")
    is_past = member.get("instanceStatus") == "RUNNING" or member.get("currentAction") in _LEAVING
    return from_codes(errors) if errors and not is_past else None


def pending(name: str, pool: Pool, error: CloudError | None) -> Vm:
    """An error that may pass is no obstacle yet, but is kept in case the VM never comes."""
    if error is None:
        return Vm(name, pool, VmStatus.PENDING)
    return Vm(name, pool, VmStatus.PENDING, _OBSTACLES.get(error.kind), str(error))


def read_member(member: Json, pool: Pool) -> Vm:
    """A listing cannot tell a preemption from any other stop, so both come out as STOPPED."""
    name, action, status = member["name"], member.get("currentAction"), member.get("instanceStatus")
    is_off = status == "TERMINATED" or (status is None and action == "NONE")
    vm = partial(Vm, name, pool, id=member.get("id", ""), is_off=is_off)
    if action in _LEAVING:
        return vm(VmStatus.DELETING)
    if error := creation_error(member):
        return pending(name, pool, error)
    if status in _UP:
        return vm(VmStatus.RUNNING)
    # A VM that finds no capacity may be STOPPING for a moment, though it never ran.
    if action in _BEING_MADE or status in ("PENDING", "PROVISIONING"):
        return pending(name, pool, None)
    if status in ("PENDING_STOP", "STOPPING"):
        return vm(VmStatus.STOPPED, detail=STOPPING)
    return vm(VmStatus.STOPPED, detail="it has stopped" if status else "it was deleted")
