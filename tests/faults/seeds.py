"""From a seed: a small experiment, the faults that it meets, and the verdict on the run."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from random import Random

import msgspec

from benchmarks.lifetimes import at_rate
from dispatcher.config import BuildStep, CellSettings, Experiment
from dispatcher.planning.advice import PRICE_PERIOD_S, Advice, AdviceByPlace
from dispatcher.planning.pools import Lanes, Pool
from dispatcher.simulation.scenario import Scenario, Stockout
from measurer.shared.messages import Lane
from measurer.shared.results import Metrics
from measurer.shared.tasks import TrialTask
from tests.faults.audit import Violation
from tests.faults.world import Faults, FaultyWorld

FAULTS_S = 60.0
LONGEST_INCIDENT_S = 30.0
LIMIT_S = 3000.0
ZONES = ("region-a", "region-b")
TYPE_LISTS = (("n2d-a",), ("c3-a",), ("t2a-a",), ("n2d-a", "c3-a", "n2d-b"), ("t2a-a", "c4a-a"))


def run_seed(seed: int) -> FaultyWorld:
    """Raises `Violation`. A seed always gives the same run.

    Every third has `trials: auto`, every fourth has several machine types, and in every fifth
    the Spot prices change. Two in nine are a `suite`, half of them with `trials: auto`.
    With `trials: auto` and builds, layouts vary.
    """
    random = Random(f"scenario {seed}")
    scenario = _scenario(random)
    if seed % 3 == 2:
        scenario = _with_auto(scenario, random)
    if seed % 4 == 3:
        scenario = _with_types(scenario, Random(f"types {seed}"))
    if seed % 5 == 4:
        scenario = _with_changing_prices(scenario, Random(f"prices {seed}"))
    if seed % 9 in (4, 8):
        scenario = _as_a_suite(scenario, Random(f"suite {seed}"))
    if scenario.experiment.is_auto and scenario.experiment.build:
        scenario = _with_layouts(scenario, Random(f"layouts {seed}"))
    world = FaultyWorld(scenario, seed, _faults(random))
    for _ in range(random.randrange(12)):
        name = random.choice(list(INCIDENTS))
        world.clock.at(random.uniform(0, FAULTS_S), partial(_strike, world, name))
    world.run(LIMIT_S)
    while world.status and world.status.reason == "stopped on request":
        world.run_again()
        world.run(LIMIT_S)
    assert world.status
    is_at_limit = world.status.reason.startswith(("out of budget", "the deadline was reached"))
    if world.status.state != "finished" and not is_at_limit:
        raise Violation(f"seed {seed}: the run stopped: {world.status.reason}")
    return world


def is_found(finding: str, seeds: Iterable[int]) -> bool:
    """Whether a seed gives a violation that matches. One fault may show in several ways."""
    for seed in seeds:
        try:
            run_seed(seed)
        except Violation as violation:
            if re.search(finding, str(violation)):
                return True
    return False


def _scenario(random: Random) -> Scenario:
    def sometimes(chance: float) -> bool:
        return random.random() < chance

    is_short, slots = sometimes(0.2), random.randint(1, 3)
    cells = random.randint(1, 3)
    seconds = [
        random.uniform(0.02, 0.2) if is_short else random.uniform(1, 15) for _ in range(cells)
    ]
    steps = (BuildStep(command="shared"), BuildStep(command="own", per=("cell",)))
    experiment = Experiment(
        experiment="faults",
        matrix={"cell": tuple(map(str, range(cells)))},
        trials=random.randint(5, 60) if is_short else random.randint(1, 7),
        build=steps if sometimes(0.2) else (),
        snapshot=("corpus",) if sometimes(0.1 if is_short else 0.5) else (),
        measure="measure" if sometimes(0.7) else None,
        checkpoint=("corpus",) if sometimes(0.5) else (),
        snapshot_period=4.0,
        retries=random.randrange(2),
        expected_duration=random.choice([None, 100.0]),
        local_experiment=False,
        max_instances=random.randint(1, 4),
        on_demand_fallback=random.choice([0.0, 0.5]),
        worker_timeout=12.0,
        boot_timeout=40.0,
        budget_usd=random.uniform(0.03, 0.12) if sometimes(0.2) else None,
        deadline=random.uniform(10, 100) if sometimes(0.05) else None,
    )
    lanes: list[Lane] = ["main", "fallback"] if experiment.on_demand_fallback else ["main"]
    # Ids end in a repetition, a snapshot's index or a digest, so any kind of task may fail.
    failing, parent = random.choice("0123456789abcdef"), str(random.randrange(4 * cells))
    return Scenario(
        experiment=experiment,
        pools=[
            Pool(zone, "machine", lane, slots, 1.0 if lane == "main" else 2.0, spot=lane == "main")
            for lane in lanes
            for zone in ZONES[: 1 + slots % 2]
        ],
        duration_s=lambda params, repetition: (
            seconds[int(params["cell"]) % cells] + repetition / 100
        ),
        fails=lambda task: task.number <= 2 and task.id.endswith(failing),
        children=lambda task: (
            [{"cell": "0"}, {"cell": "99"}][task.depth :]
            if task.params["cell"] == parent and task.repetition == 1
            else []
        ),
        boot_s=random.uniform(1, 6),
        boot_spread=0.5,
        delete_s=random.choice([0.0, 3.0]),
        lifetime_s=at_rate(40.0) if sometimes(0.3) else None,
        stockouts=[Stockout(z, 0, random.uniform(0, FAULTS_S)) for z in ZONES if sometimes(0.1)],
        quota=random.randint(1, 3) if sometimes(0.15) else None,
        overhead_per_hour=0.2,
        orphan_s=25.0,
        step_s=random.choice([0.5, 1.0, 1.0]),
    )


def _with_auto(scenario: Scenario, random: Random) -> Scenario:
    """Each cell becomes a combination, with variants that close early, late or never."""
    factors = {"base": 1.0, "slow": 1.5, "same": 1.0, "near": 1.04}
    variants = ("base", *random.sample(list(factors)[1:], random.randint(1, 2)))
    steps = (BuildStep(command="shared"), BuildStep(command="own", per=("variant", "cell")))
    experiment = msgspec.structs.replace(
        scenario.experiment,
        matrix={"variant": variants, **scenario.experiment.matrix},
        trials="auto",
        compare="variant",
        baseline="base",
        max_trials=random.choice([3, 14, 25]),
        threshold=0.05,
        gate=random.random() < 0.5,
        build=steps if scenario.experiment.build else (),
        snapshot=(),
        checkpoint=(),
        measure=None,
    )
    noise, sigma = Random(random.random()), random.choice([0.001, 0.03])
    return replace(
        scenario,
        experiment=experiment,
        duration_s=lambda params, _: (
            scenario.duration_s(params, 1)
            / 3
            * factors[params["variant"]]
            * noise.lognormvariate(0, sigma)
        ),
    )


def _as_a_suite(scenario: Scenario, random: Random) -> Scenario:
    """Benchmarks close early, late or never, and some are new, gone or broken in a variant."""
    before, names = scenario.experiment, [f"b{n}" for n in range(random.randint(1, 6))]
    experiment = msgspec.structs.replace(
        before,
        suite="go",
        harness="go",
        build=before.build or (BuildStep(command="own", per=tuple(before.matrix)),),
        snapshot=(),
        checkpoint=(),
        measure=None,
        max_trials=before.max_trials and random.choice([3, 20, 32]),
        expected_duration=None,
    )
    lacking = {variant: random.choice([*names[1:], *[""] * 6]) for variant in ("base", "slow")}
    sigmas = {name: random.choice([0.001, 0.001, 0.05]) for name in names}
    seconds = {name: random.choice([0.02, 0.02, 0.5]) for name in names}
    broken = random.choice(names * 2 + [""] * 20)

    def run_benchmark(task: TrialTask, name: str) -> tuple[Metrics, float]:
        is_slow = task.params.get("variant") == "slow"
        if is_slow and name == broken:
            return {f"{name} error": "panic"}, 0.0
        value = random.lognormvariate(0.4 * (is_slow and name == "b0"), sigmas[name])
        return {f"{name} ns/op": value}, seconds[name]

    return replace(
        scenario,
        experiment=experiment,
        duration_s=lambda *_: 0.05,
        benchmarks=lambda params: [n for n in names if n != lacking.get(params.get("variant", ""))],
        run_benchmark=run_benchmark,
    )


def _with_layouts(scenario: Scenario, random: Random) -> Scenario:
    """Linking is quick or slow, and half of all layouts may be slow ones."""
    link_s, slow = random.choice([0.001, 0.001, 4.0]), random.choice([1.0, 1.3])
    return replace(
        scenario,
        with_programs=lambda _, built: msgspec.structs.replace(
            built, relinked=("program",), link_s=link_s
        ),
        slowness=lambda task: slow ** ((task.layout_seed or 0) % 2),
    )


def _with_types(scenario: Scenario, random: Random) -> Scenario:
    """An axis gives each cell one type or a list. Types differ in slots, price and supply."""
    lists = random.sample(TYPE_LISTS, random.randint(1, 3))
    values = {str(n): CellSettings(runner_machine_type=types) for n, types in enumerate(lists)}
    before, widest = scenario.experiment, random.choice([1, 1, 2])
    experiment = msgspec.structs.replace(
        before,
        matrix={**before.matrix, "machine": tuple(values)},
        settings={"machine": values, "cell": {"1": CellSettings(runner_num_cpu_cores=widest)}},
        compare=before.compare or random.choice(["cell", "machine"]),
        trials=before.trials if before.trials == "auto" else math.ceil(before.trials / len(lists)),
        build=before.build or (BuildStep(command="own", per=("cell",)),) * random.randrange(2),
    )
    types = sorted({name for each in lists for name in each})
    shapes = {name: (random.randint(widest, 3), random.uniform(0.5, 1.5)) for name in types}
    zones = sorted({pool.zone for pool in scenario.pools})
    pools = [
        Pool(zone, name, lane, shapes[name][0], shapes[name][1] * (1 if spot else 2), spot)
        for machines in Lanes(experiment).machines
        for lane, spot in ((machines.main, True), (machines.fallback, False))
        for name in machines.types
        for zone in zones
        if lane
    ]
    scarce, until_s = random.choice(types), random.choice([0, random.uniform(0, FAULTS_S)])
    return replace(
        scenario,
        experiment=experiment,
        pools=pools,
        children=lambda task: [{**task.params, **own} for own in scenario.children(task)],
        build_s=lambda params: 1.0 + 6 * (params.get("cell") == "0"),
        stockouts=[*scenario.stockouts, *(Stockout(zone, 0, until_s, scarce) for zone in zones)],
        family_quotas={"n2d": 1} if random.random() < 0.3 else {},
    )


def _with_changing_prices(scenario: Scenario, random: Random) -> Scenario:
    """Prices start away from the table and change once. The advice is late, and its scores lie."""
    spot = [pool for pool in scenario.pools if pool.spot]
    prices = {}
    for pool in spot:
        first = (pool.price_per_hour or 0.0) * random.uniform(0.5, 1.5)
        change = (random.uniform(0, FAULTS_S), first * random.choice([0.5, 2.0]))
        prices[pool.machine_type] = [(0.0, first), change]
    scores = {(pool.zone, pool.machine_type): (random.random(), random.random()) for pool in spot}
    late_s = random.uniform(0, PRICE_PERIOD_S)

    def advice(now: float) -> AdviceByPlace:
        known = {name: steps[steps[1][0] + late_s <= now] for name, steps in prices.items()}
        return {
            (zone, name): Advice(known[name][1], known[name][0], *own)
            for (zone, name), own in scores.items()
        }

    # Such a run holds back three times as much of its budget.
    budget_usd = scenario.experiment.budget_usd
    experiment = msgspec.structs.replace(
        scenario.experiment, budget_usd=budget_usd and 3 * budget_usd
    )
    return replace(scenario, experiment=experiment, spot_prices=prices, advice=advice)


def _faults(random: Random) -> Faults:
    """Each kind is off in half of all runs, so that it cannot hide what the others would show."""

    def chance(most: float) -> float:
        return random.choice([0.0, random.uniform(0, most)])

    return Faults(
        until_s=FAULTS_S,
        lost=chance(0.3),
        late=chance(0.3),
        doubled=chance(0.3),
        failure=chance(0.15),
        stall=chance(0.01),
        crash=chance(0.02),
        stale=chance(0.9),
        slow=chance(0.9),
    )


def _strike(world: FaultyWorld, incident: str) -> None:
    if world.status is None:
        world.injected[incident] += 1
        INCIDENTS[incident](world)


def _some_vms(world: FaultyWorld) -> list[str]:
    """One, or in bulk."""
    names = [name for name, vm in world.fleet.vms.items() if vm.is_running]
    return world.random.sample(names, min(len(names), world.random.choice([1, 1, 9])))


def _for_a_while(world: FaultyWorld, switch: Callable[[bool], object]) -> None:
    switch(True)
    world.clock.after(world.random.uniform(0, LONGEST_INCIDENT_S), partial(switch, False))


def _preempt(world: FaultyWorld) -> None:
    for name in _some_vms(world):
        world.fleet.preempt(name, notice=world.random.random() < 0.5)


def _vanish(world: FaultyWorld) -> None:
    for name in _some_vms(world):
        world.fleet.vanish(name)


def _freeze(world: FaultyWorld) -> None:
    for name in _some_vms(world):
        if worker := world.fleet.vms[name].worker:
            _for_a_while(world, worker.freeze)


def _restart_worker(world: FaultyWorld) -> None:
    for name in _some_vms(world):
        if world.fleet.vms[name].worker:
            world.fleet.start_worker(world.fleet.vms[name])


def _cut_redis(world: FaultyWorld) -> None:
    _for_a_while(world, lambda is_cut: setattr(world.bus, "is_up", not is_cut))


def _cut(port: str, world: FaultyWorld) -> None:
    world.out_until[port] = world.now + world.random.uniform(0, LONGEST_INCIDENT_S)


def _kill_with_redis(world: FaultyWorld) -> None:
    world.kill_dispatchers()
    world.bus.wipe()


INCIDENTS: dict[str, Callable[[FaultyWorld], object]] = {
    "preemption": _preempt,
    "vanished VM": _vanish,
    "frozen worker": _freeze,
    "restarted worker": _restart_worker,
    "Redis wipe": lambda world: world.bus.wipe(),
    "Redis outage": _cut_redis,
    "filestore outage": partial(_cut, "filestore"),
    "fleet outage": partial(_cut, "fleet"),
    "dispatcher killed with its Redis": _kill_with_redis,
    "second dispatcher": FaultyWorld.start_dispatcher,
    "pause": lambda world: _for_a_while(world, lambda on: world.request(paused=on)),
    "stop and run again": lambda world: world.request(stop=True),
}
