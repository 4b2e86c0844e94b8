"""`trials: auto` on a simulated Spot fleet: its cost beside a fixed count, and false verdicts."""

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from statistics import fmean, geometric_mean

from msgspec.structs import replace

from benchmarks.lifetimes import at_rate
from benchmarks.scaling.workloads import BOOT_S, MAX_VMS, SLOTS, ZONES
from dispatcher.config import Experiment
from dispatcher.planning.pools import Pool
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.statistics.sequential.decisions import Decision
from dispatcher.store.ledger import records
from dispatcher.store.ledger.segments import Listing

BENCHMARKS, SLOWER, TRIAL_S = 40, 4, 30.0
PREEMPTIONS_PER_HOUR = 0.25

Durations = Callable[[Mapping[str, str], int], float]


@dataclass(frozen=True)
class Figures:
    vm_seconds: float
    finish_s: float
    decisions: list[Decision]
    blocks: int  # that were started, also those that were lost or proved needless


def suite(benchmarks: int, vms: int, threshold: float = 0.05) -> Experiment:
    return Experiment(
        experiment="suite",
        matrix={"variant": ("old", "new"), "benchmark": tuple(map(str, range(benchmarks)))},
        compare="variant",
        trials="auto",
        baseline="old",
        max_trials=200,
        threshold=threshold,
        local_experiment=False,
        max_instances=vms,
    )


def simulate(experiment: Experiment, durations: Durations, seed: int) -> Figures:
    scenario = Scenario(
        experiment=experiment,
        pools=[Pool(zone, "n2d-standard-8", "main", SLOTS, 1.0) for zone in ZONES],
        duration_s=durations,
        boot_s=BOOT_S,
        lifetime_s=at_rate(PREEMPTIONS_PER_HOUR),
    )
    world = World(scenario, seed)
    run = world.run()
    assert run.finish_s is not None, run.status
    stored = list(Listing.of(world.store).records())
    decisions = [each.decision for each in stored if isinstance(each, records.Decided)]
    blocks = sum(isinstance(each, records.Began) for each in stored)
    return Figures(run.vm_seconds, run.finish_s, decisions, blocks)


def noise_levels(seed: int) -> list[float]:
    random = Random(f"noise {seed}")
    return [0.005 * math.exp(random.uniform(0, math.log(16))) for _ in range(BENCHMARKS)]


def cost(seeds: range, vms: int) -> None:
    """The fixed count is the least with which the same test decides as many, on the same values."""
    costs, finishes, counts, pairs, read = [], [], [], [], []
    for seed in seeds:
        sigmas = noise_levels(seed)

        def duration_s(
            params: Mapping[str, str],
            repetition: int,
            seed: int = seed,
            sigmas: list[float] = sigmas,
        ) -> float:
            number, variant = int(params["benchmark"]), params["variant"]
            noise = Random(f"{seed} {number} {variant} {repetition}").lognormvariate(
                0, sigmas[number]
            )
            return TRIAL_S * noise * (1.1 if variant == "new" and number < SLOWER else 1.0)

        auto = simulate(suite(BENCHMARKS, vms), duration_s, seed)
        count = max(decision.pairs for decision in auto.decisions)
        fixed = simulate(replace(suite(BENCHMARKS, vms), trials=count), duration_s, seed)
        costs.append(auto.vm_seconds / fixed.vm_seconds)
        finishes.append(auto.finish_s / fixed.finish_s)
        counts.append(count)
        pairs.append(auto.blocks / BENCHMARKS)
        unclosed = 200 * (BENCHMARKS - len(auto.decisions))
        read.append((sum(decision.pairs for decision in auto.decisions) + unclosed) / BENCHMARKS)
    print(
        f"{len(seeds)} seeds on at most {vms} VMs, over the least fixed count that decides as many:"
    )
    for name, ratios in (("cost", costs), ("finish time", finishes)):
        print(f"  {name}: {geometric_mean(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})")
    print(f"  blocks for each benchmark: {fmean(pairs):.1f} started, {fmean(read):.1f} read")
    print(f"  the fixed count: {fmean(counts):.0f}")


def false_verdicts(seeds: range, vms: int, benchmarks: int, threshold: float) -> None:
    """Every attempt draws afresh, so a bias from losing long blocks would show."""
    wrong = 0
    for seed in seeds:
        random, sigmas = Random(f"values {seed}"), noise_levels(seed)

        def duration_s(
            params: Mapping[str, str], _: int, random: Random = random, sigmas: list[float] = sigmas
        ) -> float:
            sigma = sigmas[int(params["benchmark"])] * (5 if params["variant"] == "new" else 1)
            return TRIAL_S * random.lognormvariate(0, sigma)

        decisions = simulate(suite(benchmarks, vms, threshold), duration_s, seed).decisions
        wrong += any(decision.verdict in ("better", "worse") for decision in decisions)
    print(
        f"Equal medians, one variant five times as noisy, {benchmarks} benchmarks at "
        f"{threshold:.1%}: {wrong} of {len(seeds)} runs had a false verdict"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.auto_fleet", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument(
        "--runs", type=int, default=20, help="for the cost; five times as many else"
    )
    parser.add_argument("--vms", type=int, default=MAX_VMS)
    parser.add_argument("--only", choices=["cost", "false"])
    options = parser.parse_args()
    first, runs = options.first_seed, options.runs
    if options.only != "false":
        cost(range(first, first + runs), options.vms)
    if options.only != "cost":
        false_verdicts(range(first, first + 5 * runs), options.vms, BENCHMARKS, 0.05)
        # Alone and with no early `within threshold`, a comparison has the most chances to err.
        false_verdicts(range(first, first + 25 * runs), options.vms, 1, 0.005)


if __name__ == "__main__":
    main()
