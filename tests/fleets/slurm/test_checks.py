"""What is refused before Slurm is asked."""

import json

import pytest

from dispatcher import config
from dispatcher.errors import UsageError
from dispatcher.fleets.choose import backend_for
from dispatcher.store.status import Status


@pytest.fixture
def load(tmp_path):
    def load(**keys):
        (file := tmp_path / "lab.yaml").write_text(json.dumps({"command": "true", **keys}))
        return config.load_experiment(file).experiment

    return load


def check(experiment):
    return backend_for(experiment).check(experiment, None)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"slurm": {"time": "1h"}, "max_total_time": "1h"}, "a job of 60 min has 3420 s"),
        ({"slurm": {"time": "1h"}, "expected_duration": "2h"}, r"7200 s \(expected_duration\)"),
        ({"slurm": {"cores": 2}, "runner_num_cpu_cores": 4}, "needs 4 cores, and a job has 2"),
        ({"slurm": {"options": ["--array=1-9"]}}, "--array=1-9 cannot be used"),
        ({"slurm": {}, "experiment_filestore": "gs://bucket/x"}, "is not a folder"),
    ],
)
def test_what_could_never_work_is_refused(load, keys, words):
    with pytest.raises(UsageError, match=words):
        check(load(**keys))


def test_a_long_timeout_is_only_a_warning_and_a_checkpoint_lifts_the_limit(load):
    (warning,) = check(load(slurm={"time": "1h"}, timeout="2h"))
    assert "a longer one fails" in warning
    assert check(load(slurm={"time": "1h"}, max_total_time="9h", checkpoint="state")) == []


def test_another_login_node_waits_for_a_live_dispatcher(load, monkeypatch):
    backend = backend_for(load(slurm={}))
    live = Status(experiment="lab", state="running", stale_at=float("inf"))
    assert backend.is_dispatcher_gone(live)
    monkeypatch.setattr("os.uname", lambda: type("Uname", (), {"nodename": "another"}))
    assert not backend.is_dispatcher_gone(live)
    backend.folder.unlock()
