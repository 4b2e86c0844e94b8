"""Settles the machine types that the cells run on, and their prices."""

from dispatcher.config import sizes
from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.families import ARM, architecture_of, has_gpus
from dispatcher.config.findings import Refused, some
from dispatcher.config.forms.prices import PriceList
from dispatcher.config.model import Experiment, Prices
from dispatcher.config.resolve.site import is_in_cloud
from dispatcher.config.sizes import SIZE_KEYS, machine_types_in, size_of, sizes_in

_CELL_KEYS = ("matrix", "include", "exclude", "settings", "trials", "compare")


def resolve_machines(draft: Draft, *, has_cells: bool) -> None:
    values = draft.values
    keys = SIZE_KEYS + (_CELL_KEYS if has_cells else ())
    in_cloud = draft.partial(*keys, local_experiment=False, runner_machine_type=())
    types, written = machine_types_in(in_cloud), in_cloud.runner_machine_type
    values["runner_machine_type"] = written if written or in_cloud.settings else types
    if not is_in_cloud(draft):
        _warn_of_ignored_types(draft, in_cloud)
    else:
        _check_pairs(draft, in_cloud)
        _check_types(draft, in_cloud)
        if not written:
            _check_default_fits(draft, in_cloud)
    _resolve_prices(draft, types)


def _warn_of_ignored_types(draft: Draft, experiment: Experiment) -> None:
    ignored = "a local run ignores machine types: all of these run on this machine"
    if not draft.values["local_experiment"]:
        ignored = "only a cloud run has machine types: all of these run on the same machines"
    for axis, values in experiment.settings.items():
        if any(settings.runner_machine_type for settings in values.values()):
            draft.findings.warn(
                draft.places.get("matrix"),
                f"matrix.{axis}",
                f"{ignored}, so their results do not compare machines",
            )


def _check_pairs(draft: Draft, experiment: Experiment) -> None:
    named = ((axis, experiment.settings.get(axis, {})) for axis in experiment.compared)
    axis = next((axis for axis, own in named if any(v.sets_size for v in own.values())), None)
    if axis is None or not experiment.is_auto:
        return
    # A default type follows from the cores and memory, which other axes may set.
    cells = Cells(experiment)
    if any(
        len({frozenset(size_of(experiment, cells[cell]).machine_types) for cell in variants}) > 1
        for variants in cells.combinations
    ):
        draft.add(
            "trials",
            f"`auto` runs each pair on one machine, and values of {axis} differ in machine type",
            "give `trials` a number, or `compare` another axis",
        )


def _check_types(draft: Draft, experiment: Experiment) -> None:
    key = "runner_machine_type" if experiment.runner_machine_type else "matrix"
    for machine in filter(has_gpus, machine_types_in(experiment)):
        problem = f"{machine} has GPUs, for which no driver is installed"
        draft.add(key, problem, "choose a type without GPUs")
    lists = dict.fromkeys(size.machine_types for size in sizes_in(experiment))
    for types in lists:
        arm = [machine for machine in types if architecture_of(machine) == ARM]
        if arm and (others := [machine for machine in types if machine not in arm]):
            draft.add(
                key,
                f"{arm[0]} is Arm and {others[0]} is x86-64, so no build would run on both",
                "list types of one architecture, or compare them with an axis runner_machine_type",
            )


def _check_default_fits(draft: Draft, experiment: Experiment) -> None:
    named = {
        settings.runner_machine_type
        for values in experiment.settings.values()
        for settings in values.values()
    }
    for size in sizes_in(experiment):
        if size.machine_types != (sizes.LARGEST_DEFAULT,) or size.machine_types in named:
            continue
        if not sizes.default_machine_type(size.cores, size.memory):
            draft.add(
                "runner_num_cpu_cores"
                if size.cores > sizes.MOST_DEFAULT_CORES
                else "runner_memory",
                "no n2d-standard machine is large enough for one trial",
                "ask for less, or set `runner_machine_type`",
            )


def _resolve_prices(draft: Draft, types: tuple[str, ...]) -> None:
    values = draft.values
    written = values.pop("prices", {})
    prices, refusals = {}, []
    for machine in types:
        try:
            prices[machine] = _prices_for(written, machine)
        except Refused as refused:
            refusals.append(refused)
    if prices:
        values["prices"] = next(iter(prices.values()))
        if written and len(types) > 1:
            values["machine_prices"] = prices
    elif refusals and is_in_cloud(draft) and draft.sound("runner_machine_type"):
        draft.add("prices", refusals[0].problem, refusals[0].remedy)


def _prices_for(written: PriceList, machine: str) -> Prices:
    def price(kind: str) -> float | None:
        keys = ((machine, kind), (machine, None), (None, kind), (None, None))
        return next((written[key] for key in keys if key in written), None)

    dispatcher = [dollars for (_, kind), dollars in written.items() if kind == "dispatcher"]
    prices = Prices(
        spot=price("spot"), standard=price("standard"), dispatcher=max(dispatcher, default=None)
    )
    others = {name for name, kind in written if name and kind != "dispatcher"}
    if others and prices.spot is None and prices.standard is None:
        raise Refused(
            f"has prices for {some(sorted(others))}, but the workers are {machine}",
            f"add a price for {machine}, or set `runner_machine_type`",
        )
    return prices
