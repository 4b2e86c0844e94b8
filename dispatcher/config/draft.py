"""The form of each key, and the reading of a file's keys one by one."""

import re
from typing import Any

import msgspec

from dispatcher.config import fuzzbench, limits, names
from dispatcher.config.findings import Findings, Refused, Scope, choose_from, closest, quoted
from dispatcher.config.forms import cloud_names, cron, quantities
from dispatcher.config.forms.basic import TEXT, Form, as_typed, choice, scalar, several, words
from dispatcher.config.forms.labels import LABELS
from dispatcher.config.forms.matrix import MATRIX, PATTERNS
from dispatcher.config.forms.named_values import SIZE_FORMS
from dispatcher.config.forms.prices import PRICES
from dispatcher.config.forms.redis_url import redis_server
from dispatcher.config.forms.success_codes import SUCCESS_CODES
from dispatcher.config.forms.work import BUILD, COMMAND, ENV, METRICS
from dispatcher.config.repository import repository
from dispatcher.config.resolve.inputs import PATHS
from dispatcher.config.syntax.nodes import Place, Table, is_null


def _count(least: int, most: int) -> Form[int]:
    schema = {"type": ["integer", "string"], "minimum": least, "maximum": most}
    return scalar(lambda text: quantities.whole_number(text, least, most), schema)


def _trials(text: str) -> int | str:
    if text == "auto":
        return text
    try:
        return quantities.whole_number(text, 1, limits.TRIALS)
    except Refused as refused:
        raise Refused(refused.problem, f"{refused.remedy}, or `auto`") from None


def _threshold(text: str) -> float:
    value = quantities.share(text)
    if value == 1 and not text.endswith("%"):
        raise Refused(f"`{text}` would mean 100%", "write 1% or 100%")
    return value


def _event(text: str) -> str:
    if text not in (events := ("regression", "failure", "always")):
        raise Refused(f"{quoted(text)} is not an event", choose_from(text, events))
    return text


_AMOUNT = {"type": ["number", "string"], "minimum": 0}
_DURATION = scalar(quantities.duration_s, _AMOUNT | {"examples": ["90s", "15m", "1h30m"]})
_TRUTH = scalar(quantities.truth, {"type": ["boolean", "string", "integer"]})
_IN_TRIAL = several(scalar(names.path_in_trial))

FORMS: dict[str, Form[Any]] = {
    "experiment": scalar(names.experiment_name),
    "description": Form(as_typed, TEXT),
    "matrix": MATRIX,
    "include": PATTERNS,
    "exclude": PATTERNS,
    "repository": scalar(repository),
    "trials": scalar(_trials, _count(1, limits.TRIALS).schema | {"examples": ["auto", 20]}),
    "compare": scalar(str),
    "baseline": Form(as_typed, TEXT),
    "max_trials": _count(1, limits.MAX_TRIALS),
    "threshold": scalar(_threshold, _AMOUNT | {"maximum": 1, "examples": ["3%", 0.03]}),
    "gate": _TRUTH,
    "seed": _count(0, 2**63 - 1),
    "command": COMMAND,
    "worker": scalar(names.worker_class),
    "setup": COMMAND,
    "teardown": COMMAND,
    "success_codes": SUCCESS_CODES,
    "env": ENV,
    "inputs": PATHS,
    "outputs": _IN_TRIAL,
    "build": BUILD,
    "measure": COMMAND,
    "harness": choice("google-benchmark", "pytest-benchmark", "go", "cargo"),
    "metrics": METRICS,
    "timeout": _DURATION,
    "max_total_time": _DURATION,
    "snapshot": _IN_TRIAL,
    "snapshot_period": _DURATION,
    "checkpoint": _IN_TRIAL,
    "retries": _count(0, 10_000),
    "max_lost_attempts": _count(1, 10_000),
    "warmup": _count(0, 10_000),
    "expected_duration": _DURATION,
    "instrument": choice("memcheck", "callgrind"),
    "runner_num_cpu_cores": SIZE_FORMS["runner_num_cpu_cores"],
    "runner_memory": SIZE_FORMS["runner_memory"],
    "experiment_filestore": scalar(cloud_names.filestore),
    "report_filestore": scalar(cloud_names.filestore),
    "redis_host": scalar(redis_server),
    "worker_timeout": _DURATION,
    "secrets": words(names.secret_name),
    "notify": scalar(str),
    "notify_on": words(_event),
    "local_experiment": _TRUTH,
    "cloud_project": scalar(cloud_names.project),
    "cloud_compute_zone": words(cloud_names.zone),
    "docker_registry": scalar(cloud_names.registry),
    "image": scalar(cloud_names.image),
    "packages": words(cloud_names.package),
    "runner_machine_type": SIZE_FORMS["runner_machine_type"],
    "runner_disk_size": scalar(quantities.disk_bytes, _AMOUNT | {"examples": ["100GB"]}),
    "runner_disk_type": scalar(cloud_names.disk_type),
    "min_cpu_platform": scalar(cloud_names.cpu_platform),
    "labels": LABELS,
    "container_seccomp": choice("default", "unconfined"),
    "max_instances": _count(1, 100_000),
    "preemptible_runners": _TRUTH,
    "on_demand_fallback": scalar(quantities.share, _AMOUNT | {"maximum": 1, "examples": ["10%"]}),
    "boot_timeout": _DURATION,
    "network": scalar(cloud_names.network),
    "subnetwork": scalar(cloud_names.subnetwork),
    "external_ip": _TRUTH,
    "service_account": scalar(cloud_names.service_account),
    "dispatcher_service_account": scalar(cloud_names.service_account),
    "deadline": _DURATION,
    "budget_usd": scalar(quantities.budget, _AMOUNT),
    "prices": PRICES,
    "schedule": scalar(cron.cron_line),
    "timezone": scalar(cron.time_zone),
}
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

    def add(self, key: str, problem: str, remedy: str) -> None:
        self.findings.add(self.places.get(key), key, problem, remedy)

    def scope(self, key: str) -> Scope:
        return Scope(self.findings, key)

    def sound(self, *keys: str) -> bool:
        return self.findings.spoilt.isdisjoint(keys)

    def lacks(self, *keys: str) -> bool:
        """None of these keys was given, not even wrongly."""
        return self.sound(*keys) and not any(self.values.get(key) for key in keys)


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
                findings.spoilt.add(meant)  # so that it is not also called missing
        elif is_null(entry.value):
            continue
        elif (value := Scope(findings, written).read(FORMS[key].read, entry.value)) is None:
            findings.spoilt.add(key)
        elif draft.values.setdefault(key, value) != value:
            problem = f"contradicts line {draft.places[key]}, which also sets {key}"
            findings.add(entry.place, written, problem, "keep one of them")
        else:
            draft.places[key] = entry.place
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
