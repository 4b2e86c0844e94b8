"""How many VMs to have, and which ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from dispatcher.fleets.protocol import Pool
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


@dataclass(frozen=True)
class Sizing:
    vms: int
    reason: str


def plan(snapshot: Snapshot) -> Plan:
    if snapshot.paused:
        return Plan((), "paused")
    actions: list[Action] = []
    reason = ""
    room = snapshot.room
    for lane in ("fallback", "main"):
        pools = [view for view in snapshot.pools if view.pool.lane == lane]
        if not pools:
            continue
        vms = [vm for vm in snapshot.vms if vm.pool.lane == lane]
        sizing = _size(snapshot, snapshot.demand[lane], vms, pools[0].pool.slots)
        reason = sizing.reason
        ranked = sorted(vms, key=_worth_keeping, reverse=True)
        actions += (Undrain(vm.name, reason) for vm in ranked[: sizing.vms] if _is_leaving(vm))
        actions += _release(ranked[sizing.vms :], reason)
        launches = _spread(min(room, sizing.vms - len(vms)), pools, vms, reason)
        room -= sum(launch.count for launch in launches)
        actions += launches
    return Plan(tuple(actions), reason)


def _size(snapshot: Snapshot, demand: Demand, vms: Sequence[VmView], slots: int) -> Sizing:
    slots = min((vm.slots for vm in vms), default=slots)
    running = sum(len(vm.tasks) for vm in vms)
    limits = [
        Sizing(ceil((demand.tasks + running) / slots), "every trial has a slot"),
        Sizing(snapshot.max_instances, "max_instances reached"),
    ]
    if demand.tasks and demand.work_s is not None:
        worth = max(len(vms), ceil(demand.work_s / (slots * snapshot.boot_s)), 1)
        limits.append(Sizing(worth, "another boot would not pay off"))
    return min(limits, key=lambda limit: limit.vms)


def _worth_keeping(vm: VmView) -> tuple[int, bool, bool, float]:
    return (len(vm.tasks), vm.phase is not Phase.BOOTING, not _is_leaving(vm), vm.age_s)


def _is_leaving(vm: VmView) -> bool:
    return vm.phase in (Phase.DRAINING, Phase.DRAINED)


def _release(vms: Sequence[VmView], reason: str) -> Iterator[Action]:
    for vm in vms:
        if vm.phase in (Phase.BOOTING, Phase.DRAINED):
            yield Delete(vm.name, reason)
        elif vm.phase is Phase.READY:
            yield Drain(vm.name, reason)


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
