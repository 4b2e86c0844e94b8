"""A workload whose prices and supply differ from the table, run with and without advice.

The baselines take no advice, so this compares the dispatcher with itself.
"""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

import msgspec

from benchmarks.scaling.production import scenario_of
from benchmarks.scaling.scarcity import PRICES, SCARCE, STOCKOUT_S
from benchmarks.scaling.table import Row
from benchmarks.scaling.workloads import BOOT_S, PATIENCE, SLOTS, ZONES, Case, draw
from dispatcher.planning.advice import Advice, AdviceByPlace
from dispatcher.planning.pools import MAIN, Pool
from dispatcher.simulation.scenario import Stockout
from dispatcher.simulation.world import World

# The markets differ so much that a sound mean needs many seeds, so each run is small and coarse.
STALE = replace(SCARCE, name="stale-prices", cells=40, trials=5)
VMS, STEP_S = 10, 3.0
# Four Spot prices were 1.62, 1.81, 1.08 and 0.46 times what they had been 16 months earlier.
DRIFT_SIGMA = 0.54
STOCKOUT_CHANCE = 0.2
PREEMPTIONS_PER_HOUR = 0.25
PRICE_NOISE, SCORE_NOISE = 0.1, 0.5

_PLACES = [(zone, name) for name in PRICES for zone in ZONES]


@dataclass(frozen=True)
class _Market:
    prices: Mapping[str, float]
    risks: Mapping[str, float]
    stockout_chances: Mapping[tuple[str, str], float]


def compare_advice(seeds: Sequence[int]) -> dict[str, list[tuple[float, float]]]:
    """Each policy's cost and finish time for each seed, as multiples of their lower bounds."""
    outcomes: dict[str, list[tuple[float, float]]] = {}
    for seed in seeds:
        # A seed has one market and its mirror image, so that lucky guesses cancel out.
        first, second = _run_policies(seed, DRIFT_SIGMA), _run_policies(seed, -DRIFT_SIGMA)
        for policy in first:
            cost, finish = map(
                statistics.geometric_mean, zip(first[policy], second[policy], strict=True)
            )
            outcomes.setdefault(policy, []).append((cost, finish))
    return outcomes


def advice_rows(outcomes: Mapping[str, Sequence[tuple[float, float]]]) -> Iterator[Row]:
    """Geometric means, since the advice changes nothing on many seeds and much on others."""
    for policy, runs in outcomes.items():
        cost, finish = (round(statistics.geometric_mean(x), 4) for x in zip(*runs, strict=True))
        yield Row(STALE.name, policy, cost, finish if finish < math.inf else None)


def render_advice(outcomes: Mapping[str, Sequence[tuple[float, float]]]) -> Iterator[str]:
    yield f"{STALE.name:<28}{'cost':>8}{'finish':>8}   cost x finish, over that with no advice"
    for row in advice_rows(outcomes):
        pairs = zip(outcomes[row.policy], outcomes["no-advice"], strict=True)
        logs = [math.log(math.prod(own) / math.prod(plain)) for own, plain in pairs]
        mean = statistics.fmean(logs)
        line = (
            f"  {row.policy:<26}{row.cost:8.2f}{row.finish or math.inf:8.2f}{math.exp(mean):8.3f}"
        )
        if len(logs) > 1 and any(logs) and math.isfinite(mean):
            error = 2 * statistics.stdev(logs) / math.sqrt(len(logs))
            line += f" ({math.exp(mean - error):.2f} to {math.exp(mean + error):.2f})"
        yield line


def _run_policies(seed: int, sigma: float) -> dict[str, tuple[float, float]]:
    random = Random(f"market {seed}")
    market, unrelated = _draw_market(random, sigma), _draw_market(random, DRIFT_SIGMA)
    empty = [place for place, chance in market.stockout_chances.items() if random.random() < chance]
    noise = _advice_on(unrelated, random)
    policies = {
        "no-advice": {},
        "noisy-advice": _advice_on(market, random),
        "random-scores": {p: msgspec.structs.replace(noise[p], usd_per_hour=None) for p in noise},
        "random-scores-and-prices": noise,
    }
    case = draw(STALE, seed)
    return {policy: _run(case, market, empty, advice) for policy, advice in policies.items()}


def _draw_market(random: Random, sigma: float) -> _Market:
    def drift() -> float:
        return math.exp(sigma * random.gauss())

    return _Market(
        prices={name: price * drift() for name, price in PRICES.items()},
        risks={name: drift() for name in PRICES},
        stockout_chances={place: min(1.0, STOCKOUT_CHANCE * drift()) for place in _PLACES},
    )


def _advice_on(market: _Market, random: Random) -> AdviceByPlace:
    prices = {
        name: usd * random.lognormvariate(0, PRICE_NOISE) for name, usd in market.prices.items()
    }
    advice = {}
    for (zone, name), chance in market.stockout_chances.items():
        rate = PREEMPTIONS_PER_HOUR * market.risks[name] * random.lognormvariate(0, SCORE_NOISE)
        advice[zone, name] = Advice(
            usd_per_hour=prices[name],
            obtainability=max(0.0, 1 - chance * random.lognormvariate(0, SCORE_NOISE)),
            preempted_share=-math.expm1(-rate),  # of VMs that their owners stop after an hour
        )
    return advice


def _run(
    case: Case, market: _Market, empty: Sequence[tuple[str, str]], advice: AdviceByPlace
) -> tuple[float, float]:
    plain = scenario_of(case)
    scenario = replace(
        plain,
        experiment=msgspec.structs.replace(
            plain.experiment, runner_machine_type=tuple(PRICES), max_instances=VMS
        ),
        pools=[Pool(zone, name, MAIN, SLOTS, PRICES[name]) for zone, name in _PLACES],
        stockouts=[Stockout(zone, 0.0, STOCKOUT_S, name) for zone, name in empty],
        risks=market.risks,
        spot_prices={name: [(0.0, price)] for name, price in market.prices.items()},
        advice=lambda _: advice,
        step_s=STEP_S,
    )
    least_s = BOOT_S + max(case.least_vm_seconds / VMS, *map(max, case.durations_s))
    run = World(scenario, seed=case.seed).run(PATIENCE * least_s)
    least_usd = case.least_vm_seconds * min(market.prices.values()) / 3600
    return run.cost_usd / least_usd, (run.finish_s or math.inf) / least_s
