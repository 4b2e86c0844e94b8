"""Which pools have refused VMs of late, and when to ask them again."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.fleets.protocol import Obstacle
from dispatcher.planning.pools import Pool, region_of
from dispatcher.planning.views import PoolView

FIRST_WAIT_S = 15.0
LONGEST_WAIT_S = 240.0
TROUBLED_FOR_S = 600.0


@dataclass
class _Shortage:
    obstacle: Obstacle
    at: float
    wait_s: float


class Shortages:
    def __init__(self, pools: Sequence[Pool]) -> None:
        self.notes: dict[str, str] = {}  # kept to the end, to say why a run was slow
        self._pools = pools
        self._current: dict[Pool, _Shortage] = {}

    def views(self, now: float) -> tuple[PoolView, ...]:
        return tuple(self._view(pool, now) for pool in self._pools)

    def note(self, pool: Pool, obstacle: Obstacle, detail: str, now: float) -> None:
        # A quota holds for the whole region, and a stockout for one zone.
        place = region_of(pool.zone) if obstacle is Obstacle.QUOTA else pool.zone
        headline = {
            Obstacle.STOCKOUT: f"stockout: {place} is out of {pool.machine_type} VMs",
            Obstacle.QUOTA: f"quota: {place} allows no more VMs",
            Obstacle.BROKEN: f"VMs in {place} fail to start",
        }[obstacle]
        self.notes.setdefault(headline, f"{headline} ({detail})" if detail else headline)
        for other in self._pools:
            if other.lane != pool.lane or place not in (other.zone, region_of(other.zone)):
                continue
            before = self._current.get(other)
            if before is None or now - before.at > TROUBLED_FOR_S:
                self._current[other] = _Shortage(obstacle, now, FIRST_WAIT_S)
            elif now >= before.at + before.wait_s:
                wait_s = min(max(2 * before.wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
                self._current[other] = _Shortage(obstacle, now, wait_s)

    def note_boot(self, pool: Pool, launched_at: float) -> None:
        if pool in self._current and launched_at > self._current[pool].at:
            del self._current[pool]

    def note_release(self) -> None:
        """One of our own VMs has gone, and so no longer counts against the quota."""
        for shortage in self._current.values():
            if shortage.obstacle is Obstacle.QUOTA:
                shortage.wait_s = 0.0

    def _view(self, pool: Pool, now: float) -> PoolView:
        shortage = self._current.get(pool)
        if shortage is None or now - shortage.at > TROUBLED_FOR_S:
            return PoolView(pool, open=True, troubled=False)
        return PoolView(pool, open=now >= shortage.at + shortage.wait_s, troubled=True)
