"""The JSON Schema of an experiment file, for editors."""

from copy import deepcopy
from typing import Any

from msgspec.structs import fields

from dispatcher.config import fuzzbench
from dispatcher.config.draft import ALIASES, FORMS
from dispatcher.config.forms.basic import IGNORED_KEYS, Schema
from dispatcher.config.model import Experiment

_DESCRIPTIONS = {
    "experiment": "The experiment's name. Default: the file's stem.",
    "description": "Free text, shown in the report.",
    "matrix": "Axes, each a list of values or a glob. Each is an environment variable.",
    "include": "Cells to add.",
    "exclude": "Cells of the matrix to drop.",
    "repository": "A git URL or path. The values of the axis revision become its commits.",
    "trials": "Repetitions of each cell, or auto: until each comparison is decided.",
    "compare": "The axis under comparison. Default: the first; with a repository, revision.",
    "baseline": "The value of compare that each other variant is compared with.",
    "max_trials": "The most repetitions of a cell under trials: auto. Default: 200.",
    "threshold": "The smallest difference that matters under trials: auto. Default: 2%.",
    "gate": "Under trials: auto, exit with 4 if a variant is worse than the baseline.",
    "seed": "Fixes the order of trials and their TRIAL_SEED.",
    "command": "What is timed. Text runs in bash; a list runs with no shell.",
    "worker": "In place of command: module:Class, with run(params) -> dict.",
    "setup": "An untimed command before each run of command. It may leave a server running.",
    "teardown": "An untimed command after each run of command.",
    "success_codes": "Exit codes of command that mean success. Default: 0.",
    "env": "More environment variables.",
    "inputs": "Files and folders that trials see.",
    "outputs": "Files of a trial to keep.",
    "build": "Untimed steps that write into $BUILD.",
    "measure": "An untimed command that prints one JSON object.",
    "harness": "The format of what `measure` prints or, without it, of what `command` prints.",
    "metrics": "Which way is better, for each metric.",
    "timeout": "Reaching it fails the trial.",
    "max_total_time": "Reaching it ends the trial as a success.",
    "snapshot": "Files that are captured and measured while the trial runs.",
    "snapshot_period": "How often snapshots and checkpoints are taken.",
    "checkpoint": "Paths that are saved each period and restored after a lost attempt.",
    "retries": "Reruns after a failure.",
    "max_lost_attempts": "How often a trial may be lost with its worker before it fails.",
    "warmup": "Untimed runs before the timed one.",
    "expected_duration": "How long a trial should take: a hint for scaling.",
    "instrument": "A Valgrind tool to run the command under.",
    "runner_num_cpu_cores": "Physical cores of each trial.",
    "runner_memory": "The memory limit of each trial.",
    "experiment_filestore": "A folder or gs:// URL for results. Default: under DISPATCHER_HOME.",
    "report_filestore": "A folder or gs:// URL for reports.",
    "redis_host": "host[:port] or URL of an existing Redis. Default: a private one.",
    "worker_timeout": "A worker that is silent for this long loses its attempts.",
    "secrets": "Variables of the launching shell for git, builds, trials and notify. Never stored.",
    "notify": "A URL, or $NAME of a secret, that is sent a message when a run ends.",
    "notify_on": "Any of regression, failure and always. Default: the first two.",
    "local_experiment": "Run on this machine. Default: true unless cloud_project is set.",
    "cloud_project": "The Google Cloud project's id.",
    "cloud_compute_zone": "One zone or a list.",
    "docker_registry": "Where the workers' image is kept.",
    "image": "The image. Default: <docker_registry>/measure-worker:<experiment>.",
    "packages": "Debian packages that `dispatcher image` adds to the image.",
    "runner_machine_type": "The workers' machine type, or a list of which any will do. "
    "The default grows to fit a trial.",
    "runner_disk_size": "The size of each worker's disk.",
    "runner_disk_type": "The type of each worker's disk, such as pd-ssd.",
    "min_cpu_platform": "The oldest processor that a worker may have, such as AMD Milan.",
    "labels": "Labels for the VMs and their disks, by which the bill can be split.",
    "container_seccomp": "With unconfined, trials may make the system calls that Docker blocks.",
    "max_instances": "The most worker VMs at once.",
    "preemptible_runners": "Use Spot VMs.",
    "on_demand_fallback": "The share of trials that may move to standard VMs.",
    "boot_timeout": "A VM whose worker has not reported by then is replaced.",
    "network": "The VPC network.",
    "subnetwork": "The subnetwork.",
    "external_ip": "Give VMs a public address. Without one they need another way to Google.",
    "service_account": "The VMs' service account.",
    "dispatcher_service_account": "That of the dispatcher VM and Scheduler jobs. "
    "Default: service_account.",
    "deadline": "The longest that the whole run may take. A cloud run always has one.",
    "budget_usd": "The run stops before its estimated cost passes this.",
    "prices": "US dollars for an hour of one VM, for the estimate.",
    "schedule": "A cron line, for `dispatcher schedule`.",
    "timezone": "The tz database name that schedule is read in.",
}
# Their defaults depend on other keys.
_DERIVED = ("local_experiment", "runner_machine_type")


def json_schema() -> dict[str, Any]:
    """It takes whatever the reader takes. The reader refuses more, such as a missing input.

    No key is required, since any may come from `--set`.
    """
    properties: dict[str, Schema] = {}
    for field in fields(Experiment):
        if (key := field.name) not in FORMS:
            continue
        properties[key] = {"description": _DESCRIPTIONS[key], **_or_null(FORMS[key].schema)}
        if isinstance(field.default, int | float | str) and key not in _DERIVED:
            properties[key]["default"] = field.default
    for alias, key in ALIASES.items():
        properties[alias] = properties[key] | {"description": f"Another name for {key}."}
    for key in fuzzbench.WITHOUT_A_JOB:
        properties[key] = {"description": "A FuzzBench key that is ignored.", "deprecated": True}
    properties["<<"] = {"description": "Merges other mappings into this one."}
    return deepcopy(
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "measure-dispatcher experiment",
            "type": "object",
            "properties": properties,
            "additionalProperties": False,
            **IGNORED_KEYS,
        }
    )


def _or_null(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
    kinds = schema["type"]
    return schema | {"type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]}
