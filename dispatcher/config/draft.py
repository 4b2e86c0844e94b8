"""Reads a file's keys one by one, each by its form, and explains those that are unknown."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from dispatcher.config import fuzzbench
from dispatcher.config.findings import Findings, Scope, closest
from dispatcher.config.model import FORMS, Experiment
from dispatcher.config.syntax.nodes import Place, Table, is_null

ALIASES = {"project": "cloud_project"}

# What other tools call our keys, where the spelling alone would not lead there.
_MEANT = {
    word: key
    for key, others in {
        "experiment": "name experiment_name title",
        "command": "run cmd script",
        "trials": "runs repeat repeats repetitions iterations",
        "max_trials": "max_runs",
        "matrix": "parameters params axes",
        "repository": "repo git",
        "env": "environment variables",
        "setup": "prepare before",
        "teardown": "cleanup conclude after",
        "success_codes": "exit_codes ok_codes",
        "cpu_timeout": "cpu_time cpu_limit cpu_time_limit timelimit",
        "outputs": "artifacts",
        "runner_num_cpu_cores": "cores cpus cpu",
        "runner_memory": "memory",
        "runner_machine_type": "machine machine_type instance_type",
        "cloud_compute_zone": "zone zones region",
        "docker_registry": "registry",
        "experiment_filestore": "filestore bucket",
        "preemptible_runners": "spot preemptible",
        "max_instances": "max_workers max_vms workers",
        "local_experiment": "local",
        "hosts": "host servers ssh sshlogin nodes",
        "slurm": "sbatch",
        "schedule": "cron",
        "notify": "webhook notifications",
        "redis_host": "redis redis_url",
    }.items()
    for word in others.split()
}


class Draft(msgspec.Struct):
    """The values that could be read, on their way to an `Experiment`."""

    findings: Findings
    values: dict[str, Any]
    places: dict[str, Place]
    axes: tuple[str, ...] = ()  # of `matrix` and `include`

    def add(self, key: str, problem: str, remedy: str) -> None:
        self.findings.add(self.places.get(key), key, problem, remedy)

    def warn(self, key: str, warning: str) -> None:
        self.findings.warn(self.places.get(key), key, warning)

    def partial(self, *keys: str, **others: Any) -> Experiment:
        """An experiment of only these keys, for checks that need its cells or sizes."""
        given = {key: self.values[key] for key in keys if key in self.values}
        return Experiment(experiment="", **others | given)

    def strings(self, key: str) -> Iterator[str]:
        return _strings_in(self.values[key])

    def scope(self, key: str) -> Scope:
        return Scope(self.findings, key)

    def sound(self, *keys: str) -> bool:
        return self.findings.invalid.isdisjoint(keys)

    def lacks(self, *keys: str) -> bool:
        """Whether none of these keys was given, not even with a wrong value."""
        return self.sound(*keys) and not any(self.values.get(key) for key in keys)


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | tuple | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from (each,) if isinstance(each, str) else _strings_in(each)


def read_keys(root: Table, findings: Findings) -> Draft:
    draft = Draft(findings, {}, {})
    ignored = []
    for written, entry in root.settings().items():
        key = ALIASES.get(written, written)
        if key in fuzzbench.WITHOUT_A_JOB:
            ignored.append(key)
        elif key not in FORMS:
            problem, remedy, meant = _unknown(key)
            findings.add(entry.place, key, problem, remedy)
            if meant and meant not in root.entries:
                findings.invalid.add(meant)  # so that it is not also called missing
        elif is_null(entry.value):
            continue
        elif (value := Scope(findings, written).read(FORMS[key].read, entry.value)) is None:
            findings.invalid.add(key)
        elif draft.values.setdefault(key, value) != value:
            problem = f"contradicts line {draft.places[key]}, which also sets {key}"
            findings.add(entry.place, written, problem, "keep one of them")
        else:
            draft.places[key] = entry.place
    added = (axis for pattern in draft.values.get("include", ()) for axis in pattern.axes)
    draft.axes = tuple(dict.fromkeys([*draft.values.setdefault("matrix", {}), *added]))
    if ignored:
        findings.warn(
            None, "", f"ignoring FuzzBench keys that have no job here: {', '.join(ignored)}"
        )
    return draft


def _unknown(key: str) -> tuple[str, str, str | None]:
    """The problem, its remedy, and the key that was probably meant."""
    if today := fuzzbench.RENAMED.get(key):
        return "this is an old name from FuzzBench", f"rename it to `{today}`", today
    if axis := fuzzbench.AXES.get(key):
        remedy = (
            f"make it an axis, as in `matrix: {{{axis}: [a, b]}}`, and use ${axis} in `command`"
        )
        return f"unknown key: no {key} are built in", remedy, None
    if key == "per":
        return "unknown key", "indent it under a step of `build`", None
    plain = re.sub(r"[-\s]", "_", key[:80].strip().lower())
    if meant := _MEANT.get(plain) or closest(plain, [*FORMS, *ALIASES]):
        return "unknown key", f"did you mean `{meant}`?", ALIASES.get(meant, meant)
    remedy = "remove it, indent it under the key it belongs to, or start it with `x-` to keep it"
    return "unknown key", remedy, None
