"""Whether an edited file may continue an experiment: only if old and new results can be mixed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dispatcher.config import Cells, Experiment, size_of
from dispatcher.config.keys import OnChange
from dispatcher.config.model import ON_CHANGE
from dispatcher.config.repository import AXIS
from dispatcher.names import short_commit
from dispatcher.store.manifest import Manifest
from dispatcher.store.place import ComputeEngine, place_of
from dispatcher.store.resuming.input_changes import added_inputs, changed_inputs

_DECIDE_SETTINGS = ("settings", "runner_machine_type", "runner_memory")
_WAS_A_VARIABLE = "now sets that key, but was a plain variable when the stored trials ran all alike"

Value = tuple[str, str]  # an axis, and one of its values


def conflicts(
    stored: Manifest, new: Experiment, input_digests: Mapping[str, str], *, retry_failed: bool
) -> dict[str, str]:
    """Say how each key changed, for the keys whose change keeps the stored run from continuing."""
    old = stored.experiment
    compared = {OnChange.REFUSED, OnChange.MAY_RISE}
    if _are_in_cloud(old, new):
        compared.add(OnChange.REFUSED_IN_CLOUD)
    found = {
        key: how
        for key, rule in ON_CHANGE.items()
        if rule in compared
        and (how := _change_of(key, getattr(old, key), getattr(new, key), new, retry_failed))
    }
    if (was := _key_of_place(old)) != (now := _key_of_place(new)):
        key = next((key for key in (now, was) if key in ("hosts", "slurm")), None)
        how = "was added" if key == now else "was removed"
        found[key or "local_experiment"] = how if key else "changed"
    changes = list(_changes_by_cell(old, new, retry_failed))
    dropped = next(_dropped_cells(old, new), None)
    if dropped:  # a value that is gone has not changed
        kept = {value for cell in Cells(new) for value in cell.items()}
        changes = [(value, how) for value, how in changes if value is None or value in kept]
    for value, how in changes:
        found.setdefault(key_of(value) if value else "runner_machine_type", how)
    if moved := moved_revisions(old, new):
        found[key_of((AXIS, ""))] = "has moved: " + "; ".join(moved.values())
    elif bool(old.repository) != bool(new.repository):
        found["repository"] = "was added" if new.repository else "was removed"
    if new.seed not in (None, stored.seed):
        found["seed"] = f"changed from {stored.seed}"
    if new.layouts not in (None, method := old.layouts or "vary"):
        found["layouts"] = f"changed from {method}"
    if changed_sets := sorted({*old.sets} ^ {*new.sets}):
        found["metrics"] = f"changed whether {first_of(changed_sets)} is a set"
    if old.is_auto != new.is_auto:
        found["trials"] = f"changed from {old.trials} to {new.trials}, and only `auto` runs pairs"
    elif new.most_trials < old.most_trials:
        key = "max_trials" if new.is_auto else "trials"
        found[key] = f"fell from {old.most_trials} to {new.most_trials}"
    for key in ("compare", "baseline") if old.is_auto and new.is_auto else ():
        if getattr(old, key) != getattr(new, key):
            found[key] = f"changed from {getattr(old, key)!r}, by which the trials were paired"
    if dropped:
        found["matrix"] = f"no longer has the cell {dropped}"
    if changed := changed_inputs(stored, input_digests):
        found["inputs"] = f"changed or lost {first_of(changed)}"
    elif added := added_inputs(stored, new, input_digests):
        found["inputs"] = f"gained {first_of(added)}, which the earlier trials did not see"
    return found


def first_of(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def changed_values(old: Experiment, new: Experiment, *, retry_failed: bool) -> list[Value]:
    """The values of axes that name another commit, or set something else for their cells."""
    moved = [(AXIS, value) for value in moved_revisions(old, new)]
    return moved + [value for value, _ in _changes_by_cell(old, new, retry_failed) if value]


def moved_revisions(old: Experiment, new: Experiment) -> dict[str, str]:
    return {
        value: f"{value} was {short_commit(was.commit)} ({was.subject}), "
        f"and is {short_commit(now.commit)} ({now.subject})"
        for value, was in old.revisions.items()
        if (now := new.revisions.get(value, was)).commit != was.commit
    }


def key_of(value: Value) -> str:
    return f"matrix.{value[0]}"


def _key_of_place(experiment: Experiment) -> str | None:
    keys = ("hosts", "slurm", "local_experiment")
    return next((key for key in keys if getattr(experiment, key)), None)


def _are_in_cloud(*experiments: Experiment) -> bool:
    return all(isinstance(place_of(each), ComputeEngine) for each in experiments)


def _change_of(
    key: str, before: Any, after: Any, new: Experiment, retry_failed: bool
) -> str | None:
    if before == after:
        return None
    if ON_CHANGE[key] is not OnChange.MAY_RISE:
        return "changed"
    if (after or math.inf) < (before or math.inf):
        return "was lowered"
    if new.is_auto:
        return "was raised, and `trials: auto` cannot run its failed trials again"
    return None if retry_failed else "was raised, which is accepted only with --retry-failed"


def _changes_by_cell(
    old: Experiment, new: Experiment, retry_failed: bool
) -> Iterator[tuple[Value | None, str]]:
    """Yield each value to blame, and how it changed. None blames the file's own machine type."""
    if all(getattr(old, key) == getattr(new, key) for key in _DECIDE_SETTINGS):
        return
    axes = list(old.settings | new.settings)
    cells = Cells(old) if axes else [{}]
    for values in dict.fromkeys(tuple(cell.get(axis, "") for axis in axes) for cell in cells):
        params = dict(zip(axes, values, strict=True))
        before, after, is_explained = _in_force(old, params), _in_force(new, params), False
        if not _are_in_cloud(old, new):
            del before["runner_machine_type"]
        for key in before:
            if not (how := _change_of(key, before[key], after[key], new, retry_failed)):
                continue
            for axis, value in params.items():
                was, now = (getattr(each.settings_of({axis: value}), key) for each in (old, new))
                if was != now:
                    is_explained = True
                    is_old_axis = axis == key and axis not in old.settings
                    said = _WAS_A_VARIABLE if is_old_axis else f"value {value[:40]!r}: {key} {how}"
                    yield (axis, value), said
            if key == "runner_machine_type" and not is_explained:
                yield None, how


def _in_force(experiment: Experiment, params: Mapping[str, str]) -> dict[str, object]:
    own, size = experiment.settings_of(params), size_of(experiment, params)
    given = {key: getattr(own, key) or getattr(experiment, key) for key in own.__struct_fields__}
    # The machine type is compared last, since it may follow from the cores and the memory.
    del given["runner_machine_type"]
    return given | {"env": experiment.env | own.env, "runner_machine_type": set(size.machine_types)}


def _dropped_cells(old: Experiment, new: Experiment) -> Iterator[str]:
    if (old.matrix, old.include, old.exclude) == (new.matrix, new.include, new.exclude):
        return
    kept = {hash(_identity(cell)) for cell in Cells(new)}
    for cell in Cells(old):
        if hash(_identity(cell)) not in kept:
            yield " ".join(f"{axis}={value[:40]!r}" for axis, value in cell.items()) or "of no axes"


def _identity(cell: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(item for item in cell.items() if item[1])
