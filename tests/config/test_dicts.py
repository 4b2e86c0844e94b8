"""A dict in place of a file."""

from pathlib import Path

import pytest

from dispatcher import ConfigError, UsageError
from dispatcher.config import load_experiment


def problems_of(keys):
    with pytest.raises(ConfigError) as raised:
        load_experiment(keys)
    return [(each.where, each.problem) for each in raised.value.problems]


def test_a_dict_means_what_its_file_does_and_paths_start_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.txt").touch()
    keys = {
        "experiment": "same",
        "matrix": {"n": range(2), "text": ("a,b", "null", "é\n#", ""), "x": [1.5, 1e-07, True]},
        "command": ["echo", "$n"],
        "inputs": Path("data.txt"),
        "experiment_filestore": "results",
        "trials": "auto",
        "threshold": 0.03,
        "gate": True,
        "timeout": None,
    }
    loaded = load_experiment(keys, overrides=["warmup=2"])
    experiment = loaded.experiment
    assert experiment.matrix == {
        "n": ("0", "1"),
        "text": ("a,b", "null", "é\n#", ""),
        "x": ("1.5", "1e-07", "true"),
    }
    assert experiment.inputs == {"data.txt": str(tmp_path / "data.txt")}
    assert experiment.experiment_filestore == str(tmp_path / "results")
    assert (experiment.gate, experiment.warmup, experiment.timeout) == (True, 2, None)
    Path("same.yaml").write_text(loaded.source)
    assert load_experiment("same.yaml", overrides=["warmup=2"]).experiment == experiment


def test_only_the_same_dict_gets_the_same_default_name():
    names = [load_experiment({"command": c}).experiment.experiment for c in ("a", "a", "b")]
    assert names[0] == names[1] != names[2]
    assert load_experiment({"command": "a"}, name="mine").experiment.experiment == "mine"


def test_every_problem_is_named_by_its_key():
    assert [where for where, _ in problems_of({"trails": 3, "timeout": "soon"})] == [
        "the dict's trails",
        "the dict's timeout",
        "the dict: command",
    ]
    assert problems_of({"matrix": {"n": {1, 2}, 3: []}, "command": "\udcff"}) == [
        ("the dict's matrix.n", "cannot use a value of type set"),
        ("the dict's matrix.3", "this key is not a str"),
        ("the dict's command", "is not valid UTF-8"),
    ]


def test_a_dict_with_no_end_is_refused():
    holds_itself = {"command": "true"}
    holds_itself["env"] = [holds_itself]
    assert "nested deeper" in problems_of(holds_itself)[0][1]
    assert "passes the limit" in problems_of({"env": {"a": ["x" * 10**6] * 10**3}})[0][1]


def test_a_password_is_kept_out_of_the_source():
    loaded = load_experiment({"command": "true", "redis_host": "redis://:hush@127.0.0.1"})
    assert (loaded.redis_password, "hush" in loaded.source) == ("hush", False)


@pytest.mark.parametrize("overrides", ["trials=3", {"trials": 3}, [("trials", 3)], 3])
def test_overrides_are_a_list_of_strings(overrides):
    with pytest.raises(UsageError, match="a list of KEY=VALUE strings"):
        load_experiment({"command": "true"}, overrides=overrides)
