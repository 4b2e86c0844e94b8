"""What a trial needs of a machine, which may differ from cell to cell."""

import math
from collections.abc import Iterable, Mapping
from itertools import product

import msgspec

from dispatcher.config.cells import Cells
from dispatcher.config.model import Experiment

SIZE_KEYS = ("runner_machine_type", "runner_num_cpu_cores", "runner_memory")
_N2D_VCPUS = (4, 8, 16, 32, 48, 64, 80, 96, 128, 224)
MOST_DEFAULT_CORES = _N2D_VCPUS[-1] // 2
LARGEST_DEFAULT = f"n2d-standard-{_N2D_VCPUS[-1]}"


class Size(msgspec.Struct, frozen=True):
    machine_types: tuple[str, ...]  # any of these will do. Only VMs have any.
    cores: int
    memory: int | None


def default_machine_type(cores: int, memory: int | None) -> str | None:
    """A vCPU is half a core. It comes with 4 GiB, of which the system keeps a part."""
    fitting = (n for n in _N2D_VCPUS if n >= 2 * cores and n * 3.5 * 2**30 >= (memory or 0))
    return next((f"n2d-standard-{vcpus}" for vcpus in fitting), None)


def size_of(experiment: Experiment, params: Mapping[str, str]) -> Size:
    """`params` may leave out axes, as a build's do. Those then set nothing."""
    own = experiment.settings_of(params)
    cores = own.runner_num_cpu_cores or experiment.runner_num_cpu_cores
    memory = own.runner_memory or experiment.runner_memory
    if not experiment.in_cloud:
        return Size((), cores, memory)
    types = own.runner_machine_type or experiment.runner_machine_type
    types = types or default_machine_type(*_to_fit(experiment, cores, memory)) or LARGEST_DEFAULT
    return Size((types,) if isinstance(types, str) else types, cores, memory)


def sizes_in(experiment: Experiment) -> tuple[Size, ...]:
    """The size of every cell, each once, in the file's order."""
    axes = [
        axis
        for axis, values in experiment.settings.items()
        if any(settings.sets_size for settings in values.values())
    ]
    if not axes:
        return (size_of(experiment, {}),)
    cells = Cells(experiment)
    every = (dict(zip(axes, values, strict=True)) for values in product(*map(cells.values, axes)))
    patterns = filter(cells.matrix_has, every)
    sizes = (size_of(experiment, params) for params in (*patterns, *experiment.include))
    return tuple(dict.fromkeys(sizes))


def machine_types_in(experiment: Experiment) -> tuple[str, ...]:
    return tuple(dict.fromkeys(t for size in sizes_in(experiment) for t in size.machine_types))


def machine_axes(experiment: Experiment) -> tuple[str, ...]:
    """Those whose values run on different machine types."""

    def types_by_value(axis: str) -> set[frozenset[str]]:
        values = Cells(experiment).values(axis)
        return {frozenset(size_of(experiment, {axis: value}).machine_types) for value in values}

    return tuple(axis for axis in experiment.settings if len(types_by_value(axis)) > 1)


def width_of(size: Size, sizes: Iterable[Size]) -> int:
    """How many slots it takes, where a slot fits the narrowest size on the same machine types."""
    types = set(size.machine_types)
    beside = (other.cores for other in sizes if set(other.machine_types) == types)
    return math.ceil(size.cores / min(beside, default=size.cores))


def axes_without_effect(experiment: Experiment) -> list[str]:
    """A local run ignores machine types, and release 0.1.0 took every axis as a plain variable."""
    stored = [key for key in SIZE_KEYS if key in experiment.matrix.keys() - experiment.settings]
    return stored + [
        axis
        for axis, values in experiment.settings.items()
        if not experiment.in_cloud and any(own.runner_machine_type for own in values.values())
    ]


def _to_fit(experiment: Experiment, cores: int, memory: int | None) -> tuple[int, int | None]:
    """Under `trials: auto` variants run on one machine, which has to fit each of them."""
    axes = experiment.compared if experiment.is_auto else ()
    variants = [own for axis in axes for own in experiment.settings.get(axis, {}).values()]
    if not variants:
        return cores, memory
    cores_set = [own.runner_num_cpu_cores for own in variants if own.runner_num_cpu_cores]
    memory_set = [own.runner_memory for own in variants if own.runner_memory]
    return (
        max(experiment.runner_num_cpu_cores, *cores_set) if cores_set else cores,
        max(experiment.runner_memory or 0, *memory_set) if memory_set else memory,
    )
