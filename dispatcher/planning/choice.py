"""Which of a lane's pools its next VMs come from."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from dispatcher.planning.pools import Pool
from dispatcher.planning.views import AddVms, Demand, PoolView, RunView, VmView

# Where a price is unknown the file's order decides, as if each type were this much dearer.
_NEXT_IN_LIST = 1.1
_HOPELESS = 50.0


class Choice(msgspec.Struct, frozen=True):
    best: Pool
    pools: tuple[Pool, ...]  # of its type, that may be asked now
    note: str = ""  # why that is not the cheapest type


def choose(run: RunView, demand: Demand, views: Sequence[PoolView]) -> Choice:
    usable = [view for view in views if view.open]
    choices = [view for view in usable if not view.troubled] or usable
    prices = slot_prices([view.pool for view in views])
    at_risk_s = min((demand.work_s or 0.0) / max(1, demand.tasks), run.checkpoint_s)

    def badness(view: PoolView) -> float:
        # Work that is done again makes the run both dearer and longer.
        return prices[view.pool] * _stretch(view.preemptions_per_hour, at_risk_s, run.boot_s) ** 2

    best = min(choices or views, key=badness).pool
    pools = tuple(view.pool for view in choices if view.pool.machine_type == best.machine_type)
    cheapest = min(views, key=lambda view: prices[view.pool])
    if not pools or cheapest.pool.machine_type == best.machine_type:
        return Choice(best, pools)
    why = cheapest.trouble if cheapest.troubled else "is preempted too often"
    return Choice(
        best, pools, f"{cheapest.pool.machine_type} {why}, so {best.machine_type} is used"
    )


def spread(count: int, pools: Sequence[Pool], vms: Sequence[VmView], reason: str) -> list[AddVms]:
    """Even out the zones, since Spot VMs of one zone tend to be preempted together."""
    if not count or not pools:
        return []
    have = Counter(vm.pool for vm in vms)
    added: Counter[Pool] = Counter()
    for _ in range(count):
        added[min(pools, key=lambda pool: have[pool] + added[pool])] += 1
    return [AddVms(pool, number, reason) for pool, number in added.items()]


def slot_prices(pools: Sequence[Pool]) -> dict[Pool, float]:
    if all(pool.price_per_hour for pool in pools):
        return {pool: (pool.price_per_hour or 0.0) / pool.slots for pool in pools}
    types = list(dict.fromkeys(pool.machine_type for pool in pools))
    return {pool: _NEXT_IN_LIST ** types.index(pool.machine_type) for pool in pools}


def _stretch(preemptions_per_hour: float, at_risk_s: float, boot_s: float) -> float:
    """The time that is paid for, over the time that counts, if preemptions come at random."""
    rate = preemptions_per_hour / 3600
    losses = min(rate * at_risk_s, _HOPELESS)
    return (math.expm1(losses) / losses if losses else 1.0) * (1 + rate * boot_s)
