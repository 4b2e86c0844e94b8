"""An estimate of what the VMs have cost, which errs on the high side."""

import math
from itertools import chain

import msgspec

from dispatcher.loop.ports import Clock
from dispatcher.loop.vms.prices import Prices
from dispatcher.planning.advice import PRICE_PERIOD_S, AdviceByPlace
from dispatcher.planning.pools import Pool
from dispatcher.store.ledger.records import Sampled

MINIMUM_BILLED_S = 60.0
# Held back from the budget, since VMs bill until they are gone.
TEARDOWN_S = 60.0
# By so long after the deadline, the guards that need no dispatcher have removed every VM.
GUARDS_S = 900.0


class _Charge(msgspec.Struct, gc=False):
    pool: Pool
    rate: float  # dollars a second, at the latest price
    since: float
    until: float = math.inf
    correction: float = 0.0  # dollars, for the time that it spent at earlier prices


class Bill:
    """Each VM is charged from the request for it until it is seen to be stopped or gone."""

    def __init__(
        self,
        prices: Prices,
        overhead_per_hour: float,
        last: Sampled | None,
        clock: Clock,
        removed_at: float = math.inf,
    ) -> None:
        """`removed_at` is the date by which the VMs of the `last` sample were gone, if known."""
        self.prices = prices
        self._clock = clock
        self._overhead = overhead_per_hour / 3600
        self._opened_at = clock.now()
        self._open: dict[str, _Charge] = {}
        self._closed: list[_Charge] = []  # a price that is learnt late applies to these too
        self._settled = 0.0
        self._review_prices()
        if last is not None:
            # VMs go on billing while no dispatcher watches, until something removes them.
            until = min(clock.wall(), removed_at, last.gone_by or math.inf)
            unwatched_s = max(0.0, until - last.sample.at)
            self._settled = (last.sample.spend_usd or 0.0) + last.usd_per_hour * unwatched_s / 3600
            since = self._on_clock(last.sample.at)
            for pool in prices.left_running() if last.usd_per_hour else ():
                self._closed.append(_Charge(pool, self._rate(pool), since, since + unwatched_s))

    @property
    def usd_per_hour(self) -> float:
        return 3600 * (self._overhead + sum(charge.rate for charge in self._open.values()))

    def follow(self, advice: AdviceByPlace) -> bool:
        """Charge each new price from the date on which it took effect. Say if there was one."""
        changes = self.prices.follow(advice, self._clock.wall())
        for change in changes:
            changed_at = self._on_clock(change.since)
            for charge in chain(self._open.values(), self._closed):
                if self.prices.of(charge.pool) == change.price:
                    self._reprice(charge, changed_at)
        if changes:
            self._review_prices()
        return bool(changes)

    def open(self, name: str, pool: Pool, now: float) -> None:
        self._open[name] = _Charge(pool, self._rate(pool), now)

    def close(self, name: str, now: float) -> None:
        if charge := self._open.pop(name, None):
            billed_s = max(MINIMUM_BILLED_S, now - charge.since)
            charge.until = charge.since + billed_s
            self._settled += charge.rate * billed_s + charge.correction
            self._closed.append(charge)

    def cancel(self, name: str) -> None:
        """For a VM that never came to exist."""
        self._open.pop(name, None)

    def spend_usd(self, at: float) -> float:
        fleet = sum(
            charge.rate * max(MINIMUM_BILLED_S, at - charge.since) + charge.correction
            for charge in self._open.values()
        )
        return self._settled + fleet + self._overhead * (at - self._opened_at)

    def headroom_usd(self, budget_usd: float, now: float) -> float:
        return budget_usd - self.spend_usd(now + self._reserve_s)

    def affordable_vms(self, budget_usd: float, now: float, boot_s: float) -> int | None:
        """How many more could boot, and be removed again, within the budget. None: any number."""
        if not self._dearest:
            return None
        each_usd = self.start_usd(boot_s)
        return max(0, int(self.headroom_usd(budget_usd, now) / each_usd))

    def start_usd(self, boot_s: float) -> float:
        """What is held back to boot one more VM, and to remove it again."""
        return self._dearest * (boot_s + self._reserve_s)

    def _review_prices(self) -> None:
        prices = [self.prices.of(pool) for pool in self.prices.pools]
        self.is_priced = all(price.usd_per_hour is not None for price in prices)
        self._dearest = max((price.usd_per_hour or 0.0) / 3600 for price in prices)
        # A price of Google's may have doubled since it was last asked for. That time, and the
        # removal after it, would then cost as much again.
        may_change = any(price.source == "google" for price in prices)
        self._reserve_s = TEARDOWN_S + (PRICE_PERIOD_S + TEARDOWN_S) * may_change

    def _rate(self, pool: Pool) -> float:
        """An adopted VM may have no price, and must not be free."""
        usd_per_hour = self.prices.of(pool).usd_per_hour
        return self._dearest if usd_per_hour is None else usd_per_hour / 3600

    def _reprice(self, charge: _Charge, changed_at: float) -> None:
        rise, changed_at = self._rate(charge.pool) - charge.rate, max(changed_at, charge.since)
        charge.rate = self._rate(charge.pool)
        if charge.until < math.inf:
            self._settled += rise * max(0.0, charge.until - changed_at)
        else:
            charge.correction -= rise * (changed_at - charge.since)

    def _on_clock(self, date: float) -> float:
        return date - self._clock.wall() + self._clock.now()
