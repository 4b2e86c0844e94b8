"""From a view of the run to actions on named VMs and zones, each with its reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from dispatcher.planning.choice import Choice, choose, spread
from dispatcher.planning.pools import is_fallback
from dispatcher.planning.sharing import LaneView, share_equally, share_vms
from dispatcher.planning.sizing import Sizing, size_lane
from dispatcher.planning.views import (
    Action,
    Delete,
    Drain,
    Plan,
    PoolView,
    RunView,
    Undrain,
    VmView,
)
from dispatcher.planning.vm_states import EMPTY, TAKING_WORK
from measurer.shared.messages import Lane

NO_ROOM = "max_instances or budget_usd leaves no room for more VMs yet"


def plan(run: RunView) -> Plan:
    if run.paused:
        idle = (vm for vm in run.vms if not vm.is_busy)
        return Plan(tuple(release(idle, "idle while the run is paused")), "paused")
    lanes, strays = _by_lane(run)
    choices = {lane: choose(run, view.demand, view.pools) for lane, view in lanes.items()}
    sizings, granted = _size(run, lanes, choices)
    mains = sum(not is_fallback(lane) for lane in lanes)
    actions = list(release(strays, "no cell runs on it any more"))
    reasons, notes = [], []
    for lane in sorted(lanes, key=is_fallback):
        view, choice, sizing = lanes[lane], choices[lane], sizings[lane]
        takers = (vm for vm in view.vms if vm.name in sizing.takers)
        actions += (Undrain(vm.name, sizing.reason) for vm in takers if vm.is_leaving)
        actions += release((vm for vm in view.vms if vm.name not in sizing.takers), sizing.reason)
        actions += spread(granted[lane], choice.pools, view.vms, sizing.reason)

        reason = _explain(sizing, granted[lane], view)
        is_chosen = (vm.pool.machine_type == choice.best.machine_type for vm in view.vms)
        if choice.note and (granted[lane] or any(is_chosen)):
            reason = f"{reason} ({choice.note})"
            notes.append(choice.note)
        label = [choice.best.machine_type] * (mains > 1) + ["standard VMs"] * is_fallback(lane)
        if not label:
            reasons.append(reason)
        elif view.vms or view.demand.tasks:
            reasons.append(f"{', '.join(label)}: {reason}")
    return Plan(tuple(actions), "; ".join(reasons) or "nothing is waiting for a slot", tuple(notes))


def _by_lane(run: RunView) -> tuple[dict[Lane, LaneView], list[VmView]]:
    """With the VMs of other lanes, which an earlier form of the file had."""
    pools: dict[Lane, list[PoolView]] = defaultdict(list)
    vms: dict[Lane, list[VmView]] = defaultdict(list)
    for view in run.pools:
        pools[view.pool.lane].append(view)
    for vm in run.vms:
        vms[vm.pool.lane].append(vm)
    lanes = {
        lane: LaneView(demand, pools[lane], vms.pop(lane, []))
        for lane, demand in run.demand.items()
        if pools[lane]
    }
    return lanes, [vm for strays in vms.values() for vm in strays]


def _size(
    run: RunView, lanes: Mapping[Lane, LaneView], choices: Mapping[Lane, Choice]
) -> tuple[dict[Lane, Sizing], dict[Lane, int]]:
    """What each lane is to have, and how many new VMs there is room for now."""

    def size(lane: Lane, allowed: int) -> Sizing:
        return size_lane(run, lanes[lane].demand, lanes[lane].vms, choices[lane].best, allowed)

    def askable(lane: Lane) -> int:
        return sizings[lane].more if choices[lane].pools else 0

    sizings, granted = {}, dict.fromkeys(lanes, 0)
    room, allowed = run.room, run.max_instances
    for lane in filter(is_fallback, lanes):
        sizings[lane] = size(lane, allowed)
        granted[lane] = min(room, askable(lane))
        room -= granted[lane]
        # A lane with work and no VM has one kept free for it, unless it could not get it anyway.
        is_owed_one = sizings[lane].more > 0 and not lanes[lane].is_troubled
        allowed = max(0, allowed - max(len(lanes[lane].vms) + granted[lane], is_owed_one))

    mains = [lane for lane in lanes if not is_fallback(lane)]
    sizings |= {lane: size(lane, allowed) for lane in mains}
    if len(mains) > 1:
        wanted = {lane: len(sizings[lane].takers) + askable(lane) for lane in mains}
        shares = share_vms(run, lanes, wanted, allowed)
        sizings |= {lane: size(lane, n) for lane, n in shares.items() if n < wanted[lane]}
        mains = sorted(shares, key=lambda lane: len(lanes[lane].vms))
        # Each gets its first VM before any gets more, in case a quota ends the supply.
        firsts = [m for m in mains if askable(m) and not (lanes[m].vms or lanes[m].is_troubled)]
        if len(firsts) > 1:
            room, mains = min(room, len(firsts)), firsts
    return sizings, granted | share_equally(room, {lane: askable(lane) for lane in mains})


def release(vms: Iterable[VmView], reason: str) -> Iterator[Action]:
    for vm in vms:
        if vm.state in TAKING_WORK:
            yield Drain(vm.name, reason)
        elif vm.state in EMPTY and not vm.is_busy:
            yield Delete(vm.name, reason)


def _explain(sizing: Sizing, launched: int, lane: LaneView) -> str:
    if launched == sizing.more:
        return sizing.reason
    if not any(view.open for view in lane.pools):
        return "every zone has refused VMs; asking again soon"
    return NO_ROOM
