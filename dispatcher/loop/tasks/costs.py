"""What a trial cost: the price of its slots for its time. Boots and idle slots are not in it."""

from collections.abc import Sequence

from msgspec.structs import replace

from dispatcher.loop.tasks.routing import Routing
from dispatcher.planning.pools import Pool
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.state import LedgerState


class Costs:
    def __init__(self, pools: Sequence[Pool], routing: Routing, state: LedgerState) -> None:
        self._routing = routing
        self._state = state
        self._slot_prices: dict[tuple[str | None, str | None, str], float] = {
            (pool.zone, pool.machine_type, pool.lane): pool.price_per_hour / pool.slots
            for pool in pools
            if pool.price_per_hour is not None
        }

    def priced(self, result: Result, task: str) -> Result:
        """`task` is the trial, or its block."""
        row = result.row
        if not self._slot_prices or row.wall_s is None:
            return result
        vm = self._state.vms.get(row.host or "")
        lane = vm.lane if vm else self._routing.lane_of(task)
        if (price := self._slot_prices.get((row.zone, row.machine_type, lane))) is None:
            return result
        cost_usd = price * self._routing.width_of(row.trial) * row.wall_s / 3600
        return replace(result, row=replace(row, cost_usd=float(f"{cost_usd:.6g}")))
