"""A workload whose cheapest machine type fails it, run with that type alone and with a list.

The baselines know one type, so this compares the dispatcher with itself.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from benchmarks.lifetimes import at_rate
from benchmarks.scaling.production import scenario_of
from benchmarks.scaling.table import Row
from benchmarks.scaling.workloads import PATIENCE, SLOTS, ZONES, Case, Workload, draw
from dispatcher.planning.pools import MAIN, Pool
from dispatcher.simulation.scenario import Stockout
from dispatcher.simulation.world import World

SCARCE = Workload("scarce-type", 100, 10, 120.0, cell_sigma=1.3, lifetimes=at_rate(0.25))
PRICES = {"n2d-standard-8": 1.0, "c3-standard-8": 1.2, "n2-standard-8": 1.4}
STOCKOUT_S = 1200.0
RISK = 5.0

_CHEAPEST = next(iter(PRICES))
_POLICIES = {"dispatcher-one-type": (_CHEAPEST,), "dispatcher-three-types": tuple(PRICES)}


def compare_lists(seeds: Sequence[int]) -> Iterator[Row]:
    """Cost is in dollars, over the least that the work could cost on the cheapest type."""
    for policy, types in _POLICIES.items():
        costs, finishes = zip(*(_run(draw(SCARCE, seed), types) for seed in seeds), strict=True)
        cost, finish = round(statistics.median(costs), 4), round(statistics.median(finishes), 4)
        yield Row(SCARCE.name, policy, cost, finish if finish < math.inf else None)


def render_lists(one: Row, three: Row) -> Iterator[str]:
    yield f"{SCARCE.name:<36}{'cost':>8}{'finish':>8}"
    for row in one, three:
        yield f"  {row.policy:<34}{row.cost:8.2f}{row.finish or math.inf:8.2f}"
    yield f"cost x finish with three types, over that with one: {three.product / one.product:.3f}"


def _run(case: Case, types: tuple[str, ...]) -> tuple[float, float]:
    plain = scenario_of(case)
    scenario = replace(
        plain,
        experiment=msgspec.structs.replace(plain.experiment, runner_machine_type=types),
        pools=[Pool(zone, name, MAIN, SLOTS, PRICES[name]) for name in types for zone in ZONES],
        stockouts=[Stockout(zone, 0.0, STOCKOUT_S, _CHEAPEST) for zone in ZONES],
        risks={_CHEAPEST: RISK},
    )
    run = World(scenario, seed=case.seed).run(PATIENCE * case.least_finish_s)
    least_usd = case.least_vm_seconds * PRICES[_CHEAPEST] / 3600
    return run.cost_usd / least_usd, (run.finish_s or math.inf) / case.least_finish_s
