"""What a run would take if every trial lasted as long as the file expects, and no VM were lost."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.config import Cells, Experiment
from dispatcher.fleets.pace import Pace
from dispatcher.planning.choice import slot_prices
from dispatcher.planning.pools import MAIN, Lanes, Pool
from dispatcher.planning.views import PoolView
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.store.recipe import CellSettings
from measurer.shared.messages import Lane

# The largest run that is simulated as it is. A round is one trial in every slot.
MOST_VMS = 50
MOST_SLOTS = 400
MOST_TRIALS = 2400
MOST_ROUNDS = 100

GROUP_S = 2.0


@dataclass(frozen=True)
class Forecast:
    peak_vms: int
    finish_s: float
    cost_usd: float | None  # None where no price is known
    scaled: bool  # it was worked out from a smaller run of the same shape


def forecast(
    experiment: Experiment,
    pools: Sequence[Pool],
    pace: Pace,
    overhead_per_hour: float = 0.0,
    repetitions: int | None = None,  # by default, the most
) -> Forecast:
    """Builds, `measure`, the budget and the deadline are left out."""
    hints = [s for s in (experiment.expected_duration, experiment.max_total_time) if s is not None]
    if not hints:
        raise ValueError("a forecast needs expected_duration or max_total_time")
    cells = Cells(experiment)
    # Under `trials: auto` a whole block has one slot, as a long trial would.
    in_round = len(cells.combinations) if experiment.is_auto else len(cells)
    trial_s = min(hints) * (1 + experiment.warmup) * len(cells) / in_round
    # A suite's benchmarks are not listed yet, but its groups are short whatever its length.
    groups = math.ceil(trial_s / GROUP_S) if experiment.runs_groups else 1
    trial_s /= groups
    trials = {
        lane: groups * slots * (repetitions or experiment.most_trials)
        for lane, slots in _slots_in_round(experiment, cells, in_round).items()
    }
    used = {lane: _cheapest([pool for pool in pools if pool.lane == lane]) for lane in trials}
    rounds = {lane: math.ceil(trials[lane] / used[lane][0].slots) for lane in trials}
    vms = _share(experiment.max_instances, rounds)
    parts = [_simulate(trials[lane], trial_s, vms[lane], used[lane], pace) for lane in trials]
    finish_s, most = max(part.finish_s for part in parts), experiment.max_instances
    if len(parts) > most:  # they take turns
        busy_s = math.ceil(sum(rounds.values()) / most) * trial_s
        finish_s = busy_s + math.ceil(len(parts) / most) * pace.boot_s
    costs = [part.cost_usd for part in parts]
    overhead_usd = overhead_per_hour * finish_s / 3600
    return Forecast(
        peak_vms=min(most, sum(part.peak_vms for part in parts)),
        finish_s=finish_s,
        cost_usd=None if None in costs else sum(filter(None, costs)) + overhead_usd,
        scaled=any(part.scaled for part in parts),
    )


def _slots_in_round(experiment: Experiment, cells: Cells, tasks: int) -> Mapping[Lane, int]:
    """What one repetition takes of each lane."""
    lanes = Lanes(experiment)
    if len(lanes.machines) == 1 and lanes.has_one_width:
        return {MAIN: tasks}
    settings = CellSettings(experiment)
    slots: Counter[Lane] = Counter()
    for task in cells.combinations if experiment.is_auto else ((c,) for c in range(len(cells))):
        if machines := lanes.machines_for(cells[task[0]]):
            slots[machines.main] += max(settings.width(cells[cell]) for cell in task)
    return slots


def _cheapest(pools: Sequence[Pool]) -> list[Pool]:
    """Those of the type that is asked for first, as the pools of a run with one lane."""
    prices = slot_prices([PoolView(pool, open=True, troubled=False) for pool in pools])
    best = min(pools, key=lambda pool: prices[pool])
    return [replace(pool, lane=MAIN) for pool in pools if pool.machine_type == best.machine_type]


def _share(vms: int, rounds: Mapping[Lane, int]) -> dict[Lane, int]:
    """By their work, since a lane that ends early leaves its VMs' room to the others."""
    shares = dict.fromkeys(rounds, 1)
    for _ in range(min(vms, sum(rounds.values())) - len(rounds)):
        shares[max(rounds, key=lambda lane: rounds[lane] / shares[lane])] += 1
    return shares


def _simulate(trials: int, trial_s: float, vms: int, pools: Sequence[Pool], pace: Pace) -> Forecast:
    # A share of the fleet does that share of the trials, in the same time.
    model_vms = min(vms, MOST_VMS, math.ceil(MOST_SLOTS / pools[0].slots))
    share = math.ceil(trials * model_vms / vms)
    # Fewer and longer trials are the same work.
    slots = model_vms * pools[0].slots
    model_trials = min(share, slots * min(MOST_ROUNDS, math.ceil(MOST_TRIALS / slots)))
    model_trial_s = trial_s * share / model_trials
    experiment = Experiment(
        experiment="forecast",
        trials=model_trials,
        expected_duration=model_trial_s,
        max_instances=model_vms,
        boot_timeout=math.inf,
    )
    scenario = Scenario(
        experiment=experiment,
        pools=pools,
        duration_s=lambda *_: model_trial_s,
        boot_s=pace.boot_s,
        pace=pace,
    )
    run = World(scenario).run(limit_s=math.inf)
    assert run.finish_s is not None, run.status
    model_peak = max(moment.vms for moment in run.trace)
    peak_vms = math.ceil(model_peak * vms / model_vms)
    if model_vms < vms and model_peak < model_vms / 4:
        # So few VMs are too coarse to multiply, but they show that a lower limit changes nothing.
        return _simulate(trials, trial_s, peak_vms, pools, pace)
    is_priced = all(pool.price_per_hour is not None for pool in pools)
    cost_usd = run.cost_usd * vms / model_vms if is_priced else None
    return Forecast(peak_vms, run.finish_s, cost_usd, scaled=model_trials < trials)
