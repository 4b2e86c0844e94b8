"""`plan`."""

import shlex
from typing import Any

import msgspec

from dispatcher.cli.launching import load
from dispatcher.cli.output import show, show_json, span, tell
from dispatcher.cli.parameters import File, Json, NewName, Overrides
from dispatcher.config import Cells, Experiment, LoadedExperiment
from dispatcher.config.variants import Compare, axes_in
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend
from dispatcher.fleets.choose import backend_for
from dispatcher.planning.hosts import SSH
from dispatcher.reporting.wording import label
from dispatcher.simulation.forecast import forecast
from dispatcher.statistics.fewest import fewest_trials
from dispatcher.statistics.sequential.rules import least_repetitions
from dispatcher.store.inputs import digest_inputs
from dispatcher.store.manifest import find_manifest
from dispatcher.store.resuming.continuing import continuation, describe_refusal, measures_afresh
from dispatcher.wording import between, counted, dollars
from measurer.shared.stored.filestore import is_bucket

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
    settings: dict[str, dict[str, dict[str, Any]]]  # what those values set
    compare: Compare
    where: str
    slots_per_machine: int  # of the first type
    slots_by_machine_type: dict[str, int]
    deadline_s: float | None
    budget_usd: float | None
    forecast: _Expected | None
    # Under `trials: auto`, the figures above are the most, and these the least.
    least_trials: int
    least_repetitions: int
    least_forecast: _Expected | None
    baseline: str | None
    repetitions_needed: int | None  # the fewest with which each comparison could have a verdict
    repetitions_needed_overall: int | None
    # A suite's benchmarks are not known before the build, so its trials are those of each one.
    counts_each_benchmark: bool


def plan(file: File, name: NewName = None, overrides: Overrides = None, json: Json = False) -> None:
    """Check a file and show what it would run. Nothing runs, and no network is used."""
    loaded = load(file, name, overrides)
    experiment = loaded.experiment
    found = _preview(experiment, backend := backend_for(experiment))
    _warn_if_refused(loaded, backend)
    if json:
        show_json(found)
    else:
        show(_describe(found, backend))


def _warn_if_refused(loaded: LoadedExperiment, backend: Backend) -> None:
    if is_bucket(backend.entry.filestore):
        return
    experiment, store = loaded.experiment, backend.entry.open()
    try:
        if (stored := find_manifest(store)) is None or measures_afresh(experiment, store):
            return
        digests = digest_inputs(experiment.inputs, store.url)
        way = continuation(stored, experiment, digests, store, retry_failed=False)
        problem = way.refused and describe_refusal(loaded.path, experiment, way)
    except (DispatcherError, OSError) as error:
        problem = str(error)
    if problem:
        tell(f"warning: `run` will refuse this file. {problem}")


def _preview(experiment: Experiment, backend: Backend) -> Preview:
    cells = Cells(experiment)
    values = {axis: cells.values(axis) for axis in cells.axes}
    capacity = backend.capacity(experiment)
    least, most = least_repetitions(experiment, cells), experiment.most_trials
    fewest, expected = fewest_trials(experiment, cells), {}
    for count in {least, most} if experiment.expected_duration or experiment.max_total_time else ():
        limited = msgspec.structs.replace(experiment, max_instances=capacity.max_instances)
        found = forecast(limited, capacity.pools, backend.pace, capacity.overhead_per_hour, count)
        expected[count] = _Expected(found.peak_vms, found.finish_s, found.cost_usd)
    return Preview(
        experiment=experiment.experiment,
        trials=len(cells) * most,
        cells=len(cells),
        repetitions=most,
        axes={axis: tuple(found[:_MOST_VALUES]) for axis, found in values.items()},
        axis_sizes={axis: len(found) for axis, found in values.items()},
        settings={
            axis: {v: msgspec.to_builtins(own[v]) for v in values[axis][:_MOST_VALUES] if v in own}
            for axis, own in experiment.settings.items()
        },
        compare=experiment.compare,
        where=backend.describe(experiment),
        slots_per_machine=capacity.pools[0].slots,
        slots_by_machine_type={pool.machine_type: pool.slots for pool in capacity.pools},
        deadline_s=experiment.deadline,
        budget_usd=experiment.budget_usd,
        forecast=expected.get(most),
        least_trials=len(cells) * least,
        least_repetitions=least,
        least_forecast=expected.get(least),
        baseline=experiment.baseline,
        repetitions_needed=fewest.each if fewest else None,
        repetitions_needed_overall=fewest.overall if fewest else None,
        counts_each_benchmark=experiment.runs_groups,
    )


def _describe(found: Preview, backend: Backend) -> str:
    repetitions = between(found.least_repetitions, found.repetitions, "repetition")
    trials = between(found.least_trials, found.trials, "trial")
    trials += " of each benchmark" * found.counts_each_benchmark
    lines = [f"{found.experiment}: {trials} ({counted(found.cells, 'cell')} x {repetitions})"]
    against = "" if found.baseline is None else f" with {label(found.baseline)}"
    for axis, values in found.axes.items():
        shown = ", ".join(label(value) for value in values[:6])
        more = f", and {n:,} more" if (n := found.axis_sizes[axis] - 6) > 0 else ""
        role = f" (compared{against})" if axis in axes_in(found.compare) else ""
        lines.append(f"  {axis}{role}: {shown}{more}")
        named = found.settings.get(axis, {})
        lines += (
            f"    {label(value)}: {label(_describe_settings(named[value]), 200)}"
            for value in values[:6]
            if value in named and axis not in named[value]
        )
    sets_cores = (
        "runner_num_cpu_cores" in own for axis in found.settings.values() for own in axis.values()
    )
    slots = f"{found.slots_per_machine} at a time on a machine"
    if len(set((by_type := found.slots_by_machine_type).values())) > 1:
        slots = ", ".join(f"{count} at a time on {name}" for name, count in by_type.items())
    if SSH in by_type:  # only a host knows its cores
        slots = "as many at a time as each has cores for"
    lines.append(
        f"Runs {found.where}, {'up to ' * (any(sets_cores) and SSH not in by_type)}{slots}."
    )
    if (needed := found.repetitions_needed) and found.repetitions < needed:
        is_alone = found.repetitions >= (found.repetitions_needed_overall or needed)
        lines.append(
            f"No verdict is possible{' within a combination' * is_alone} with so few repetitions: "
            f"it takes at least {needed}."
        )
    if found.deadline_s:
        lines.append(f"The deadline is {span(found.deadline_s)} after the start.")
    if (expected := found.forecast) is None:
        lines.append("Set expected_duration for a forecast of time and cost.")
        return "\n".join(lines)
    if found.least_forecast and found.least_trials < found.trials:
        lines.append(
            f"Forecast if every answer is clear: {_sum_up(found.least_forecast, backend)}."
        )
        lines.append(f"Forecast if all take max_trials: {_sum_up(expected, backend)}.")
    else:
        lines.append(f"Forecast: {_sum_up(expected, backend)}.")
    if SSH in by_type:
        lines.append("That is with one trial at a time on each host. More cores make it sooner.")
    elif found.deadline_s and expected.finish_s > found.deadline_s:
        lines.append("That is past the deadline: raise deadline or max_instances.")
    if found.budget_usd and (expected.cost_usd or 0.0) > found.budget_usd:
        lines.append(f"That is over budget_usd (${found.budget_usd:g}).")
    return "\n".join(lines)


def _describe_settings(settings: dict[str, Any]) -> str:
    parts = []
    for key, value in settings.items():
        if key == "env":
            parts.append(" ".join(f"{name}={shlex.quote(text)}" for name, text in value.items()))
        elif key in ("timeout", "cpu_timeout"):
            parts.append(f"{key} {value:g} s")
        elif key == "runner_memory":
            parts.append(f"runner_memory {value / 2**20:g} MiB")
        else:
            parts.append(f"{key} {shlex.join(value) if isinstance(value, list | tuple) else value}")
    return "; ".join(parts)


def _sum_up(expected: _Expected, backend: Backend) -> str:
    cost = "" if expected.cost_usd is None else f", for about {dollars(expected.cost_usd)}"
    fleet = f" on up to {size}" if (size := backend.describe_size(expected.vms)) else ""
    return f"done in {span(expected.finish_s)}{fleet}{cost}"
