"""The disk, processor and scheduling of a machine type, within what its family allows."""

from dispatcher.config import Experiment, machine_types_in
from dispatcher.config.families import ARM, architecture_of, family_of
from gcp.discovery import Json

_NOTICE_FIELD = "preemptionNoticeDuration"
# A run can do without these fields of `scheduling`, and no document says which types take them.
OPTIONAL_FIELDS = (_NOTICE_FIELD, "onHostMaintenance")

# Left to Google, most of these get a hard disk, of 3.6 MiB/s at 30 GB.
_TAKING_PD_BALANCED = {
    *("e2", "f1", "g1", "n1", "n2", "n2d", "t2a", "t2d"),
    *("c2", "c2d", "c3", "c3d", "m1", "m2", "m3"),
}
_ALWAYS_MIGRATING = {"e2", "z3"}
_WITHOUT_CPU_CHOICE = {"e2", "f1", "g1"}
_NOTICE_S = 120


def default_disk_type(machine_type: str) -> str | None:
    """None leaves it to Google, which gives the newer families a Hyperdisk."""
    return "pd-balanced" if family_of(machine_type) in _TAKING_PD_BALANCED else None


def takes_min_cpu_platform(machine_type: str) -> bool:
    is_arm = architecture_of(machine_type) == ARM
    return not is_arm and family_of(machine_type) not in _WITHOUT_CPU_CHOICE


def hardware_warnings(experiment: Experiment) -> list[str]:
    return [
        f"min_cpu_platform does not apply to {machine}, for which Google chooses the processor"
        for machine in machine_types_in(experiment)
        if experiment.min_cpu_platform and not takes_min_cpu_platform(machine)
    ]


def worker_scheduling(machine_type: str, *, spot: bool, wants_notice: bool) -> Json:
    # A VM is slower while it migrates, and no row would show that. So its trials run again.
    stopping = {"onHostMaintenance": "TERMINATE", "automaticRestart": False}
    if not spot:
        migrates = family_of(machine_type) in _ALWAYS_MIGRATING
        return {"provisioningModel": "STANDARD", **({} if migrates else stopping)}
    notice = {_NOTICE_FIELD: {"seconds": str(_NOTICE_S)}} if wants_notice else {}
    # A group refuses Spot VMs that delete themselves, or that have a time limit.
    return {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP", **stopping, **notice}
