from pathlib import Path

import pytest
from msgspec.structs import replace

from dispatcher.config import Cells, load_experiment
from dispatcher.config.model import FORMS
from dispatcher.run.exporting.experiment_file import KEPT, check_means, study_of, text_of

OF_THE_AUTHOR = """
    profiler experiment_filestore report_filestore redis_host worker_timeout notify notify_on
    local_experiment hosts ssh_options slurm cloud_project cloud_compute_zone docker_registry image
    runner_machine_type runner_disk_size runner_disk_type min_cpu_platform labels container_seccomp
    max_instances preemptible_runners on_demand_fallback boot_timeout network subnetwork external_ip
    service_account dispatcher_service_account deadline budget_usd prices schedule timezone
"""
AWKWARD = [
    *("null", "~", "", "no", "010", "1e3", "3.10", "a: b", "# c", "*d", "!e", "<<", "[f]", "g, h"),
    *(" i ", "j\n", "k\n\n  l \n", "\tm", "n\r\no", "é\x85\u2028", "=1+1", "'\"", "---", "p\u00a0"),
]
CLOUD = {
    "cloud_project": "hopper-lab",
    "cloud_compute_zone": "us-central1-a",
    "experiment_filestore": "gs://hopper-bucket/runs",
    "docker_registry": "us-central1-docker.pkg.dev/hopper-lab/tools",
    "schedule": "0 2 * * *",
}
STUDIES = [
    {"matrix": {"v": AWKWARD}, "command": ["echo", *AWKWARD], "description": "\n".join(AWKWARD)},
    {
        "matrix": {"a": [{"name": "x", "env": {"CC": "gcc"}, "timeout": "1ms"}, "y"], "b": [1, 2]},
        "include": [{"a": "z", "b": [1, 2]}],
        "exclude": [{"a": "y", "b": 2}],
        "compare": ["a", "b"],
        "baseline": {"a": "x", "b": 2},
        "trials": "auto",
        "threshold": "100%",
        "precision": "0.00007%",
        "metrics": {"<<": {"threshold": "7%"}, "n": "higher"},
        "agree": [],
        "build": ["make", {"command": ["make", "all"], "per": ["a"]}],
        "command": "true",
    },
    {"matrix": {"runner_memory": ["1GB", "2GiB"]}, "worker": "a:B", "timeout": "1h", **CLOUD},
    {"include": [{"a": 1}, {"b": 2}], "command": "true", "hosts": ["hopper@lab1"]},
    {"command": "true", "slurm": {"options": ["--account=hopper"]}, "success_codes": [10, 20]},
]


def test_each_key_is_known_to_be_of_the_study_or_of_its_author():
    assert sorted(FORMS) == sorted([*KEPT, *OF_THE_AUTHOR.split()])


def written_and_read(experiment, tmp_path):
    study = replace(study_of(experiment), inputs={})
    (file := tmp_path / "experiment.yaml").write_text(text_of(study))
    check_means(file, study)
    read = load_experiment(file).experiment
    assert [*Cells(read)] == [*Cells(experiment)]
    assert read.local_experiment
    return file.read_text()


@pytest.mark.parametrize("keys", STUDIES)
def test_the_file_has_the_same_cells_and_none_of_the_authors_machines(keys, tmp_path):
    assert "hopper" not in written_and_read(load_experiment(keys).experiment, tmp_path)


def test_a_narrowed_matrix_loses_the_exclusions_that_match_nothing(tmp_path):
    keys = {"matrix": {"a": [1, 2, 3]}, "exclude": {"a": 3}, "command": "true"}
    experiment = load_experiment(keys, overrides=["matrix.a=[1, 2]"]).experiment
    assert "exclude" not in written_and_read(experiment, tmp_path)


def test_every_example_can_be_written_as_a_file(tmp_path):
    files = [*Path(__file__).parents[2].glob("experiment_configs/*/*.yaml")]
    assert files
    for file in files:
        written_and_read(load_experiment(file).experiment, tmp_path)
