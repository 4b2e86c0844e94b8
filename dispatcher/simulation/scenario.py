"""The truth about a simulated run, which the dispatcher has to find out for itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from dispatcher.config import Experiment
from dispatcher.fleets.pace import CLOUD_PACE, Pace
from dispatcher.planning.advice import AdviceByPlace
from dispatcher.planning.pools import Pool
from measurer.shared.results import Metrics, Outcome
from measurer.shared.tasks import Task, TrialTask


@dataclass(frozen=True)
class Stockout:
    zone: str
    from_s: float
    until_s: float
    machine_type: str | None = None  # None: every type

    def hits(self, pool: Pool, now: float) -> bool:
        is_of_type = self.machine_type in (None, pool.machine_type)
        return is_of_type and self.zone == pool.zone and self.from_s <= now < self.until_s


@dataclass(frozen=True, kw_only=True)
class Scenario:
    experiment: Experiment
    pools: Sequence[Pool]
    duration_s: Callable[[Mapping[str, str], int], float]  # by a cell's axes and the repetition
    fails: Callable[[Task], bool] = lambda task: False
    # The axes of the children that a trial spawns halfway through, and waits for.
    children: Callable[[TrialTask], Sequence[dict[str, str]]] = lambda task: ()
    build_s: Callable[[Mapping[str, str]], float] = lambda params: 1.0
    measure_s: float = 1.0
    # For a `suite` or a `harness`: what the build with these axes has, and the metrics and seconds
    # of one run of a benchmark. `duration_s` is then the start-up of a process.
    benchmarks: Callable[[Mapping[str, str]], Sequence[str]] = lambda params: ()
    run_benchmark: Callable[[TrialTask, str], tuple[Metrics, float]] = lambda task, name: ({}, 0.0)
    # For layouts: adds a build's native programs to its outcome, and multiplies `duration_s`.
    with_programs: Callable[[Mapping[str, str], Outcome], Outcome] = lambda params, outcome: outcome
    slowness: Callable[[TrialTask], float] = lambda task: 1.0

    boot_s: float = 90.0
    boot_spread: float = 0.0  # a boot may take this share more or less
    boots: bool = True  # if not, no worker ever comes up
    delete_s: float = 0.0
    lifetime_s: Callable[[Random], float] | None = None  # of a Spot VM
    risks: Mapping[str, float] = field(default_factory=dict)  # divides a machine type's lifetimes
    stockouts: Sequence[Stockout] = ()
    quota: int | None = None  # in VMs
    family_quotas: Mapping[str, int] = field(default_factory=dict)
    # By machine type, each true Spot price and the time from which it replaces the pools' own.
    spot_prices: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    advice: Callable[[float], AdviceByPlace] = lambda now: {}
    overhead_per_hour: float = 0.0
    orphan_s: float = 600.0
    pace: Pace = CLOUD_PACE

    step_s: float = 1.0  # between ticks, while anything is going on
    skip_idle: bool = True

    def cost_usd(self, pool: Pool, from_s: float, until_s: float) -> float:
        """What one VM truly costs for that time."""
        price = pool.price_per_hour or 0.0
        dollar_s = price * (until_s - from_s)
        for at_s, new in self.spot_prices.get(pool.machine_type, ()) if pool.spot else ():
            dollar_s += (new - price) * max(0.0, until_s - max(from_s, at_s))
            price = new
        return dollar_s / 3600
