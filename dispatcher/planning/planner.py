"""How many VMs to have, and which ones. docs/scaling.md explains the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from dispatcher.fleets.protocol import Pool
from dispatcher.planning import outlook
from dispatcher.planning.outlook import Outlook, fewest_takers, left_over, look_ahead
from dispatcher.planning.snapshot import (
    Action,
    Delete,
    Demand,
    Drain,
    Launch,
    Phase,
    Plan,
    PoolView,
    Snapshot,
    Undrain,
    VmView,
)
from measurer.shared.messages import Lane

# The most VMs that are started before anything is known about durations.
FIRST_WAVE = 16
FIRST_SHARE = 0.5
G = 1
RND = 3
HOLD = 3.0
QUIET = 0.25
_SHORTEST_S = 0.001


@dataclass(frozen=True)
class _Verdict:
    """For one lane."""

    reason: str
    takers: frozenset[str]  # the VMs that go on taking work
    more: int = 0


def plan(snapshot: Snapshot) -> Plan:
    if snapshot.paused:
        idle = (vm for vm in snapshot.vms if not _is_busy(vm))
        return Plan(tuple(a for vm in idle for a in _release(vm, "paused")), "paused")
    actions: list[Action] = []
    reasons: list[str] = []
    room, allowed = snapshot.room, snapshot.max_instances
    # Standard VMs come first: their trials have been lost before, and are the furthest behind.
    for lane in ("fallback", "main"):
        pools = [view for view in snapshot.pools if view.pool.lane == lane]
        vms = [vm for vm in snapshot.vms if vm.pool.lane == lane]
        if not pools or (lane == "fallback" and not vms and not snapshot.demand[lane].tasks):
            continue
        verdict = _judge(snapshot, lane, vms, pools[0].pool, allowed)
        for vm in vms:
            if vm.name not in verdict.takers:
                actions += _release(vm, verdict.reason)
            elif _is_leaving(vm):
                actions.append(Undrain(vm.name, verdict.reason))
        launches = _spread(min(room, verdict.more), pools, vms, verdict.reason)
        launched = sum(launch.count for launch in launches)
        actions += launches
        room -= launched
        allowed -= max(len(vms), min(verdict.more, any(view.open for view in pools)))
        reason = verdict.reason
        if launched < verdict.more:
            reason = _hindrance(snapshot, pools)
        if lane == "fallback":
            reasons.append(f"standard VMs: {reason}")
        elif vms or verdict.more or not reasons:
            reasons.insert(0, reason)
    return Plan(tuple(actions), "; ".join(reasons))


def _judge(
    snapshot: Snapshot, lane: Lane, vms: Sequence[VmView], pool: Pool, allowed: int
) -> _Verdict:
    demand = snapshot.demand[lane]
    # What workers report outweighs what the machine type promised.
    reported = [vm.slots for vm in vms if vm.phase is not Phase.BOOTING]
    slots = max(1, max(reported, default=pool.slots))
    fleet = sorted(
        (look_ahead(vm, slots, snapshot.boot_s) for vm in vms), key=_worth_keeping, reverse=True
    )
    if not demand.tasks:
        return _wind_down(fleet, demand, snapshot.boot_s)
    if len(fleet) > max(allowed, 0):
        # A waiting parent's VM cannot go before its children have run.
        kept = [o for i, o in enumerate(fleet) if i < allowed or o.vm.waiting_parents]
        return _Verdict("max_instances reached", _names(kept))
    if (count := fewest_takers(fleet, demand)) is not None:
        riders = (o for o in fleet[count:] if o.vm.tasks and o.empty_in_s * outlook.RIDE >= demand.longest_s)
        return _Verdict("the last trials fit on fewer VMs", _names([*fleet[:count], *riders]))
    return _grow(snapshot, fleet, demand, slots, allowed)


def _wind_down(fleet: Sequence[Outlook], demand: Demand, boot_s: float) -> _Verdict:
    busy = [o for o in fleet if _is_busy(o.vm)]
    if demand.behind_builds and busy and all(o.empty_in_s < boot_s for o in busy):
        return _Verdict("trials start as soon as the builds end", _names(fleet))
    return _Verdict("nothing is waiting for a slot", _names(busy))


def _grow(
    snapshot: Snapshot, fleet: Sequence[Outlook], demand: Demand, slots: int, allowed: int
) -> _Verdict:
    boot_s = max(snapshot.boot_s, _SHORTEST_S)
    spare, needed = -demand.tasks, []
    for each in fleet:
        if spare < 0 or _is_busy(each.vm) or demand.behind_builds:
            needed.append(each)
            spare += max(0, len(each.free_in_s) - len(each.vm.tasks))
    if spare >= 0:
        return _Verdict("every trial has a slot", _names(needed))

    limits = [(ceil(-spare / slots), "every trial has a slot")]
    if (first_wave := _first_wave(snapshot, fleet, demand, slots)) is not None:
        limits.append((first_wave - len(fleet), "waiting to see how long trials take"))
    if demand.work_s is not None:
        each_s = max(demand.work_s / demand.tasks, _SHORTEST_S)
        tasks, work_s = left_over(fleet, demand.tasks, each_s, by_s=2 * boot_s)
        worth = min(ceil(tasks / slots), int(work_s / (slots * boot_s)))
        limits.append((max(worth, not fleet), "another VM would work less than it boots"))
        longest_s = max(demand.longest_s, each_s)
        end_s = max([boot_s + longest_s * G, *(min(o.empty_in_s, outlook.WAVES * longest_s) for o in fleet)])
        done = sum(int((end_s - f) / each_s + 1e-9) for o in fleet for f in o.free_in_s if f < end_s)
        per_vm = slots * max(1, int((end_s - boot_s) / each_s))
        if G: limits.append((ceil((demand.tasks - done) / per_vm), "another VM would not end the run sooner"))
    limits.append((allowed - len(fleet), "max_instances reached"))
    more, reason = min(limits, key=lambda limit: limit[0])
    return _Verdict(reason, _names(fleet), max(0, more))


def _first_wave(
    snapshot: Snapshot, fleet: Sequence[Outlook], demand: Demand, slots: int
) -> int | None:
    running = [task.elapsed_s for each in fleet for task in each.vm.tasks]
    rounds = (demand.tasks + len(running)) / (slots * snapshot.max_instances)
    if rounds < RND or (demand.work_s is not None and not demand.unranked):
        return None
    if any(each.vm.age_s >= HOLD * snapshot.boot_s for each in fleet):
        return None
    if not snapshot.has_results and max(running, default=0.0) >= QUIET * snapshot.boot_s:
        return None
    return max(FIRST_WAVE, ceil(snapshot.max_instances * (FIRST_SHARE if rounds < 10 else 1 / 3)))


def _worth_keeping(outlook: Outlook) -> tuple[bool, float, bool, bool, float]:
    vm = outlook.vm
    is_up = vm.phase is not Phase.BOOTING
    return (_is_busy(vm), outlook.empty_in_s, is_up, not _is_leaving(vm), vm.age_s)


def _names(fleet: Sequence[Outlook]) -> frozenset[str]:
    return frozenset(outlook.vm.name for outlook in fleet)


def _is_busy(vm: VmView) -> bool:
    return bool(vm.tasks or vm.waiting_parents)


def _is_leaving(vm: VmView) -> bool:
    return vm.phase in (Phase.DRAINING, Phase.DRAINED)


def _release(vm: VmView, reason: str) -> Iterator[Action]:
    if vm.phase is Phase.READY:
        yield Drain(vm.name, reason)
    elif vm.phase in (Phase.BOOTING, Phase.DRAINED) and not _is_busy(vm):
        yield Delete(vm.name, reason)


def _hindrance(snapshot: Snapshot, pools: Sequence[PoolView]) -> str:
    if not any(view.open for view in pools):
        return "no zone has VMs to give; asking again soon"
    return "max_instances or budget_usd leaves no room for more VMs yet"


def _spread(
    count: int, pools: Sequence[PoolView], vms: Sequence[VmView], reason: str
) -> list[Launch]:
    usable = [view for view in pools if view.open]
    choices = [view.pool for view in usable if not view.troubled] or [v.pool for v in usable]
    have = Counter(vm.pool for vm in vms)
    added: Counter[Pool] = Counter()
    for _ in range(count if choices else 0):
        added[min(choices, key=lambda pool: have[pool] + added[pool])] += 1
    return [Launch(pool, number, reason) for pool, number in added.items()]
