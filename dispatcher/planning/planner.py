"""From a view of the run to actions on named VMs and zones, each with its reason."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dispatcher.planning.pools import Pool
from dispatcher.planning.sizing import Sizing, size_lane
from dispatcher.planning.views import (
    Action,
    AddVms,
    Delete,
    Drain,
    Plan,
    PoolView,
    RunView,
    Undrain,
    VmView,
)
from dispatcher.planning.vm_states import EMPTY, TAKING_WORK


def plan(run: RunView) -> Plan:
    if run.paused:
        idle = (vm for vm in run.vms if not vm.is_busy)
        return Plan(tuple(_release(idle, "idle while the run is paused")), "paused")
    actions: list[Action] = []
    reasons: list[str] = []
    room, allowed = run.room, run.max_instances
    *_, last_lane = run.demand
    for lane, demand in run.demand.items():
        pools = [view for view in run.pools if view.pool.lane == lane]
        if not pools:
            continue
        vms = [vm for vm in run.vms if vm.pool.lane == lane]
        sizing = size_lane(run, demand, vms, pools[0].pool.slots, allowed)
        takers = (vm for vm in vms if vm.name in sizing.takers)
        actions += (Undrain(vm.name, sizing.reason) for vm in takers if vm.is_leaving)
        actions += _release((vm for vm in vms if vm.name not in sizing.takers), sizing.reason)
        launches = _spread(min(room, sizing.more), pools, vms, sizing.reason)
        actions += launches
        launched = sum(launch.count for launch in launches)
        room -= launched
        # A lane with work and no VM has one kept free for it, unless it could not get it anyway.
        is_owed_one = sizing.more > 0 and not all(view.troubled for view in pools)
        allowed = max(0, allowed - max(len(vms) + launched, is_owed_one))

        reason = _explain(sizing, launched, pools)
        if lane == last_lane:
            reasons.insert(0, reason)
        elif vms or sizing.more:
            reasons.append(f"{'Spot' if pools[0].pool.spot else 'standard'} VMs: {reason}")
    return Plan(tuple(actions), "; ".join(reasons))


def _release(vms: Iterable[VmView], reason: str) -> Iterator[Action]:
    for vm in vms:
        if vm.state in TAKING_WORK:
            yield Drain(vm.name, reason)
        elif vm.state in EMPTY and not vm.is_busy:
            yield Delete(vm.name, reason)


def _spread(
    count: int, pools: Sequence[PoolView], vms: Sequence[VmView], reason: str
) -> list[AddVms]:
    """Even out the zones, since Spot VMs of one zone tend to be preempted together."""
    usable = [view for view in pools if view.open]
    choices = [view.pool for view in usable if not view.troubled] or [v.pool for v in usable]
    if not count or not choices:
        return []
    have = Counter(vm.pool for vm in vms)
    added: Counter[Pool] = Counter()
    for _ in range(count):
        added[min(choices, key=lambda pool: have[pool] + added[pool])] += 1
    return [AddVms(pool, number, reason) for pool, number in added.items()]


def _explain(sizing: Sizing, launched: int, pools: Sequence[PoolView]) -> str:
    if launched == sizing.more:
        return sizing.reason
    if not any(view.open for view in pools):
        return "every zone has refused VMs; asking again soon"
    return "max_instances or budget_usd leaves no room for more VMs yet"
