"""Writes a stored experiment as a file for one machine.

The author's own text is not used: `--set` and globs are settled only in the stored experiment, and
its comments may name anyone.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import yaml

from dispatcher.config import Experiment, load_experiment
from dispatcher.config.model import BuildStep
from dispatcher.config.repository import AXIS
from dispatcher.config.sizes import SIZE_KEYS
from dispatcher.errors import ConfigError, UsageError
from measurer.shared.suite_builds import DEFAULT_BUILDS

# The keys that say what is measured, in the file's order. The others say where, and for whom.
KEPT = (
    *("experiment", "description", "repository", "matrix", "commits", "include", "exclude"),
    *("compare", "baseline", "trials", "max_trials", "min_trials", "precision", "threshold"),
    *("gate", "layouts", "seed", "inputs", "packages", "secrets", "env", "suite", "only", "build"),
    *("setup", "command", "worker", "teardown", "success_codes", "warmup", "instrument"),
    *("measure", "harness", "metrics", "agree", "outputs", "snapshot", "snapshot_period"),
    *("checkpoint", "timeout", "cpu_timeout", "max_total_time", "expected_duration", "retries"),
    *("max_lost_attempts", "runner_num_cpu_cores", "runner_memory"),
)
_DERIVED = ("settings", "tags")  # these are written as part of `matrix`
_PLAIN = Experiment(experiment="")


def study_of(experiment: Experiment) -> Experiment:
    """Without the author's machines, accounts, schedule and notifications."""
    kept = {key: getattr(experiment, key) for key in (*KEPT, *_DERIVED)}
    # A tag that `exclude` drops has no commit to be pinned to.
    tags = experiment.matrix[AXIS] if experiment.tags else ()
    kept["tags"] = tuple(tag for tag in tags if tag in experiment.revisions)
    if kept["tags"]:
        kept["matrix"] = experiment.matrix | {AXIS: kept["tags"]}
    matrix = {axis: set(values) for axis, values in kept["matrix"].items()}
    # Beside `--set matrix`, an entry may match nothing, which a file may not.
    kept["exclude"] = tuple(
        entry for entry in experiment.exclude if all(v in matrix[a] for a, v in entry.items())
    )
    return Experiment(**kept)


def keys_of(study: Experiment) -> dict[str, Any]:
    given = {
        key: getattr(study, key) for key in KEPT if getattr(study, key) != getattr(_PLAIN, key)
    }
    if study.suite:
        del given["harness"]
        default = DEFAULT_BUILDS.get(study.suite, "")
        if study.build == (BuildStep(command=default, per=tuple(study.matrix)),):
            del given["build"]
    keys: dict[str, Any] = msgspec.to_builtins(given)
    for axis, values in study.settings.items():
        if axis not in SIZE_KEYS:
            named = {name: {"name": name, **msgspec.to_builtins(v)} for name, v in values.items()}
            keys["matrix"][axis] = [named.get(value, value) for value in study.matrix[axis]]
    if study.tags:
        keys["matrix"][AXIS] = {"tags": study.tags}
    for step in keys.get("build", ()):
        if not step["per"]:
            del step["per"]
    for name, value in keys.get("metrics", {}).items():
        if isinstance(value, dict):
            keys["metrics"][name] = {key: each for key, each in value.items() if each is not None}
    if study.inputs:
        keys["inputs"] = [*map(_as_pattern, study.inputs)]
    return keys


def _as_pattern(name: str) -> str:
    if "*" in name or "?" in name or name != name.strip():
        name = re.sub(r"[*?\[\s]", r"[\g<0>]", name)
    return f"./{name}" if name.startswith("~") else name


def strings_in(value: Any, where: str = "") -> Iterator[tuple[str, str]]:
    """Each text and each name of a mapping, after the key that it stands under."""
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict):
        for name, each in value.items():
            # Only below these are the names the user's own.
            if where.rpartition(".")[2] in ("matrix", "env", "metrics", "include"):
                yield where, name
            yield from strings_in(each, f"{where}.{name}" if where else name)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from strings_in(each, where)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.replace("\n", "").isprintable() else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        tag = f"tag:yaml.org,2002:{'int' if data.is_integer() else 'float'}"
        return self.represent_scalar(tag, f"{Decimal(repr(data)).normalize():f}")


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_float)


def text_of(study: Experiment) -> str:
    keys = keys_of(study)
    metrics = (each for each in keys.get("metrics", {}).values() if isinstance(each, dict))
    for mapping in (keys, *metrics):
        for key in mapping.keys() & {"threshold", "precision"}:
            mapping[key] = f"{(Decimal(repr(mapping[key])) * 100).normalize():f}%"
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def check_means(file: Path, study: Experiment) -> None:
    """Read the file as `run` will. Today's rules may refuse what an earlier release ran."""
    remedy = "change that in your file, run it again, and export that run"
    try:
        read = load_experiment(file).experiment
    except ConfigError as error:
        problems = (f"\n  {p.where.rpartition(' ')[2]}: {p.problem}" for p in error.problems)
        raise UsageError(f"the export would not run:{''.join(problems)}\n  -> {remedy}") from None
    read = msgspec.structs.replace(
        read, inputs=dict.fromkeys(read.inputs, ""), repository=study.repository
    )
    for key in (*KEPT, *_DERIVED):
        if getattr(read, key) != getattr(study, key):
            raise UsageError(f"{key}: a file cannot give it the value that it had\n  -> {remedy}")
