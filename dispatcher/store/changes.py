"""Whether an edited file may continue an experiment: only if old and new results can be mixed."""

import math
from collections.abc import Iterator, Mapping, Sequence

from dispatcher.config import Cells, Experiment
from dispatcher.store.input_changes import added_inputs, changed_inputs
from dispatcher.store.manifest import Manifest

_MEASURED = (
    "command",
    "worker",
    "env",
    "build",
    "measure",
    "max_total_time",
    "snapshot",
    "snapshot_period",
    "checkpoint",
    "warmup",
    "instrument",
    "runner_num_cpu_cores",
    "local_experiment",
)
_MEASURED_IN_CLOUD = (
    "runner_machine_type",
    "image",
    "packages",
    "cloud_project",
    "runner_disk_type",
    "min_cpu_platform",
    "container_seccomp",
)
# Raising one changes no trial that is done, only which ones fail.
_LIMITS = ("timeout", "runner_memory")


def conflicts(
    stored: Manifest, new: Experiment, input_digests: Mapping[str, str], *, retry_failed: bool
) -> dict[str, str]:
    """What changed that may not, by key."""
    old = stored.experiment
    keys = _MEASURED + (() if old.local_experiment or new.local_experiment else _MEASURED_IN_CLOUD)
    found = {key: "changed" for key in keys if getattr(old, key) != getattr(new, key)}
    for key in _LIMITS:
        before, after = (getattr(experiment, key) or math.inf for experiment in (old, new))
        if after < before:
            found[key] = "was lowered"
        elif after > before and new.is_auto:
            found[key] = "was raised, and `trials: auto` cannot run its failed trials again"
        elif after > before and not retry_failed:
            found[key] = "was raised, which is accepted only with --retry-failed"
    if new.seed not in (None, stored.seed):
        found["seed"] = f"changed from {stored.seed}"
    if old.is_auto != new.is_auto:
        found["trials"] = f"changed from {old.trials} to {new.trials}, and only `auto` runs pairs"
    elif new.most_trials < old.most_trials:
        key = "max_trials" if new.is_auto else "trials"
        found[key] = f"fell from {old.most_trials} to {new.most_trials}"
    for key in ("compare", "baseline") if old.is_auto and new.is_auto else ():
        if getattr(old, key) != getattr(new, key):
            found[key] = f"changed from {getattr(old, key)!r}, by which the trials were paired"
    if dropped := next(_dropped_cells(old, new), None):
        found["matrix"] = f"no longer has the cell {dropped}"
    if changed := changed_inputs(stored, input_digests):
        found["inputs"] = f"changed or lost {first_of(changed)}"
    elif added := added_inputs(stored, new, input_digests):
        found["inputs"] = f"gained {first_of(added)}, which the earlier trials did not see"
    return found


def first_of(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _dropped_cells(old: Experiment, new: Experiment) -> Iterator[str]:
    if (old.matrix, old.include, old.exclude) == (new.matrix, new.include, new.exclude):
        return
    kept = {hash(_identity(cell)) for cell in Cells(new)}
    for cell in Cells(old):
        if hash(_identity(cell)) not in kept:
            yield " ".join(f"{axis}={value[:40]!r}" for axis, value in cell.items()) or "of no axes"


def _identity(cell: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(item for item in cell.items() if item[1])
