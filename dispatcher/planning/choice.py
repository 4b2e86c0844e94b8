"""Which of a lane's pools its next VMs come from."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

import msgspec

from dispatcher.planning.advice import Advice
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import AddVms, Demand, PoolView, RunView, VmView

# Where a price is unknown the file's order decides, as if each type were this much dearer.
_NEXT_IN_LIST = 1.1
_HOPELESS = 50.0
# A pool that Google expects to have no VMs counts as e to this power times as dear. It is low,
# because a refusal costs little time, and the next pool is then asked.
_SCARCITY_WEIGHT = 0.25
# Until a trial has ended, Google's word on preemptions is weighed as if one took so long.
_UNKNOWN_TRIAL_S = 600.0
# After a type's VMs have run for so long, Google's word on its preemptions has half its weight.
_ADVICE_VM_HOURS = 10.0
# VMs are spread over the zones that are at most this many times as bad as the best.
_NEARLY_AS_GOOD = 1.2


class Choice(msgspec.Struct, frozen=True):
    best: Pool
    pools: tuple[Pool, ...]  # of its type, that may be asked now
    note: str = ""  # why that is not the cheapest type


def choose(run: RunView, demand: Demand, views: Sequence[PoolView]) -> Choice:
    usable = [view for view in views if view.open]
    choices = [view for view in usable if not view.troubled] or usable
    prices, doubts = slot_prices(views), _doubts(views, _harm(run, demand))
    at_risk_s = min((demand.work_s or 0.0) / max(1, demand.tasks), run.checkpoint_s)

    def as_seen(view: PoolView) -> float:
        # Work that is done again makes the run both dearer and longer.
        return prices[view.pool] * _stretch(view.preemptions_per_hour, at_risk_s, run.boot_s) ** 2

    def badness(view: PoolView) -> float:
        return as_seen(view) * doubts[view.pool]

    winner = min(choices or views, key=badness)
    best, limit = winner.pool, _NEARLY_AS_GOOD * badness(winner)
    alike = (view for view in choices if view.pool.machine_type == best.machine_type)
    pools = tuple(view.pool for view in alike if badness(view) <= limit)
    cheapest = min(views, key=lambda view: prices[view.pool])
    if not pools or cheapest.pool.machine_type == best.machine_type:
        return Choice(best, pools)
    why = "is preempted too often"
    if cheapest.troubled:
        why = cheapest.trouble
    elif as_seen(cheapest) < as_seen(winner):
        why = "is scarce or often preempted, according to Google"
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


def slot_prices(views: Sequence[PoolView]) -> dict[Pool, float]:
    pools = {view.pool: view.usd_per_hour or view.pool.price_per_hour for view in views}
    if all(pools.values()):
        return {pool: (price or 0.0) / pool.slots for pool, price in pools.items()}
    types = list(dict.fromkeys(pool.machine_type for pool in pools))
    return {pool: _NEXT_IN_LIST ** types.index(pool.machine_type) for pool in pools}


def _harm(run: RunView, demand: Demand) -> float:
    """How much one preemption an hour would hurt this run, from 0 to 1."""
    trial_s = _UNKNOWN_TRIAL_S if demand.work_s is None else demand.work_s / max(1, demand.tasks)
    return min(1.0, 2 * math.log(_stretch(1.0, min(trial_s, run.checkpoint_s), run.boot_s)))


def _doubts(views: Sequence[PoolView], harm: float) -> Mapping[Pool, float]:
    """How much dearer Google's advice makes each pool seem, until the run has seen for itself."""
    advice = [view.advice or Advice() for view in views]
    chances = _over_mean([each.obtainability for each in advice])
    shares = _over_mean([each.preempted_share for each in advice])
    doubts = {}
    for view, chance, share in zip(views, chances, shares, strict=True):
        scarcity = -(max(chances) if view.has_delivered else chance)
        trust = _ADVICE_VM_HOURS / (_ADVICE_VM_HOURS + view.vm_hours)
        doubts[view.pool] = math.exp(_SCARCITY_WEIGHT * scarcity + harm * trust * share)
    return doubts


def _over_mean(scores: Sequence[float | None]) -> list[float]:
    """A pool without a score counts as an average one."""
    known = [score for score in scores if score is not None]
    mean = fmean(known) if known else 0.0
    return [0.0 if score is None else score - mean for score in scores]


def _stretch(preemptions_per_hour: float, at_risk_s: float, boot_s: float) -> float:
    """The time that is paid for, over the time that counts, if preemptions come at random."""
    rate = preemptions_per_hour / 3600
    losses = min(rate * at_risk_s, _HOPELESS)
    return (math.expm1(losses) / losses if losses else 1.0) * (1 + rate * boot_s)
