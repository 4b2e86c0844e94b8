"""The lanes that a run's tasks wait in, and the pools of VMs that serve them.

This is the only place that gives a lane's key a meaning. Ledgers and groups store these keys.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dispatcher.config import Experiment, Size, size_of, sizes_in
from dispatcher.config.families import ARM, architecture_of
from measurer.shared.messages import Lane
from measurer.shared.tasks import digest_of

MAIN, FALLBACK = "main", "fallback"
# A key is part of a group's name, which leaves it 12 characters.
_MAIN_PREFIX, _FALLBACK_PREFIX, _DIGITS = "m-", "f-", 10


@dataclass(frozen=True)
class Pool:
    """VMs that are alike. On Compute Engine, one or more managed instance groups."""

    zone: str
    machine_type: str
    lane: Lane
    slots: int  # for the narrowest trials of its lane
    price_per_hour: float | None = None  # without asking Google
    spot: bool = True
    price_is_given: bool = False  # by the file, which outranks Google


@dataclass(frozen=True)
class Machines:
    """Machine types of which any will do for some cells, and the lanes in which those wait."""

    types: tuple[str, ...]  # a local run has none
    main: Lane
    fallback: Lane | None  # on standard VMs, for tasks that Spot VMs kept losing
    least_cores: int  # of a trial, and so of a slot
    most_cores: int

    @cached_property
    def is_arm(self) -> bool:
        return any(architecture_of(machine) == ARM for machine in self.types)


class Lanes:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        sizes = sizes_in(experiment)
        alike: dict[frozenset[str], list[Size]] = {}
        for size in sizes:
            alike.setdefault(frozenset(size.machine_types), []).append(size)
        self._by_types = {
            types: _machines(own, is_only=len(alike) == 1, falls_back=experiment.falls_back)
            for types, own in alike.items()
        }
        self.machines = tuple(self._by_types.values())
        self.has_one_width = all(m.least_cores == m.most_cores for m in self.machines)

    def __iter__(self) -> Iterator[Lane]:
        """In the order in which they get VMs. Tasks that were lost are the furthest behind."""
        yield from (machines.fallback for machines in self.machines if machines.fallback)
        yield from (machines.main for machines in self.machines)

    def machines_for(self, params: Mapping[str, str]) -> Machines | None:
        """None only for a child that asks for types that no cell has."""
        return self._by_types.get(frozenset(size_of(self._experiment, params).machine_types))


def _machines(sizes: Sequence[Size], *, is_only: bool, falls_back: bool) -> Machines:
    types, cores = sizes[0].machine_types, [size.cores for size in sizes]
    digest = digest_of(sorted(types))[:_DIGITS]
    main, fallback = MAIN, FALLBACK
    if not is_only:
        main, fallback = _MAIN_PREFIX + digest, _FALLBACK_PREFIX + digest
    return Machines(types, main, fallback if falls_back else None, min(cores), max(cores))


def is_fallback(lane: Lane) -> bool:
    return lane == FALLBACK or lane.startswith(_FALLBACK_PREFIX)


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
