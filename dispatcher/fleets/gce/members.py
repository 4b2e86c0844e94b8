"""Reads a managed instance, as its group lists it, into what the loop needs to know."""

from dispatcher.fleets.protocol import Obstacle, Vm, VmStatus
from dispatcher.planning.pools import Pool
from gcp.discovery import Json
from gcp.errors import CloudError, Kind, from_code

OBSTACLES = {Kind.STOCKOUT: Obstacle.STOCKOUT, Kind.QUOTA: Obstacle.QUOTA}

STOPPING = "it is shutting down"

_BEING_MADE = {"CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"}
_BEFORE_BOOT = {None, "PENDING", "PROVISIONING"}
_UP = {"STAGING", "RUNNING", "REPAIRING"}


def creation_error(member: Json) -> CloudError | None:
    """Why the group's last try at making this VM failed. It keeps trying by itself."""
    errors = member.get("lastAttempt", {}).get("errors", {}).get("errors")
    waiting = member.get("currentAction") in _BEING_MADE and member.get("instanceStatus") not in _UP
    return from_code(errors[0]) if errors and waiting else None


def read_member(member: Json, pool: Pool) -> Vm:
    """A listing cannot tell a preemption from any other stop, so both come out as STOPPED."""
    name, action, status = member["name"], member.get("currentAction"), member.get("instanceStatus")
    if action in ("DELETING", "ABANDONING"):
        return Vm(name, pool, VmStatus.DELETING)
    if error := creation_error(member):
        return Vm(name, pool, VmStatus.PENDING, OBSTACLES.get(error.kind), str(error))
    if status in _UP:
        return Vm(name, pool, VmStatus.RUNNING)
    if status in _BEFORE_BOOT and (status or action in _BEING_MADE):
        return Vm(name, pool, VmStatus.PENDING)
    if status in ("PENDING_STOP", "STOPPING"):
        return Vm(name, pool, VmStatus.STOPPED, detail=STOPPING)
    return Vm(name, pool, VmStatus.STOPPED, detail="it has stopped" if status else "it was deleted")
