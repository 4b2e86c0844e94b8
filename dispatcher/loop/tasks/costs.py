"""What a trial cost: the price of its slots for its time. Boots and idle slots are not in it."""

from msgspec.structs import replace

from dispatcher.loop.tasks.routing import Routing
from dispatcher.loop.vms.prices import Prices
from dispatcher.planning.pools import Pool
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.state import LedgerState


class Costs:
    def __init__(self, prices: Prices, routing: Routing, state: LedgerState) -> None:
        self._routing = routing
        self._state = state
        self._prices = prices
        self._pools: dict[tuple[str | None, str | None, str], Pool] = {
            (pool.zone, pool.machine_type, pool.lane): pool for pool in prices.pools
        }

    def priced(self, result: Result, task: str) -> Result:
        """`task` is the trial, or its block."""
        row = result.row
        if not self._state.prices or row.wall_s is None:
            return result
        vm = self._state.vms.get(row.host or "")
        lane = vm.lane if vm else self._routing.lane_of(task)
        pool = self._pools.get((row.zone, row.machine_type, lane))
        if (
            not pool
            or (price := self._prices.mean_per_hour(pool, row.started_at, row.wall_s)) is None
        ):
            return result
        cost_usd = price / pool.slots * self._routing.width_of(row.trial) * row.wall_s / 3600
        return replace(result, row=replace(row, cost_usd=float(f"{cost_usd:.6g}")))
