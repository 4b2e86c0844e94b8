"""Runs a case through the production planner, loop and ledger, in the simulation."""

from math import ceil

import msgspec

from benchmarks.scaling.workloads import BOOT_S, MAX_VMS, PATIENCE, SLOTS, ZONES, Case, Outcome
from dispatcher.config import Experiment
from dispatcher.planning.planner import plan
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import Action, AddVms, Delete, Drain, Plan, Planner, RunView, Undrain
from dispatcher.planning.vm_states import TAKING_WORK, VmState
from dispatcher.simulation.scenario import Scenario, Stockout
from dispatcher.simulation.world import World


def run_production(case: Case, *, planner: Planner = plan, one_block: bool = False) -> Outcome:
    """With `one_block` all cells are variants, so the order is shuffled within each repetition."""
    world = World(scenario_of(case, one_block=one_block), seed=case.seed, planner=planner)
    run = world.run(PATIENCE * case.least_finish_s)
    fleet = tuple((moment.at_s, moment.vms, moment.busy_slots) for moment in run.trace)
    return Outcome(run.vm_seconds, run.finish_s, fleet)


def scenario_of(case: Case, *, one_block: bool = False) -> Scenario:
    workload, lifetimes_s = case.workload, case.lifetimes_s()
    experiment = msgspec.convert(
        {
            "experiment": "scaling",
            "command": "true",
            "matrix": {"variant": ["only"], "cell": [str(n) for n in range(workload.cells)]},
            "compare": "cell" if one_block else "variant",
            "trials": workload.trials,
            "expected_duration": case.hint_s,
            "local_experiment": False,
            "max_instances": MAX_VMS,
        },
        Experiment,
    )
    return Scenario(
        experiment=experiment,
        pools=tuple(Pool(zone, "n2d-standard-8", "main", SLOTS, 1.0) for zone in ZONES),
        duration_s=lambda params, number: case.durations_s[int(params["cell"])][number - 1],
        boot_s=BOOT_S,
        lifetime_s=(lambda _: next(lifetimes_s)) if workload.lifetimes else None,
        stockouts=(Stockout(ZONES[0], 0.0, workload.stockout_s),) if workload.stockout_s else (),
    )


def plan_release_when_idle(run: RunView) -> Plan:
    """`baselines.release_when_idle` as a planner, to check the two engines against each other."""
    reason, waiting = "a slot for every trial", run.demand["main"].tasks
    actions: list[Action] = []
    for vm in run.vms:
        if waiting and vm.is_leaving:
            actions.append(Undrain(vm.name, reason))
        elif not waiting and vm.state is VmState.DRAINED:
            actions.append(Delete(vm.name, reason))
        elif not waiting and vm.state in TAKING_WORK and not vm.is_busy:
            actions.append(Drain(vm.name, reason))
    unplaced = waiting - sum(vm.slots - len(vm.tasks) for vm in run.vms)
    if unplaced > 0:
        actions.append(AddVms(run.pools[-1].pool, ceil(unplaced / SLOTS), reason))
    return Plan(tuple(actions), reason)
