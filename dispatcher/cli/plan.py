"""`plan`."""

from typing import TYPE_CHECKING

import msgspec

from dispatcher.cli.output import dollars, show, show_json, span
from dispatcher.cli.parameters import File, Json, NewName, Overrides, load
from dispatcher.wording import counted

if TYPE_CHECKING:
    from dispatcher.config import Experiment
    from dispatcher.fleets.backend import Backend


_MOST_VALUES = 1000


class _Expected(msgspec.Struct, frozen=True):
    vms: int
    finish_s: float
    cost_usd: float | None


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    experiment: str
    trials: int
    cells: int
    repetitions: int
    axes: dict[str, tuple[str, ...]]  # the first 1,000 values of each
    axis_sizes: dict[str, int]
    compare: str | None
    where: str
    slots_per_machine: int
    deadline_s: float | None
    budget_usd: float | None
    forecast: _Expected | None


def plan(file: File, name: NewName = None, overrides: Overrides = None, json: Json = False) -> None:
    """Check a file and show what it would run. Nothing runs, and no network is used."""
    from dispatcher.fleets.choose import backend_for

    experiment = load(file, name, overrides).experiment
    found = _preview(experiment, backend := backend_for(experiment))
    if json:
        show_json(found)
    else:
        show(_describe(found, backend))


def _preview(experiment: "Experiment", backend: "Backend") -> Preview:
    from dispatcher.config import Cells

    cells = Cells(experiment)
    values = {axis: cells.values(axis) for axis in cells.axes}
    capacity = backend.capacity(experiment)
    expected = None
    if experiment.expected_duration or experiment.max_total_time:
        from dispatcher.simulation.forecast import forecast

        limited = msgspec.structs.replace(experiment, max_instances=capacity.max_instances)
        found = forecast(limited, capacity.pools, backend.pace, capacity.overhead_per_hour)
        expected = _Expected(found.peak_vms, found.finish_s, found.cost_usd)
    return Preview(
        experiment=experiment.experiment,
        trials=len(cells) * experiment.most_trials,
        cells=len(cells),
        repetitions=experiment.most_trials,
        axes={axis: tuple(found[:_MOST_VALUES]) for axis, found in values.items()},
        axis_sizes={axis: len(found) for axis, found in values.items()},
        compare=experiment.compare,
        where=backend.describe(experiment),
        slots_per_machine=capacity.pools[0].slots,
        deadline_s=experiment.deadline,
        budget_usd=experiment.budget_usd,
        forecast=expected,
    )


def _describe(found: Preview, backend: "Backend") -> str:
    from dispatcher.reporting.wording import label

    shape = f"{counted(found.cells, 'cell')} x {counted(found.repetitions, 'repetition')}"
    lines = [f"{found.experiment}: {counted(found.trials, 'trial')} ({shape})"]
    for axis, values in found.axes.items():
        shown = ", ".join(label(value, 40) for value in values[:6])
        more = f", and {n:,} more" if (n := found.axis_sizes[axis] - 6) > 0 else ""
        lines.append(f"  {axis}{' (compared)' if axis == found.compare else ''}: {shown}{more}")
    lines.append(f"Runs {found.where}, {found.slots_per_machine} at a time on a machine.")
    if found.deadline_s:
        lines.append(f"The deadline is {span(found.deadline_s)} after the start.")
    if (expected := found.forecast) is None:
        lines.append("Set expected_duration for a forecast of time and cost.")
        return "\n".join(lines)
    cost = "" if expected.cost_usd is None else f", for about {dollars(expected.cost_usd)}"
    fleet = f" on up to {size}" if (size := backend.describe_size(expected.vms)) else ""
    lines.append(f"Forecast: done in {span(expected.finish_s)}{fleet}{cost}.")
    if found.deadline_s and expected.finish_s > found.deadline_s:
        lines.append("That is past the deadline: raise deadline or max_instances.")
    if found.budget_usd and (expected.cost_usd or 0.0) > found.budget_usd:
        lines.append(f"That is over budget_usd (${found.budget_usd:g}).")
    return "\n".join(lines)
