"""`suite` beside `harness`, which runs the whole suite in each trial, on the simulated fleet."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean, geometric_mean

from msgspec import structs

from benchmarks.lifetimes import at_rate
from benchmarks.scaling.workloads import BOOT_S, SLOTS, ZONES
from dispatcher.analysis.result import analyse
from dispatcher.config import Experiment
from dispatcher.config.model import BuildStep
from dispatcher.planning.pools import Pool
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.store.ledger.reader import read_results
from measurer.shared.results import Metrics
from measurer.shared.tasks import TrialTask

PREEMPTIONS_PER_HOUR = 0.25
BUILD_S = 60.0

_Ran = tuple[Metrics, float]  # and its seconds


@dataclass(frozen=True)
class Work:
    title: str
    noise: Sequence[float]  # of each benchmark: the standard deviation of a value's logarithm
    benchmark_s: float
    startup_s: float
    vms: int
    slots: int  # of each VM


@dataclass(frozen=True)
class Figures:
    runs: int  # of single benchmarks, also in blocks that were lost or proved needless
    trials: int
    finish_s: float
    cost_usd: float
    gate: str | None


WORKS = {
    "noisy": Work("31 steady benchmarks and one noisy one", [0.01] * 31 + [0.2], 0.07, 0.01, 1, 2),
    "noisy-pytest": Work(
        "The same, with a start-up of 0.4 s", [0.01] * 31 + [0.2], 0.07, 0.4, 1, 2
    ),
    "fleet": Work("500 benchmarks of 1 s, all steady", [0.01] * 500, 1.0, 0.01, 50, SLOTS),
    "fleet-mixed": Work(
        "500 benchmarks of 1 s, with noise from 0.5% to 8%",
        [0.005 * 16 ** (number / 499) for number in range(500)],
        1.0,
        0.01,
        50,
        SLOTS,
    ),
}


def _scenario(
    work: Work, run_benchmark: Callable[[TrialTask, str], _Ran], *, as_suite: bool
) -> Scenario:
    experiment = Experiment(
        experiment="suite",
        matrix={"revision": ("old", "new")},
        compare="revision",
        baseline="old",
        build=(BuildStep(command="build", per=("revision",)),),
        suite="go" if as_suite else None,
        harness="go",
        trials="auto",
        max_trials=200,
        threshold=0.05,
        gate=True,
        local_experiment=False,
        max_instances=work.vms,
    )
    return Scenario(
        experiment=experiment,
        pools=[Pool(zone, "n2d-standard-8", "main", work.slots, 1.0) for zone in ZONES],
        duration_s=lambda *_: work.startup_s,
        build_s=lambda _: BUILD_S,
        benchmarks=lambda _: [f"Benchmark{number}" for number in range(len(work.noise))],
        run_benchmark=run_benchmark,
        boot_s=BOOT_S,
        lifetime_s=at_rate(PREEMPTIONS_PER_HOUR) if work.vms > 1 else None,
    )


def simulate(work: Work, seed: int, *, as_suite: bool) -> Figures:
    """A gate at 5% on unchanged code."""
    noise = {f"Benchmark{number}": sigma for number, sigma in enumerate(work.noise)}
    runs = 0

    def run_benchmark(task: TrialTask, name: str) -> _Ran:
        nonlocal runs
        runs += 1
        random = Random(f"{seed} {name} {task.params} {task.repetition}")
        return {f"{name} ns/op": 100 * random.lognormvariate(0, noise[name])}, work.benchmark_s

    world = World(_scenario(work, run_benchmark, as_suite=as_suite), seed)
    run = world.run()
    assert run.finish_s is not None, run.status
    assert run.status and run.status.comparisons
    trials = sum(1 for _ in read_results(world.store))
    return Figures(runs, trials, run.finish_s, run.cost_usd, run.status.comparisons.gate)


MEASURES: Mapping[str, Callable[[Figures], float]] = {
    "benchmark runs": lambda figures: figures.runs,
    "trials": lambda figures: figures.trials,
    "seconds to the end": lambda figures: figures.finish_s,
    "cost, in VM-hours": lambda figures: figures.cost_usd,
}


def compare(work: Work, seeds: range) -> None:
    ours, whole = ([simulate(work, s, as_suite=way) for s in seeds] for way in (True, False))
    print(f"{work.title}, {len(seeds)} seeds: `suite`, `harness`, and their ratio")
    for name, of in MEASURES.items():
        ratios = [of(a) / of(b) for a, b in zip(ours, whole, strict=True)]
        print(
            f"  {name}: {fmean(map(of, ours)):,.1f}, {fmean(map(of, whole)):,.1f}, "
            f"{geometric_mean(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )
    passes = (sum(each.gate == "pass" for each in side) for side in (ours, whole))
    print("  gates that passed: {}, {}".format(*passes))


def false_verdicts(seeds: range) -> None:
    """A slow value takes longer, and every attempt draws afresh, so a bias would show."""
    work = Work("", [0.02] * 6, 0.0, 2.0, 3, SLOTS)
    single = mean = 0
    for seed in seeds:
        random = Random(f"values {seed}")

        def run_benchmark(task: TrialTask, name: str, random: Random = random) -> _Ran:
            value = random.lognormvariate(0, 0.1 if task.params["revision"] == "new" else 0.02)
            return {f"{name} ns/op": value}, 4 * value

        scenario = _scenario(work, run_benchmark, as_suite=True)
        experiment = structs.replace(
            scenario.experiment, gate=False, threshold=0.005, max_trials=60
        )
        world = World(replace(scenario, experiment=experiment, lifetime_s=at_rate(10.0)), seed)
        world.run()
        analysis = analyse(load_run_data(world.manifest, world.store, "finished"))
        single += any(test.differs for test in analysis.comparisons)
        mean += any(each.differs for means in analysis.means.values() for each in means)
    print(
        f"Equal medians, one revision five times as noisy: of {len(seeds)} runs, {single} had a "
        f"false verdict on a benchmark, and {mean} on the mean"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="40 times as many for `false`")
    parser.add_argument("--only", choices=[*WORKS, "false"], action="append")
    options = parser.parse_args()
    for name in options.only or [*WORKS, "false"]:
        if name == "false":
            false_verdicts(range(1000, 1000 + 40 * options.runs))
        else:
            compare(WORKS[name], range(1000, 1000 + options.runs))


if __name__ == "__main__":
    main()
