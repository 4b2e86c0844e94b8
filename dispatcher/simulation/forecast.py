"""What a run would take if every trial lasted as long as the file expects, and no VM were lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.config import Cells, Experiment
from dispatcher.fleets.pace import Pace
from dispatcher.planning.pools import Lanes, Pool
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World

# The largest run that is simulated as it is. A round is one trial in every slot.
MOST_VMS = 50
MOST_SLOTS = 400
MOST_TRIALS = 2400
MOST_ROUNDS = 100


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
    pools = [pool for pool in pools if pool.lane == Lanes.main]
    cells = Cells(experiment)
    # Under `trials: auto` a whole block has one slot, as a long trial would.
    in_round = len(cells.combinations) if experiment.is_auto else len(cells)
    trials = in_round * (repetitions or experiment.most_trials)
    trial_s = min(hints) * (1 + experiment.warmup) * len(cells) / in_round
    vms = min(experiment.max_instances, math.ceil(trials / pools[0].slots))
    fleet = _simulate(trials, trial_s, vms, pools, pace)
    cost_usd = None
    if fleet.cost_usd is not None:
        cost_usd = fleet.cost_usd + overhead_per_hour * fleet.finish_s / 3600
    return Forecast(fleet.peak_vms, fleet.finish_s, cost_usd, fleet.scaled)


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
