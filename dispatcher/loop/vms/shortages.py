"""Which pools have refused VMs of late, and when to ask them again."""

from collections.abc import Mapping, Sequence

import msgspec

from dispatcher.config.families import family_of
from dispatcher.fleets.protocol import Obstacle
from dispatcher.planning.pools import Pool, region_of
from dispatcher.planning.views import PoolView

FIRST_WAIT_S = 15.0
LONGEST_WAIT_S = 240.0
TROUBLED_FOR_S = 600.0

_TROUBLES = {Obstacle.STOCKOUT: "is out of stock", Obstacle.QUOTA: "has reached a quota"}


class _Shortage(msgspec.Struct):
    obstacle: Obstacle
    at: float
    wait_s: float


class Shortages:
    def __init__(self, pools: Sequence[Pool]) -> None:
        self.notes: dict[str, str] = {}  # kept to the end, to say why a run was slow
        self.unlisted: Mapping[Pool, str] = {}  # closed for as long as that lasts
        self._pools = pools
        self._current: dict[Pool, _Shortage] = {}
        self._delivered: set[Pool] = set()

    def views(self, now: float) -> tuple[PoolView, ...]:
        return tuple(self._view(pool, now) for pool in self._pools)

    def note(self, pool: Pool, obstacle: Obstacle, detail: str, now: float) -> None:
        place = (obstacle is Obstacle.QUOTA and region_of(pool.zone)) or pool.zone
        headline = {
            Obstacle.STOCKOUT: f"stockout: {place} is out of {pool.machine_type} VMs",
            Obstacle.QUOTA: f"quota: {place} allows no more VMs",
            Obstacle.BROKEN: f"VMs in {place} fail to start",
            Obstacle.ERROR: f"{pool.machine_type} VMs in {place} cannot be created",
        }[obstacle]
        self._remember(headline, detail)
        for other in self._pools:
            if not _shares_fate(pool, other, obstacle):
                continue
            before = self._current.get(other)
            if before is None or now - before.at > TROUBLED_FOR_S:
                self._current[other] = _Shortage(obstacle, now, FIRST_WAIT_S)
            elif now >= before.at + before.wait_s:
                wait_s = min(max(2 * before.wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
                self._current[other] = _Shortage(obstacle, now, wait_s)

    def note_unlisted(self, reasons: Mapping[Pool, str]) -> None:
        self.unlisted = reasons
        for pool, reason in reasons.items():
            self._remember(f"VMs in {pool.zone} cannot be listed", reason)

    def note_stuck(self, pool: Pool, detail: str) -> None:
        self._remember(f"a deletion in {pool.zone} is stuck", detail)

    def note_boot(self, pool: Pool, launched_at: float) -> None:
        self._delivered.add(pool)
        if pool in self._current and launched_at > self._current[pool].at:
            del self._current[pool]

    def note_release(self) -> None:
        """One of our own VMs has gone, and so no longer counts against the quota."""
        for shortage in self._current.values():
            if shortage.obstacle is Obstacle.QUOTA:
                shortage.wait_s = 0.0

    def _remember(self, headline: str, detail: str) -> None:
        self.notes.setdefault(headline, f"{headline} ({detail})" if detail else headline)

    def _view(self, pool: Pool, now: float) -> PoolView:
        if pool in self.unlisted:
            return PoolView(pool, open=False, troubled=True, trouble="cannot be listed")
        shortage = self._current.get(pool)
        if shortage is None or now - shortage.at > TROUBLED_FOR_S:
            return PoolView(pool, open=True, troubled=False, has_delivered=pool in self._delivered)
        is_open = now >= shortage.at + shortage.wait_s
        trouble = _TROUBLES.get(shortage.obstacle, "fails to start")
        return PoolView(pool, open=is_open, troubled=True, trouble=trouble)


def _shares_fate(pool: Pool, other: Pool, obstacle: Obstacle) -> bool:
    """A quota holds for a family in a region, and anything else for one type in one zone."""
    if other.spot != pool.spot:
        return False
    if obstacle is not Obstacle.QUOTA:
        return (other.zone, other.machine_type) == (pool.zone, pool.machine_type)
    is_of_family = family_of(other.machine_type) == family_of(pool.machine_type)
    return is_of_family and region_of(other.zone) == region_of(pool.zone)
