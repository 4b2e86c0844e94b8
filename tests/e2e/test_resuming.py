"""Running an experiment that exists."""

import errno
import gzip
import json

import pytest
from msgspec.structs import replace

import dispatcher as package
from dispatcher.config import Experiment
from dispatcher.store.manifest import Manifest
from dispatcher.store.resuming.changes import conflicts
from measurer.shared.stored.filestore import FolderStore
from tests.support.cli import dispatcher
from tests.support.lab import MARK


def test_more_trials_cells_and_input_files_are_added_to_what_is_there(lab):
    (lab.folder / "in").mkdir()
    (lab.folder / "in" / "b").write_text("b")
    keys = {"matrix": {"file": {"glob": "in/*"}}, "command": f'{MARK}; cat "$file"'}
    lab.write(trials=2, **keys)
    lab.run()
    before = lab.rows()
    lab.run()
    (lab.folder / "in" / "a").write_text("a")
    lab.write(trials=3, **keys)
    lab.run()
    assert lab.rows()[:2] == before
    assert len(lab.lines()) == len(set(lab.lines())) == len(lab.rows()) == 6


def test_a_change_to_what_is_measured_is_refused_by_name_until_restart(lab):
    lab.write(command="echo one")
    lab.run()
    before = lab.rows()
    lab.write(command="echo two")
    assert "command changed" in lab.run(exit_status=2).stderr
    assert lab.rows() == before
    lab.run("--restart")
    assert "two" in dispatcher("logs", "lab").stdout
    (aside,) = lab.filestore.parent.glob("lab.replaced-*")
    assert package.Run(str(aside)).results() == before


BASE = Experiment(
    experiment="e", command="true", matrix={"a": ("1", "2")}, compare="a", trials=3, timeout=10
)


@pytest.mark.parametrize(
    ("change", "digests", "retry_failed", "refused"),
    [
        ({"max_instances": 99, "retries": 1, "metrics": {"x": "lower"}}, None, False, []),
        ({"matrix": {"a": ("0", "2", "1")}, "trials": 4}, {"f": "1", "0": "2"}, False, []),
        ({"matrix": {"a": ("0", "2", "1")}}, {"f": "1", "g": "2"}, False, ["inputs"]),
        ({"timeout": 20}, None, True, []),
        ({"timeout": 20}, None, False, ["timeout"]),
        ({"timeout": 5}, None, True, ["timeout"]),
        ({"trials": 2, "matrix": {"a": ("1",)}}, None, False, ["trials", "matrix"]),
        ({"matrix": {"a": ("1", "2"), "b": ("x",)}}, None, False, ["matrix"]),
        ({"env": {"A": "1"}, "warmup": 1, "seed": 2}, None, False, ["env", "warmup", "seed"]),
        ({}, {"f": "other"}, False, ["inputs"]),
    ],
)
def test_which_changes_may_continue_an_experiment(change, digests, retry_failed, refused):
    stored = Manifest(experiment=BASE, uid="u", seed=1, input_digests={"f": "1"})
    new = replace(BASE, **change)
    found = conflicts(stored, new, digests or {"f": "1"}, retry_failed=retry_failed)
    assert list(found) == refused


def test_retry_failed_reruns_only_the_failures_and_leaves_one_row_each(lab):
    lab.write(trials=3, command=f'{MARK}; [ "$TRIAL_REPETITION" != 2 ] || [ -e "$SYNC/gate" ]')
    lab.run(exit_status=1)
    lab.open_gate()
    lab.run(exit_status=1)
    assert len(lab.lines()) == 3
    lab.run("--retry-failed")
    found = sorted((row["repetition"], row["state"], row["attempts"]) for row in lab.rows())
    assert found == [(1, "done", 1), (2, "done", 2), (3, "done", 1)]


def test_a_folder_of_other_files_is_never_taken_for_results(lab):
    (lab.folder / "lab").mkdir()
    (lab.folder / "lab" / "thesis.tex").write_text("years of work")
    lab.write(command="true", experiment_filestore=".")
    assert "thesis.tex" in lab.run("--restart", exit_status=2).stderr
    assert [path.name for path in (lab.folder / "lab").iterdir()] == ["thesis.tex"]


def test_damage_is_named_and_a_newer_format_is_refused(lab):
    lab.write(command="true")
    lab.run()
    segment = max((lab.filestore / "ledger").iterdir())
    whole = segment.read_bytes()
    segment.write_bytes(whole[:-9])
    for command in (("results", "lab"), ("run", lab.file)):
        assert segment.name in dispatcher(*command, exit_status=3).stderr
    segment.write_bytes(gzip.compress(b'{"format": 99}\n'))
    assert "version 99" in dispatcher("results", "lab", exit_status=2).stderr
    segment.write_bytes(whole)
    manifest = lab.filestore / "experiment.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": 98}))
    assert "version 98" in lab.run(exit_status=2).stderr


def test_a_full_disk_stops_the_run_cleanly_and_it_resumes_afterwards(lab, monkeypatch):
    create = FolderStore.create

    def full_from_the_third_segment(store, path, data):
        if path.startswith("ledger/") and store.exists("ledger/0000000002.jsonl.gz"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(store, path, data)

    lab.write(trials=30, command="sleep 0.1")
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "create", full_from_the_third_segment)
        status = package.schedule_loop(lab.file)
    assert (status["state"], status["exit_status"]) == ("stopped", 3)
    assert "No space left" in status["reason"]
    assert status["trials"]["done"] == len(lab.rows())
    assert lab.processes() == []
    lab.run()
    assert sorted(row["repetition"] for row in lab.rows()) == list(range(1, 31))
