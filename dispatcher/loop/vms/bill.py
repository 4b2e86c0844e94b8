"""An estimate of what the VMs have cost, which errs on the high side."""

import math
from collections.abc import Sequence

from dispatcher.loop.ports import Clock
from dispatcher.planning.pools import Pool
from dispatcher.store.ledger.records import Sampled

MINIMUM_BILLED_S = 60.0
# Held back from the budget, since VMs bill until they are gone.
TEARDOWN_S = 60.0
# By so long after the deadline, the guards that need no dispatcher have removed every VM.
GUARDS_S = 900.0


class Bill:
    """Each VM is charged from the request for it until it is seen to be stopped or gone."""

    def __init__(
        self,
        pools: Sequence[Pool],
        overhead_per_hour: float,
        last: Sampled | None,
        clock: Clock,
        removed_at: float = math.inf,
    ) -> None:
        """`removed_at` is the date by which the VMs of the `last` sample were gone, if known."""
        prices = [pool.price_per_hour for pool in pools]
        self.is_priced = None not in prices
        self._dearest = max((price or 0.0) / 3600 for price in prices)
        self._overhead = overhead_per_hour / 3600
        self._opened_at = clock.now()
        self._open: dict[str, tuple[float, float]] = {}  # since when, and dollars a second
        self._settled = 0.0
        if last is not None:
            # VMs go on billing while no dispatcher watches, until something removes them.
            until = min(clock.wall(), removed_at, last.gone_by or math.inf)
            unwatched_s = max(0.0, until - last.sample.at)
            self._settled = (last.sample.spend_usd or 0.0) + last.usd_per_hour * unwatched_s / 3600

    @property
    def usd_per_hour(self) -> float:
        return 3600 * (self._overhead + sum(rate for _, rate in self._open.values()))

    def open(self, name: str, pool: Pool, now: float) -> None:
        self._open[name] = (now, (pool.price_per_hour or 0.0) / 3600)

    def close(self, name: str, now: float) -> None:
        since, rate = self._open.pop(name, (now, 0.0))
        self._settled += rate * max(MINIMUM_BILLED_S, now - since)

    def cancel(self, name: str) -> None:
        """For a VM that never came to exist."""
        self._open.pop(name, None)

    def spend_usd(self, at: float) -> float:
        fleet = sum(rate * max(MINIMUM_BILLED_S, at - since) for since, rate in self._open.values())
        return self._settled + fleet + self._overhead * (at - self._opened_at)

    def headroom_usd(self, budget_usd: float, now: float) -> float:
        return budget_usd - self.spend_usd(now + TEARDOWN_S)

    def affordable_vms(self, budget_usd: float, now: float, boot_s: float) -> int | None:
        """How many more could boot, and be removed again, within the budget. None: any number."""
        if not self._dearest:
            return None
        each_usd = self._dearest * (boot_s + TEARDOWN_S)
        return max(0, int(self.headroom_usd(budget_usd, now) / each_usd))
