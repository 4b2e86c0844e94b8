"""How lanes share VMs that are too few for all of them. See docs/scaling.md."""

from collections.abc import Mapping, Sequence

import msgspec

from dispatcher.planning.views import Demand, PoolView, RunView, VmView
from measurer.shared.messages import Lane

# A turn lasts this many boots, or this many of its longest trials, so that changing costs little.
TURN = 10


class LaneView(msgspec.Struct, frozen=True):
    demand: Demand
    pools: Sequence[PoolView]
    vms: Sequence[VmView]

    @property
    def is_troubled(self) -> bool:
        return all(view.troubled for view in self.pools)


def share_vms(
    run: RunView, lanes: Mapping[Lane, LaneView], wanted: Mapping[Lane, int], allowed: int
) -> dict[Lane, int]:
    """The most VMs that each may have: equal shares of what is allowed, or turns."""
    claims = {lane: _claim(lanes[lane], count, run.room) for lane, count in wanted.items()}
    unserved = [lanes[lane] for lane, count in claims.items() if count and not lanes[lane].vms]
    least_begun = min((view.demand.begun for view in unserved), default=1.0)
    is_scarce = sum(map(bool, claims.values())) > allowed

    def precedence(lane: Lane) -> tuple[int, float]:
        view = lanes[lane]
        if not view.vms:
            return 1, view.demand.begun
        if is_scarce and view.demand.begun > least_begun and _has_had_its_turn(view, run.boot_s):
            return 2, min(vm.age_s for vm in view.vms)
        return 0, -len(view.vms)

    order = sorted(claims, key=precedence)
    shares = share_equally(allowed, {lane: claims[lane] for lane in order})
    unmet = {lane: wanted[lane] - shares[lane] for lane in order}
    spare = share_equally(allowed - sum(shares.values()), unmet)
    return {lane: shares[lane] + spare[lane] for lane in order}


def share_equally(total: int, wanted: Mapping[Lane, int]) -> dict[Lane, int]:
    """None gets more than it wants. What does not divide goes to the first."""
    shares = dict.fromkeys(wanted, 0)
    while total > 0 and (short := [lane for lane in wanted if shares[lane] < wanted[lane]]):
        each = max(1, total // len(short))
        for lane in short:
            given = min(each, wanted[lane] - shares[lane], total)
            shares[lane] += given
            total -= given
    return shares


def _claim(view: LaneView, wanted: int, room: int) -> int:
    """Others give up VMs only to a lane that is likely to get them: one, until that has booted."""
    if view.is_troubled:
        return min(wanted, len(view.vms))
    if all(vm.is_booting for vm in view.vms):
        return min(wanted, max(1, len(view.vms) + room))
    return wanted


def _has_had_its_turn(view: LaneView, boot_s: float) -> bool:
    """A lane that is nearly done goes on, since coming back would cost it another boot."""
    work_s, turn_s = view.demand.work_s, TURN * max(boot_s, view.demand.longest_s)
    return (
        work_s is not None
        and work_s > sum(vm.slots for vm in view.vms) * turn_s / 2
        and all(vm.age_s >= turn_s and not vm.waiting_parents for vm in view.vms)
    )
