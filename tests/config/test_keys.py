"""Each key is declared once, as a field of the model."""

import msgspec
import pytest

from dispatcher.config import CellSettings, Experiment, load_experiment
from dispatcher.config.forms.named_values import CELL_FORMS
from dispatcher.config.keys import OnChange
from dispatcher.config.model import FORMS, ON_CHANGE
from dispatcher.store.manifest import Manifest
from dispatcher.store.resuming.changes import conflicts

CLOUD = {
    "experiment": "e",
    "matrix": {"v": ["a", "b"]},
    "command": "true",
    "timeout": 10,
    "runner_memory": "2GB",
    "cloud_project": "p",
    "cloud_compute_zone": "us-central1-a",
    "image": "worker:1",
    "experiment_filestore": "gs://b/c",
}
EVERYWHERE = {
    "command": "false",
    "worker": "a:B",
    "setup": "x",
    "teardown": "x",
    "success_codes": (1,),
    "env": {"A": "1"},
    "folder": "/elsewhere",
    "build": ({"command": "make"},),
    "measure": "x",
    "harness": "go",
    "suite": "go",
    "only": ("Parse*",),
    "timeout": 5,
    "max_total_time": 5,
    "snapshot": ("x",),
    "snapshot_period": 5,
    "checkpoint": ("x",),
    "warmup": 1,
    "instrument": "callgrind",
    "runner_num_cpu_cores": 2,
    "runner_memory": 10**9,
}
IN_THE_CLOUD = {
    "cloud_project": "q",
    "image": "worker:2",
    "packages": ("xz-utils",),
    "runner_machine_type": ("c3-standard-4",),
    "runner_disk_type": "pd-ssd",
    "min_cpu_platform": "AMD Milan",
    "container_seccomp": "unconfined",
}


def refused(old, **changes):
    new = msgspec.convert(msgspec.to_builtins(old) | changes, Experiment)
    return list(conflicts(Manifest(experiment=old, uid="u", seed=1), new, {}, retry_failed=False))


@pytest.mark.parametrize("key", EVERYWHERE | IN_THE_CLOUD)
def test_an_edit_that_changes_results_is_refused_by_name(key):
    edit = {key: (EVERYWHERE | IN_THE_CLOUD)[key]}
    assert refused(load_experiment(CLOUD).experiment, **edit) == [key]
    local = load_experiment(CLOUD, target="local").experiment
    assert refused(local, **edit) == ([key] if key in EVERYWHERE else [])


def test_an_edit_that_changes_no_result_is_accepted():
    old = load_experiment(CLOUD).experiment
    assert refused(old, max_instances=2, retries=3, description="x", budget_usd=5) == []


def test_a_field_that_names_no_rule_is_refused():
    assert Experiment.__annotations__["folder"] == str | None
    assert ON_CHANGE["folder"] is OnChange.REFUSED


def test_a_named_value_writes_a_key_as_the_file_does():
    assert {key: FORMS[key] for key in CellSettings.__struct_fields__} == CELL_FORMS


def test_a_machine_type_that_was_stored_as_text_equals_the_same_file_read_again():
    today = load_experiment(CLOUD | {"runner_machine_type": "c3-standard-4"}).experiment
    stored = msgspec.to_builtins(today) | {"runner_machine_type": "c3-standard-4"}
    assert msgspec.json.decode(msgspec.json.encode(stored), type=Experiment) == today
