"""When each slot of the fleet will be free, and what the fleet can get done by when."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from dispatcher.planning.estimates import remaining_s
from dispatcher.planning.snapshot import Demand, Phase, Snapshot, VmView

# A VM is kept on for at most this many more tasks in a row so that others can go.
WAVES = 3.0
SLACK = 1.0
RIDE = 1.0

@dataclass(frozen=True, slots=True)
class Outlook:
    vm: VmView
    free_in_s: Sequence[float]  # for each slot
    empty_in_s: float  # if it takes nothing more


def look_ahead(vm: VmView, slots_when_booted: int, boot_s: float) -> Outlook:
    if vm.phase is Phase.BOOTING:
        return Outlook(vm, [max(0.0, boot_s - vm.age_s)] * slots_when_booted, 0.0)
    busy_s = sorted([remaining_s(task.elapsed_s, task.expected_s) for task in vm.tasks])
    free_in_s = ([0.0] * vm.slots + busy_s)[len(busy_s) :]
    return Outlook(vm, free_in_s, busy_s[-1] if busy_s else 0.0)


def left_over(fleet: Sequence[Outlook], tasks: int, each_s: float, by_s: float) -> tuple[int, float]:
    """The tasks that this fleet will not have started by then, and the work it has not done."""
    spans_s = [by_s - free_s for vm in fleet for free_s in vm.free_in_s if free_s < by_s]
    started = sum(ceil(span_s / each_s) for span_s in spans_s)
    return max(0, tasks - started), max(0.0, tasks * each_s - sum(spans_s))


def fewest_takers(fleet: Sequence[Outlook], demand: Demand) -> int | None:
    """How many of these VMs, from the first, can do all that waits without delaying the end.

    None if even all of them cannot, or if it is too early to tell.
    """
    if demand.work_s is None or not fleet:
        return None
    longest_s = max(demand.longest_s, demand.work_s / demand.tasks)
    end_s = SLACK * max(longest_s, *(vm.empty_in_s for vm in fleet))
    work_s = demand.work_s
    for count, vm in enumerate(fleet, 1):
        until_s = min(end_s, max(vm.empty_in_s, WAVES * longest_s))
        spans_s = [until_s - free_s for free_s in vm.free_in_s if free_s + longest_s <= until_s]
        work_s -= sum(max(longest_s, span_s - longest_s / 2) for span_s in spans_s)
        if spans_s and work_s <= 0:
            return count
    return None


def time_left_s(snapshot: Snapshot) -> float | None:
    """Until the run ends with the fleet as it is, or None if that cannot be told."""
    demands = snapshot.demand.values()
    tasks = [task for vm in snapshot.vms for task in vm.tasks]
    if (
        not snapshot.vms
        or any(demand.work_s is None or demand.behind_builds for demand in demands)
        or any(task.expected_s is None for task in tasks)
    ):
        return None
    fleet = [look_ahead(vm, vm.slots, snapshot.boot_s) for vm in snapshot.vms]
    end_s = max(each.empty_in_s for each in fleet)
    free_in_s = [free_s for each in fleet for free_s in each.free_in_s]
    if free_in_s and any(demand.tasks for demand in demands):
        work_s = sum(demand.work_s or 0.0 for demand in demands) + sum(free_in_s)
        longest_s = max(demand.longest_s for demand in demands)
        end_s = max(end_s, work_s / len(free_in_s), min(free_in_s) + longest_s)
    return round(end_s, 1)
