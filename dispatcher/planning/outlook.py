"""When each slot of the fleet will be free, and what the fleet can get done by when."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from dispatcher.planning.estimates import remaining_s
from dispatcher.planning.views import RunView, VmView


class Outlook(Struct, frozen=True):
    vm: VmView
    free_in_s: Sequence[float]  # for each slot
    empty_in_s: float  # if it takes nothing more


def look_ahead(vm: VmView, slots_when_booted: int, boot_s: float) -> Outlook:
    if vm.is_booting:
        return Outlook(vm, [max(0.0, boot_s - vm.age_s)] * slots_when_booted, 0.0)
    busy_s = sorted([remaining_s(task.elapsed_s, task.expected_s) for task in vm.tasks])
    free_in_s = ([0.0] * vm.slots + busy_s)[len(busy_s) :]
    return Outlook(vm, free_in_s, busy_s[-1] if busy_s else 0.0)


def free_spans_s(fleet: Iterable[Outlook], until_s: float) -> list[float]:
    """For how long each slot is free between now and then, if it is at all."""
    return [until_s - free_s for each in fleet for free_s in each.free_in_s if free_s < until_s]


def time_left_s(run: RunView) -> float | None:
    """Until the run ends with the fleet as it is, or None if that cannot be told."""
    demands = run.demand.values()
    tasks = [task for vm in run.vms for task in vm.tasks]
    if (
        not run.vms
        or any(demand.work_s is None or demand.behind_builds for demand in demands)
        or any(task.expected_s is None for task in tasks)
    ):
        return None
    busy_s = [remaining_s(task.elapsed_s, task.expected_s) for task in tasks]
    end_s = max(busy_s, default=0.0)
    if any(demand.tasks or demand.later_s for demand in demands):
        booting = (vm for vm in run.vms if vm.is_booting)
        busy_s += (s for vm in booting for s in [max(0.0, run.boot_s - vm.age_s)] * vm.slots)
        slots = max(1, sum(vm.slots for vm in run.vms))
        first_free_s = min(busy_s) if len(busy_s) >= slots else 0.0
        work_s = sum((demand.work_s or 0.0) + demand.later_s for demand in demands) + sum(busy_s)
        end_s = max(end_s, work_s / slots, *(first_free_s + d.longest_s for d in demands))
    return round(end_s, 1)
