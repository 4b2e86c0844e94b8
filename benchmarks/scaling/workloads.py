"""The eight workloads, and one seed's draw of each, which every policy is then given."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random

from benchmarks.lifetimes import at_rate

SLOTS = 4
MAX_VMS = 50
BOOT_S = 90.0
ZONES = ("us-central1-a", "us-central1-b")
# A run that has taken this many times its lower bound counts as one that does not end.
PATIENCE = 10

Lifetimes = Callable[[Random], float]


@dataclass(frozen=True)
class Workload:
    name: str
    cells: int
    trials: int
    median_s: float
    cell_sigma: float = 0.0  # of the logarithm of a cell's duration
    trial_sigma: float = 0.1  # likewise, of a trial's around its cell's
    lifetimes: Lifetimes | None = None
    hint_error: float | None = None  # None: no hint
    stockout_s: float = 0.0  # of the first zone, from the start


@dataclass(frozen=True)
class Case:
    workload: Workload
    seed: int
    durations_s: tuple[tuple[float, ...], ...]  # by cell and repetition

    @property
    def work_s(self) -> float:
        return sum(map(sum, self.durations_s))

    @property
    def least_vm_seconds(self) -> float:
        return self.work_s / SLOTS

    @property
    def least_finish_s(self) -> float:
        return BOOT_S + max(self.work_s / (SLOTS * MAX_VMS), *map(max, self.durations_s))

    @property
    def hint_s(self) -> float | None:
        """Too long for odd seeds, and too short for even ones."""
        workload = self.workload
        if workload.hint_error is None:
            return None
        mean_s = self.work_s / (workload.cells * workload.trials)
        return mean_s * workload.hint_error ** (1 if self.seed % 2 else -1)

    def lifetimes_s(self) -> Iterator[float]:
        """Of the VMs, in the order in which they come to exist."""
        random, lifetimes = Random(f"lifetimes {self.seed}"), self.workload.lifetimes
        while True:
            yield lifetimes(random) if lifetimes else math.inf


@dataclass(frozen=True)
class Outcome:
    vm_seconds: float
    finish_s: float | None
    fleet: tuple[tuple[float, int, int], ...]  # time, VMs and busy slots


def draw(workload: Workload, seed: int) -> Case:
    random = Random(f"durations {seed}")
    cells_s = [
        workload.median_s * random.lognormvariate(0, workload.cell_sigma)
        for _ in range(workload.cells)
    ]
    durations_s = tuple(
        tuple(
            cell_s * random.lognormvariate(0, workload.trial_sigma) for _ in range(workload.trials)
        )
        for cell_s in cells_s
    )
    return Case(workload, seed, durations_s)


def young_vms_die_sooner(random: Random) -> float:
    """0.18 preemptions an hour in a VM's first hour, and 0.033 after it."""
    hazard = random.expovariate(1.0)
    return 3600 * (hazard / 0.18 if hazard < 0.18 else 1 + (hazard - 0.18) / 0.033)


def workloads(lifetimes: Lifetimes = young_vms_die_sooner) -> tuple[Workload, ...]:
    mixed = Workload("log-normal", 100, 10, 120.0, cell_sigma=1.3)
    # Trials of hours are campaigns that end at a time limit, so they do not vary.
    return (
        Workload("3000x2s", 300, 10, 2.0),
        Workload("1000x10min", 100, 10, 600.0),
        mixed,
        replace(mixed, name="log-normal-preempted", lifetimes=at_rate(0.25)),
        Workload("200x23h-preempted", 20, 10, 23 * 3600.0, trial_sigma=0, lifetimes=at_rate(0.02)),
        replace(mixed, name="log-normal-wrong-hint", hint_error=4.0),
        replace(mixed, name="log-normal-stockout", stockout_s=1200.0),
        Workload("400x2h-lifetimes", 40, 10, 7200.0, trial_sigma=0, lifetimes=lifetimes),
    )
