"""The disk and the scheduling that a machine type is given, within what its family allows."""

from dispatcher.config.families import family_of
from gcp.discovery import Json

NOTICE_FIELD = "preemptionNoticeDuration"

# Left to Google, most of these get a hard disk, of 3.6 MiB/s at 30 GB.
_TAKING_PD_BALANCED = {
    *("e2", "f1", "g1", "n1", "n2", "n2d", "t2a", "t2d"),
    *("c2", "c2d", "c3", "c3d", "m1", "m2", "m3"),
}
_ALWAYS_MIGRATING = {"e2"}
_NOTICE_S = 120


def default_disk_type(machine_type: str) -> str | None:
    """None leaves it to Google, which gives the newer families a Hyperdisk."""
    return "pd-balanced" if family_of(machine_type) in _TAKING_PD_BALANCED else None


def worker_scheduling(machine_type: str, *, spot: bool, wants_notice: bool) -> Json:
    # A VM is slower while it migrates, and no row would show that. So its trials run again.
    stopping = {"onHostMaintenance": "TERMINATE", "automaticRestart": False}
    if not spot:
        migrates = family_of(machine_type) in _ALWAYS_MIGRATING
        return {"provisioningModel": "STANDARD", **({} if migrates else stopping)}
    notice = {NOTICE_FIELD: {"seconds": str(_NOTICE_S)}} if wants_notice else {}
    # A group refuses Spot VMs that delete themselves, or that have a time limit.
    return {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP", **stopping, **notice}
