"""Snapshots to show the planner, and ways to read its answer."""

from dispatcher.planning.pools import Pool
from dispatcher.planning.views import AddVms, Demand, PoolView, RunView, TaskView, VmView
from dispatcher.planning.vm_states import VmState

ZONE_A = Pool("zone-a", "type", "main", 4)
ZONE_B = Pool("zone-b", "type", "main", 4)
STANDARD = Pool("zone-a", "type", "fallback", 4, spot=False)


def vm(name, *remaining_s, state=VmState.READY, pool=ZONE_A, slots=4, age_s=1000.0, parents=0):
    tasks = tuple(TaskView(10.0, 10.0 + seconds) for seconds in remaining_s)
    return VmView(name, pool, state, slots, age_s, tasks, parents)


def waiting(tasks, each_s, **more):
    if each_s is None:
        return Demand(tasks, None, **more)
    return Demand(tasks, tasks * each_s, each_s, **more)


def run(main=None, vms=(), *, fallback=None, cap=50, pools=(ZONE_A, STANDARD), **more):
    views = tuple(p if isinstance(p, PoolView) else PoolView(p, True, False) for p in pools)
    settings = {"room": max(0, cap - len(vms)), "boot_s": 90.0, **more}
    demand = {"fallback": fallback or Demand(), "main": main or Demand()}
    return RunView(demand, tuple(vms), views, max_instances=cap, **settings)


def launched(plan):
    return {action.pool: action.count for action in plan.actions if isinstance(action, AddVms)}


def named(plan, kind):
    return {action.name for action in plan.actions if isinstance(action, kind)}
