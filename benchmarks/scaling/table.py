"""Runs every policy on a workload, and sets the results beside each other."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.scaling.baselines import BASELINES
from benchmarks.scaling.cluster import Cluster
from benchmarks.scaling.production import run_production
from benchmarks.scaling.workloads import Case, Outcome

OURS = "dispatcher"


@dataclass(frozen=True)
class Row:
    """Medians over the seeds, each as a multiple of its lower bound."""

    workload: str
    policy: str
    cost: float
    finish: float | None  # None: half of the runs or more did not end

    @property
    def product(self) -> float:
        return math.inf if self.finish is None else self.cost * self.finish


def run_baseline(name: str, case: Case, *, our_order: bool = False) -> Outcome:
    return Cluster(case, our_order=our_order).run(BASELINES[name])


def measure(policy: str, run: Callable[[Case], Outcome], cases: Sequence[Case]) -> Row:
    costs, finishes = [], []
    for case in cases:
        outcome = run(case)
        costs.append(outcome.vm_seconds / case.least_vm_seconds)
        finishes.append((outcome.finish_s or math.inf) / case.least_finish_s)
    cost, finish = round(statistics.median(costs), 4), round(statistics.median(finishes), 4)
    return Row(cases[0].workload.name, policy, cost, finish if finish < math.inf else None)


def compare(cases: Sequence[Case]) -> Iterator[Row]:
    yield measure(OURS, run_production, cases)
    baselines = [measure(name, partial(run_baseline, name), cases) for name in BASELINES]
    yield from baselines
    ordered = partial(run_baseline, best_baseline(baselines).policy, our_order=True)
    yield measure("ablation-best-baseline-our-order", ordered, cases)
    if cases[0].workload.cell_sigma:  # otherwise every order is a shuffled one
        shuffled = partial(run_production, one_block=True)
        yield measure("ablation-our-sizing-shuffled", shuffled, cases)


def best_baseline(rows: Sequence[Row]) -> Row:
    return min((row for row in rows if row.policy in BASELINES), key=lambda row: row.product)


def render(rows: Sequence[Row]) -> Iterator[str]:
    ratios = []
    for workload in dict.fromkeys(row.workload for row in rows):
        own = [row for row in rows if row.workload == workload]
        best = best_baseline(own)
        yield f"{workload:<36}{'cost':>8}{'finish':>8}{'cost x finish, over the best baseline':>40}"
        for row in own:
            ratio = row.product / best.product
            figures = f"{'never':>8}" if row.finish is None else f"{row.finish:8.2f}{ratio:10.3f}"
            yield f"  {row.policy:<34}{row.cost:8.2f}{figures}{'  best' if row is best else ''}"
            if row.policy == OURS:
                ratios.append(ratio)
        yield ""
    mean, worst = statistics.geometric_mean(ratios), max(ratios)
    yield f"{OURS} over the best baseline: geometric mean {mean:.3f}, worst {worst:.3f}"
