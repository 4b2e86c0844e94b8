"""What a machine type holds and costs, as far as that can be known without asking Google."""

import re
from collections.abc import Mapping

from dispatcher.config import Experiment, machine_types_in
from dispatcher.config.families import family_of
from dispatcher.config.findings import closest
from dispatcher.config.sizes import machine_axes
from dispatcher.errors import ConfigError, Problem
from dispatcher.fleets.gce.ownership import VmSpec
from dispatcher.planning.pools import Lanes, Machines, Pool, region_of

# List prices in US dollars, (standard, Spot), for an hour of a `FAMILY-standard-4` on 2026-07-30.
# They are from pricing.yml of Cyclenerd/google-cloud-pricing-cost-calculator, commit fd66b26.
_PRICES_OF_4_VCPUS = {
    "us-central1": {
        "n1": (0.1900, 0.0670),
        "e2": (0.1340, 0.0804),
        "n2": (0.1942, 0.0921),
        "n2d": (0.1690, 0.0489),
        "t2d": (0.1690, 0.0630),
        "c3": (0.2016, 0.0494),
        "c4": (0.1977, 0.1186),
        "t2a": (0.1540, 0.0656),
        "c4a": (0.1796, 0.0776),
    },
    "europe-west4": {
        "n1": (0.2092, 0.1215),
        "e2": (0.1475, 0.0705),
        "n2": (0.2138, 0.0777),
        "n2d": (0.1860, 0.0651),
        "t2d": (0.1860, 0.0615),
        "c3": (0.2117, 0.0894),
        "c4": (0.2076, 0.0749),
        "t2a": (0.1618, 0.0966),
        "c4a": (0.1886, 0.0297),
    },
}

_SHARED_CORE = {"e2-micro", "e2-small", "e2-medium", "f1-micro", "g1-small"}
_ONE_THREAD_A_CORE = {"t2d", "h3", "h4d", "t2a", "c4a", "n4a"}
_KINDS = ("standard", "highcpu", "highmem", "megamem", "ultramem", "hypermem", "custom")
_VCPUS = re.compile(rf"(?:\w+-)?(?:{'|'.join(_KINDS)})-(\d+)(?:-.*)?")
# Above this many workers, a shared core is too little for Redis and the loop.
_SMALL_FLEET = 100


def vcpus_by_name(machine_type: str) -> int | None:
    if machine_type in _SHARED_CORE:
        return 1
    found = _VCPUS.fullmatch(machine_type)
    return int(found[1]) if found else None


def slots_of(machines: Machines, machine: str, vcpus: int) -> int:
    """How many of the narrowest trials fit on one worker, each on whole physical cores."""
    wanted = machines.most_cores
    threads = 1 if family_of(machine) in _ONE_THREAD_A_CORE else 2
    cores = max(1, vcpus // threads)
    if wanted > cores:
        raise refusal(
            "runner_num_cpu_cores",
            f"a trial needs {wanted} physical cores; {machine} has {cores}",
            f"use at most {cores}, or a runner_machine_type with {wanted * threads} vCPUs or more",
        )
    return cores // machines.least_cores


def pool_of(experiment: Experiment, zone: str, spec: VmSpec) -> Pool:
    prices = experiment.prices_of(spec.machine_type)
    given = prices.spot if spec.spot else prices.standard
    price = _list_price(spec, zone)
    # An adopted VM may be of a type that the file, and so its prices, no longer name.
    if given is not None and (price is None or spec.machine_type in machine_types_in(experiment)):
        return Pool(
            zone, spec.machine_type, spec.lane, spec.slots, given, spec.spot, price_is_given=True
        )
    return Pool(zone, spec.machine_type, spec.lane, spec.slots, price, spec.spot)


def specs_for(experiment: Experiment, vcpus: Mapping[str, int] | None = None) -> tuple[VmSpec, ...]:
    """`vcpus` are Google's figures. Without them, a type whose name does not say has one slot."""
    specs = []
    for machines in Lanes(experiment).machines:
        for lane, spot in (
            (machines.main, experiment.preemptible_runners),
            (machines.fallback, False),
        ):
            for machine in machines.types:
                count = vcpus[machine] if vcpus else vcpus_by_name(machine)
                slots = slots_of(machines, machine, count) if count else 1
                if lane:
                    specs.append(VmSpec(machine_type=machine, lane=lane, spot=spot, slots=slots))
    return tuple(specs)


def pools_for(experiment: Experiment, vcpus: Mapping[str, int] | None = None) -> tuple[Pool, ...]:
    pools = tuple(
        pool_of(experiment, zone, spec)
        for spec in specs_for(experiment, vcpus)
        for zone in experiment.cloud_compute_zone
    )
    for pool in pools:
        if experiment.budget_usd is not None and not pool.price_per_hour:
            kind = "spot" if pool.spot else "standard"
            example = f"{{{kind}: 0.10}}"
            if len(machine_types_in(experiment)) > 1:
                example = f"{{{pool.machine_type}: {example}}}"
            problem = "a price of 0 is given" if pool.price_is_given else "no price is known"
            remedy = f"give the dollars for an hour of one VM, as in `prices: {example}`"
            if not pool.price_is_given and (near := _near_name(pool.machine_type)):
                remedy = f"did you mean `{near}`? If not, {remedy}"
            raise refusal(
                "budget_usd",
                f"{problem} for a {kind} {pool.machine_type} in {region_of(pool.zone)}",
                remedy,
            )
    return pools


def price_warnings(experiment: Experiment) -> list[str]:
    """Of prices that would make a comparison of machine types by `cost_usd` wrong, or empty."""
    if set(experiment.compared).isdisjoint(machine_axes(experiment)):
        return []
    spot = experiment.preemptible_runners
    pools = [pool for pool in pools_for(experiment) if pool.spot == spot]
    prices = map(experiment.prices_of, machine_types_in(experiment))
    given = {each.spot if spot else each.standard for each in prices}
    if unpriced := next((pool for pool in pools if pool.price_per_hour is None), None):
        machine, region = unpriced.machine_type, region_of(unpriced.zone)
        problem = f"no price is known for {machine} in {region}, so its trials get no cost_usd"
        problem += " unless Google gives one" * spot
    elif len(given) == 1 and None not in given:
        machine = pools[0].machine_type
        problem = "`prices` gives every machine type one price, and cost_usd is compared by that"
    else:
        return []
    return [f"{problem}\n  -> give each type its own, as in `prices: {{{machine}: 0.10}}`"]


def dispatcher_machine_type(experiment: Experiment) -> str:
    return "e2-medium" if experiment.max_instances <= _SMALL_FLEET else "e2-standard-2"


def overhead_per_hour(experiment: Experiment) -> float:
    """The price of the dispatcher's VM. In a region that the table lacks, its highest stands in."""
    if experiment.prices.dispatcher is not None:
        return experiment.prices.dispatcher
    by_region = {region: prices["e2"][0] / 4 for region, prices in _PRICES_OF_4_VCPUS.items()}
    per_vcpu = by_region.get(region_of(experiment.cloud_compute_zone[0]), max(by_region.values()))
    return round(per_vcpu * (vcpus_by_name(dispatcher_machine_type(experiment)) or 1), 6)


def _near_name(machine_type: str) -> str | None:
    """The family is taken as written, since one that is unknown here may well exist."""
    family, *words = machine_type.split("-")
    if not words or vcpus_by_name(machine_type):
        return None
    kind = closest(words[0], _KINDS)
    return "-".join([family, kind, *words[1:]]) if kind and kind != words[0] else None


def _list_price(spec: VmSpec, zone: str) -> float | None:
    standard = re.fullmatch(r"(\w+)-standard-(\d+)", spec.machine_type)
    if standard and (prices := _PRICES_OF_4_VCPUS.get(region_of(zone), {}).get(standard[1])):
        return round(prices[spec.spot] * int(standard[2]) / 4, 6)
    return None


def refusal(key: str, problem: str, remedy: str) -> ConfigError:
    return ConfigError([Problem(key, problem, remedy)])
