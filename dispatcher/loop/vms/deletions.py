"""VMs that were given up and will not go: which of them count against `max_instances`.

One that is off bills only for its disk, so another may take its place. One that may still run, or
may yet start, keeps its place, since `max_instances` is a promise about the bill.
"""

from collections.abc import Iterable

from dispatcher.fleets.protocol import Obstacle, VmStatus
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.planning.vm_states import GIVEN_UP
from dispatcher.wording import counted

REPLACE_AFTER_S = 10.0
STUCK_AFTER_S = 300.0


def not_counted(vms: Iterable[TrackedVm], max_instances: int, now: float) -> int:
    """At most `max_instances`, so that disks cannot pile up for ever."""
    off = (vm for vm in vms if vm.state in GIVEN_UP and vm.listed and vm.listed.is_off)
    return min(max_instances, sum(now - vm.given_up_at >= REPLACE_AFTER_S for vm in off))


def why_stuck(vm: TrackedVm, now: float) -> str | None:
    if vm.state not in GIVEN_UP or (listed := vm.listed) is None:
        return None
    if listed.state is VmStatus.DELETING and listed.obstacle is Obstacle.ERROR:
        return listed.detail
    if now - vm.given_up_at > STUCK_AFTER_S:
        return f"it is still there after {STUCK_AFTER_S:.0f} s"
    return None


def describe_stuck(vms: list[TrackedVm], max_instances: int, now: float) -> str | None:
    stuck = [vm for vm in vms if why_stuck(vm, now)]
    if not stuck:
        return None
    counting = len(stuck) - not_counted(stuck, max_instances, now)
    text = f"the deletion of {counted(len(stuck), 'VM')} is stuck"
    return f"{text}, and max_instances still counts {counting}" if counting else text
