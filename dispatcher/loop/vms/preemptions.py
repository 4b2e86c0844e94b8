"""How often the Spot VMs of each machine type have been preempted of late."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from dispatcher.planning.pools import Pool

# What was seen fades, so that a type which was given up is tried again.
HALF_LIFE_S = 3 * 3600.0
# This many may be bad luck, and count for nothing.
EXCUSED = 2


class Preemptions:
    def __init__(self, now: float) -> None:
        self._counts: dict[str, float] = defaultdict(float)
        self._vm_hours: dict[str, float] = defaultdict(float)
        self._watched_at = now

    def watch(self, vms: Iterable[Pool], now: float) -> None:
        """Take in the pool of each VM that has lived since the last call."""
        gap_s, self._watched_at = now - self._watched_at, now
        for by_type in (self._counts, self._vm_hours):
            for machine_type in by_type:
                by_type[machine_type] *= 0.5 ** (gap_s / HALF_LIFE_S)
        for machine_type, count in Counter(vm.machine_type for vm in vms if vm.spot).items():
            self._vm_hours[machine_type] += count * gap_s / 3600

    def note(self, pool: Pool) -> None:
        self._counts[pool.machine_type] += pool.spot

    def vm_hours(self, pool: Pool) -> float:
        return self._vm_hours[pool.machine_type]

    def per_hour(self, pool: Pool) -> float:
        hours = self._vm_hours[pool.machine_type]
        if not pool.spot or not hours:
            return 0.0
        return max(0.0, self._counts[pool.machine_type] - EXCUSED) / hours
