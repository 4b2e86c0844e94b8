"""Which edits of settings and inputs may go on with a stored run."""

import json

import pytest
from msgspec.structs import replace

from dispatcher.config import load_experiment
from dispatcher.store.ledger.records import Began, Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.resuming.changes import conflicts
from dispatcher.store.resuming.continuing import continuation
from measurer.shared.causes import Cause
from measurer.shared.results import Host, Row
from measurer.shared.stored.filestore import FolderStore


@pytest.fixture
def read(tmp_path):
    def read(*values, target="local", **keys):
        file = tmp_path / "e.yaml"
        file.write_text(json.dumps({"matrix": {"v": values}, "command": "true"} | keys))
        return load_experiment(file, target=target).experiment

    return read


def refused(old, new, retry_failed=False):
    return conflicts(Manifest(experiment=old, uid="u", seed=1), new, {}, retry_failed=retry_failed)


A = {"name": "a", "env": {"N": 1}, "timeout": 10}


@pytest.mark.parametrize(
    ("values", "retry_failed", "said"),
    [
        ([A, "b", {"name": "c", "runner_num_cpu_cores": 8}], False, None),
        ([A, {"name": "b", "command": "true"}], False, None),
        ([A | {"timeout": 20}, "b"], True, None),
        ([A | {"timeout": 20}, "b"], False, "timeout was raised"),
        ([A | {"env": {"N": 2}}, "b"], True, "value 'a': env changed"),
        ([A, {"name": "b", "runner_num_cpu_cores": 8}], True, "runner_num_cpu_cores changed"),
        ([A, {"name": "b", "runner_machine_type": "c3-standard-4"}], True, "type changed"),
    ],
)
def test_a_named_value_may_be_added_but_not_changed(read, values, retry_failed, said):
    found = refused(read(A, "b", target="emulate"), read(*values, target="emulate"), retry_failed)
    assert list(found) == ["matrix.v"] and said in found["matrix.v"] if said else not found


def test_a_run_keeps_its_method_of_layouts(read):
    unsaid, varied, as_built = read(A), read(A, layouts="vary"), read(A, layouts="as-built")
    assert not refused(as_built, unsaid) and not refused(unsaid, varied)
    assert refused(unsaid, as_built) == {"layouts": "changed from vary"}
    assert refused(as_built, varied) == {"layouts": "changed from as-built"}


def test_a_named_value_that_is_gone_is_not_said_to_have_changed(read):
    assert refused(read(A, "b"), read("b")) == {"matrix": "no longer has the cell v='a'"}


def test_a_machine_type_may_not_change_with_the_files_own_keys(read):
    old = read(A, target="emulate", runner_memory="1G")
    for keys in ({"runner_machine_type": "c3-standard-4"}, {"runner_memory": "20G"}):
        new = read(A, target="emulate", **{"runner_memory": "1G"} | keys)
        assert list(refused(old, new, retry_failed=True)) == ["runner_machine_type"]


def test_a_sweep_that_was_stored_as_a_plain_variable_is_not_continued(read):
    new = read(matrix={"runner_num_cpu_cores": [1, 2]})
    old = replace(new, settings={}, runner_machine_type="n2d-standard-4")
    assert "was a plain variable" in refused(old, new)["matrix.runner_num_cpu_cores"]


def test_a_new_named_value_may_bring_its_own_input(read):
    old = {"name": "a", "command": "cat data/*"}
    stored = Manifest(experiment=read(old), uid="u", seed=1)
    new = read(old, {"name": "b", "command": "./b.sh <data/b"})
    assert not conflicts(stored, new, {"b.sh": "1"}, retry_failed=False)
    assert "gained data/b" in conflicts(stored, new, {"data/b": "1"}, retry_failed=False)["inputs"]


def row(value, cause=None):
    state = "failed" if cause else "done"
    return Result(row=Row(trial=value, params={"v": value}, repetition=1, state=state, cause=cause))


RUNNING = Began(task="t", attempt="1-x", number=1, at=0, worker="w", host=Host(name="h"))
ONE_FAILED = [row("in/a"), row("in/b", Cause.EXIT_CODE)]


@pytest.mark.parametrize(
    ("keys", "records", "changed", "outcome"),
    [
        ({}, ONE_FAILED, "in/b", "mends"),
        ({}, ONE_FAILED, "in/a", "refused"),
        ({}, ONE_FAILED, "shared", "refused"),
        ({}, [*ONE_FAILED, RUNNING], "in/b", "refused"),
        ({"build": "cat in/* > $BUILD/all"}, ONE_FAILED, "in/b", "refused"),
        ({"trials": "auto"}, ONE_FAILED, "in/b", "mends"),
        ({"trials": "auto", "baseline": "in/b"}, ONE_FAILED, "in/b", "refused"),
        ({}, ONE_FAILED[1:], "shared", "starts_afresh"),
        ({}, [*ONE_FAILED[1:], RUNNING], "shared", "refused"),
        ({"outputs": "out"}, [row("in/b", Cause.MEASURE)], "shared", "refused"),
    ],
)
def test_an_input_may_change_if_no_success_rests_on_it(
    read, tmp_path, keys, records, changed, outcome
):
    experiment, store = read("in/a", "in/b", **keys), FolderStore(tmp_path / "store")
    ledger = Ledger(store, "test")
    for record in records:
        ledger.add(record)
    ledger.commit()
    digests = dict.fromkeys(("in/a", "in/b", "shared"), "old")
    stored = Manifest(experiment=experiment, uid="u", seed=1, input_digests=digests)
    found = continuation(stored, experiment, digests | {changed: "new"}, store, retry_failed=False)
    assert getattr(found, outcome)
    assert found.failures == (("in/b",) if outcome == "mends" else ())
