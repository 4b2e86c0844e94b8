"""What an hour of each pool's VMs costs: the file's price, or else Google's, or else the table's.

The ledger keeps every price, so a resumed run knows Google's last one even if Google is silent.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from dispatcher.planning.advice import Advice, AdviceByPlace
from dispatcher.planning.pools import Pool
from dispatcher.store.ledger.records import Priced
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.status import Price


class Prices:
    def __init__(self, pools: Sequence[Pool], ledger: Ledger) -> None:
        self.pools = pools
        self._ledger = ledger
        self._advice: AdviceByPlace = {}
        for pool in pools:
            price = _offline_price(pool)
            last = steps[-1].price if (steps := self._steps(pool)) else None
            keeps_googles = last and last.source == "google" and not pool.price_is_given
            if price != last and (last or price.source) and not keeps_googles:
                ledger.add(Priced(price=price))

    def of(self, pool: Pool) -> Price:
        steps = self._steps(pool)
        return steps[-1].price if steps else _offline_price(pool)

    def advice_on(self, pool: Pool) -> Advice | None:
        return self._advice.get((pool.zone, pool.machine_type)) if pool.spot else None

    def follow(self, advice: AdviceByPlace, wall: float) -> list[Priced]:
        """Take in Google's latest advice, and return the prices that it changes."""
        self._advice, changes = advice, []
        for pool in self.pools:
            said = self.advice_on(pool)
            if said is None or not said.usd_per_hour or pool.price_is_given:
                continue
            before, steps = self.of(pool), self._steps(pool)
            price = replace(before, usd_per_hour=said.usd_per_hour, source="google")
            if price != before:
                since = max(min(said.since, wall), steps[-1].since if steps else 0.0)
                changes.append(Priced(price=price, since=since))
                self._ledger.add(changes[-1])
        return changes

    def mean_per_hour(self, pool: Pool, start: float | None, seconds: float) -> float | None:
        """The mean price over so many seconds from the date `start`."""
        steps = [step for step in self._steps(pool) if step.price.usd_per_hour is not None]
        if len(steps) < 2 or start is None or not seconds:
            return self.of(pool).usd_per_hour
        dates = pairwise([-math.inf, *(step.since for step in steps[1:]), math.inf])
        held_s = (max(0.0, min(until, start + seconds) - max(at, start)) for at, until in dates)
        prices = (step.price.usd_per_hour or 0.0 for step in steps)
        return sum(price * s for price, s in zip(prices, held_s, strict=True)) / seconds

    def left_running(self) -> list[Pool]:
        """The pool of each VM that an earlier dispatcher left running at a price of Google's."""
        pools = {(pool.zone, pool.lane, pool.machine_type): pool for pool in self.pools}
        vms = self._ledger.state.vms.values()
        found = filter(None, (pools.get((vm.zone, vm.lane, vm.machine_type)) for vm in vms))
        return [pool for pool in found if self.of(pool).source == "google"]

    def _steps(self, pool: Pool) -> Sequence[Priced]:
        return self._ledger.state.prices.get((pool.zone, pool.machine_type, pool.spot), ())


def _offline_price(pool: Pool) -> Price:
    is_unknown = pool.price_per_hour is None
    return Price(
        machine_type=pool.machine_type,
        zone=pool.zone,
        spot=pool.spot,
        usd_per_hour=pool.price_per_hour,
        source=None if is_unknown else "file" if pool.price_is_given else "built in",
    )
