"""For one lane: which VMs go on taking work, and how many to add. See docs/scaling.md."""

from collections.abc import Iterable, Iterator, Sequence, Set
from math import ceil, floor

import msgspec

from dispatcher.planning.estimates import remaining_s
from dispatcher.planning.outlook import Outlook, free_spans_s, look_ahead
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import Demand, RunView, VmView

# A run that fills every slot at most this many times starts all its VMs at once. A larger one, to
# which one boot matters less, starts a share of them that falls in proportion, within these bounds.
FULL_START_ROUNDS = 3
SMALLEST_FIRST_WAVE = 16
LEAST_FIRST_SHARE = 1 / 3
# The rest follow once the first VM is this many boots old, or if nothing ends in a fraction of one.
FIRST_WAVE_BOOTS = 4.0
QUIET_BOOTS = 0.125
# One slow task is trusted to hide this many rounds of the others. It may end at any moment.
HIDDEN_ROUNDS = 3

# Slots that fall free within this share of a trial's length count as free together.
TOGETHER = 0.01

_PACKED = "the last trials fit on fewer VMs without ending later"
_NOT_ITS_TURN = "max_instances reached; waiting for its turn"
_SHORTEST_S = 0.001
_ROUNDING = 1e-9


class Sizing(msgspec.Struct, frozen=True):
    reason: str
    takers: frozenset[str]  # any other VM is to be released once it is idle
    more: int = 0


def size_lane(
    run: RunView, demand: Demand, vms: Sequence[VmView], pool: Pool, allowed: int
) -> Sizing:
    """New VMs would be like those of `pool`."""
    # What workers report outweighs what the machine type promised.
    reported: dict[str, int] = {}
    for vm in vms:
        if not vm.is_booting and vm.slots >= reported.get(vm.pool.machine_type, 0):
            reported[vm.pool.machine_type] = max(1, vm.slots)
    slots = reported.get(pool.machine_type, pool.slots)
    outlooks = (
        look_ahead(vm, reported.get(vm.pool.machine_type, vm.pool.slots), run.boot_s) for vm in vms
    )
    fleet = sorted(outlooks, key=_worth_keeping, reverse=True)
    if not demand.tasks:
        return _wind_down(run, fleet, demand, allowed)
    if len(fleet) > allowed or not allowed:
        # A waiting parent's VM cannot go before its children have run.
        kept = (each for n, each in enumerate(fleet) if n < allowed or each.vm.waiting_parents)
        return Sizing("max_instances reached" if allowed else _NOT_ITS_TURN, _names(kept))
    if demand.widest > 1 and (cramped := _cramped(fleet, demand, run.boot_s, allowed)):
        fleet, allowed = (
            [each for each in fleet if each.vm.name not in cramped],
            allowed - len(cramped),
        )
    if takers := _with_a_slot_for_each(fleet, demand):
        return Sizing("every trial has a slot", _names(_pack(fleet, demand) or takers))
    if takers := _pack(fleet, demand):
        return Sizing(_PACKED, _names(takers))
    room = allowed - len(fleet)
    limits = [*_limits(run, fleet, demand, slots), (room, "max_instances reached")]
    more, reason = min(limits, key=lambda limit: limit[0])
    if not any(each.free_in_s for each in fleet):
        more = min(max(more, 1), room)
    if more <= 0 and (takers := _pack(fleet, demand, _end_of_last_round_s(fleet, demand))):
        return Sizing(_PACKED, _names(takers))
    return Sizing(reason, _names(fleet), max(0, more))


def _wind_down(run: RunView, fleet: Sequence[Outlook], demand: Demand, allowed: int) -> Sizing:
    busy = [each for each in fleet if each.vm.is_busy]
    if demand.behind_builds and _builds_end_soon(run):
        return Sizing("trials start as soon as the builds end", _names([*busy, *fleet[:allowed]]))
    return Sizing("nothing is waiting for a slot", _names(busy))


def _builds_end_soon(run: RunView) -> bool:
    if not run.builds:
        # Those of another architecture may be about to start.
        return any(vm.is_booting and run.demand.get(vm.pool.lane, Demand()).tasks for vm in run.vms)
    return all(remaining_s(each.elapsed_s, each.expected_s) < run.boot_s for each in run.builds)


def _cramped(fleet: Sequence[Outlook], demand: Demand, boot_s: float, allowed: int) -> Set[str]:
    """The VMs where a wide task would wait for long, if it can have a place elsewhere.

    A worker keeps such a task until it has the cores, unless it is drained.
    """
    if len(fleet) >= allowed and all(each.vm.tasks for each in fleet):
        return frozenset()
    return _names(
        each
        for each in fleet
        if _vacant_slots(each) and each.free_in_s[: demand.widest][-1] > 2 * boot_s
    )


def _with_a_slot_for_each(fleet: Sequence[Outlook], demand: Demand) -> list[Outlook]:
    """The VMs to keep, if they have a vacant slot for everything that waits."""
    unplaced, kept = demand.tasks, []
    for each in fleet:
        if unplaced > 0 or each.vm.is_busy or demand.behind_builds:
            kept.append(each)
            unplaced -= _vacant_slots(each)
    return kept if unplaced <= 0 else []


def _pack(fleet: Sequence[Outlook], demand: Demand, end_s: float = 0.0) -> list[Outlook]:
    """The fewest VMs that can do all that waits by the time the run ends anyway, if any can.

    A VM with a long task is on the bill until that ends, so its other slots cost nothing.
    """
    if demand.work_s is None or demand.behind_builds or not fleet:
        return []
    work_s, longest_s = demand.work_s, _longest_s(demand)
    end_s = max(end_s, longest_s, fleet[0].empty_in_s)
    if work_s > 2 * end_s * sum([len(each.free_in_s) for each in fleet]):
        return []  # most of a run, and a shortcut only
    for count, each in enumerate(fleet, 1):
        until_s = min(end_s, max(each.empty_in_s, HIDDEN_ROUNDS * longest_s))
        spans_s = [span_s for span_s in free_spans_s([each], until_s) if span_s >= longest_s]
        # On average, half a task's length is left over at the end of a slot.
        work_s -= sum(max(longest_s, span_s - longest_s / 2) for span_s in spans_s)
        if spans_s and work_s <= _ROUNDING * longest_s:
            staying = (other for other in fleet[count:] if other.empty_in_s >= longest_s)
            return [*fleet[:count], *staying]
    return []


def _end_of_last_round_s(fleet: Sequence[Outlook], demand: Demand) -> float:
    """If all that waits is about to start, when it will end. Otherwise 0.

    Slots that fall free together would race for the last trials, and leave one on each VM.
    """
    each_s = (demand.work_s or 0.0) / demand.tasks
    soon_s = sorted(free_s for each in fleet for free_s in each.free_in_s if free_s < each_s / 10)
    return soon_s[demand.tasks - 1] + (1 + TOGETHER) * each_s if len(soon_s) >= demand.tasks else 0


def _limits(
    run: RunView, fleet: Sequence[Outlook], demand: Demand, slots: int
) -> Iterator[tuple[int, str]]:
    """Each is a number of VMs beyond which adding one is pointless, and why."""
    yield ceil((demand.tasks - sum(map(_vacant_slots, fleet))) / slots), "every trial has a slot"
    if (first_wave := _first_wave(run, fleet, demand, slots)) < run.max_instances:
        yield first_wave - len(fleet), "waiting to see how long the first trials take"
    if demand.work_s is None:
        return
    boot_s = max(run.boot_s, _SHORTEST_S)
    each_s, longest_s = max(demand.work_s / demand.tasks, _SHORTEST_S), _longest_s(demand)

    spans_s = free_spans_s(fleet, 2 * boot_s)
    unstarted = demand.tasks - sum([ceil(span_s / each_s) for span_s in spans_s])
    worth = min(ceil(unstarted / slots), floor((demand.work_s - sum(spans_s)) / (slots * boot_s)))
    yield worth, "another VM would work less than it boots"

    hidden_s = min(fleet[0].empty_in_s, HIDDEN_ROUNDS * longest_s) if fleet else 0.0
    end_s = max(boot_s + longest_s, hidden_s)
    late = demand.tasks - sum([int(s / each_s + _ROUNDING) for s in free_spans_s(fleet, end_s)])
    tasks_per_vm = slots * max(1, int((end_s - boot_s) / each_s))
    yield ceil(late / tasks_per_vm), "another VM would not end the run sooner"


def _first_wave(run: RunView, fleet: Sequence[Outlook], demand: Demand, slots: int) -> int:
    """The most VMs to have while the first ones show what the others would be needed for.

    If all trials are short, the others are never started. If only some are, the others begin with
    the long ones alone, which would otherwise be strewn over every VM and keep each on the bill.
    """
    cap, boot_s = run.max_instances, run.boot_s
    is_known = demand.work_s is not None and not demand.unranked
    if is_known or any(each.vm.age_s >= FIRST_WAVE_BOOTS * boot_s for each in fleet):
        return cap
    elapsed_s = [task.elapsed_s for each in fleet for task in each.vm.tasks]
    if not run.has_results and max(elapsed_s, default=0.0) >= QUIET_BOOTS * boot_s:
        return cap
    rounds = (demand.tasks + len(elapsed_s)) / (slots * cap)
    share = max(LEAST_FIRST_SHARE, FULL_START_ROUNDS / rounds)
    return max(SMALLEST_FIRST_WAVE, ceil(share * cap - _ROUNDING))


def _longest_s(demand: Demand) -> float:
    return max(demand.longest_s, (demand.work_s or 0.0) / demand.tasks, _SHORTEST_S)


def _vacant_slots(outlook: Outlook) -> int:
    return max(0, len(outlook.free_in_s) - len(outlook.vm.tasks))


def _worth_keeping(outlook: Outlook) -> tuple[float, bool, bool, bool, float]:
    vm = outlook.vm
    # Of two idle VMs the older stays, since young Spot VMs are preempted more often.
    return (
        outlook.empty_in_s,
        vm.is_busy,
        not vm.is_booting,
        not vm.is_leaving,
        vm.age_s,
    )


def _names(fleet: Iterable[Outlook]) -> frozenset[str]:
    return frozenset([each.vm.name for each in fleet])
