"""Where a file runs, and the defaults that follow."""

import pytest

from dispatcher.config import load_experiment, peek
from dispatcher.errors import ConfigError, UsageError

CLOUD = """
project: my-project
cloud_compute_zone: us-central1-a
docker_registry: gcr.io/my-project/
experiment_filestore: gs://data/experiments
report_filestore: gs://reports
"""


def test_a_bare_file_runs_here_without_bounds(read):
    experiment = read("")
    assert experiment.local_experiment
    assert (experiment.deadline, experiment.image, experiment.experiment_filestore) == (None,) * 3


def test_a_project_makes_it_a_cloud_run(read):
    experiment = read(CLOUD)
    assert not experiment.local_experiment
    assert experiment.image == "gcr.io/my-project/measure-worker:experiment"
    assert (experiment.runner_machine_type, experiment.max_instances) == (("n2d-standard-4",), 10)
    assert read(CLOUD, "image=debian:12").image == "debian:12"
    assert read(CLOUD, "local_experiment=true").local_experiment


def test_a_cloud_run_always_has_a_deadline(read):
    assert read(CLOUD).deadline == 48 * 3600
    assert read(CLOUD, "max_total_time=23h").deadline == 92 * 3600
    assert read(CLOUD, "max_total_time=23h", "deadline=1d").deadline == 24 * 3600


@pytest.mark.parametrize(
    ("need", "vcpus"),
    [("runner_num_cpu_cores=2", 4), ("runner_num_cpu_cores=3", 8), ("runner_memory=32GiB", 16)],
)
def test_the_default_machine_fits_a_trial(read, need, vcpus):
    assert read(CLOUD, need).runner_machine_type == (f"n2d-standard-{vcpus}",)


def test_a_cloud_run_names_all_that_it_lacks(problems):
    found = problems("command: x\nlocal_experiment: false")
    assert [line.split(": ")[:2] for line in found] == [
        ["2", key]
        for key in (
            "cloud_project",
            "cloud_compute_zone",
            "experiment_filestore",
            "docker_registry",
        )
    ]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("experiment_filestore=results", "VMs of a cloud run cannot reach"),
        ("redis_host=/run/redis.sock", "Unix socket"),
        ("runner_num_cpu_cores=200", "large enough"),
        ("deadline=200d", "at most 119d"),
        ("prices={c3-standard-8: 1}", "the workers are n2d-standard-4"),
    ],
)
def test_what_cannot_work_in_the_cloud_works_here(problem, read, override, words):
    assert words in problem(CLOUD, override)
    assert read(CLOUD, override, target="local").local_experiment


def test_two_names_for_the_project_must_agree(problem):
    assert "contradicts line 1" in problem(CLOUD + "cloud_project: other")


def test_local_falls_back_from_buckets(read, tmp_path):
    experiment = read(CLOUD, target="local")
    assert (experiment.experiment_filestore, experiment.report_filestore) == (None, None)
    kept = read(CLOUD, "report_filestore=out/../reports", target="local")
    assert kept.report_filestore == str(tmp_path / "reports")


def test_emulate_fills_in_only_what_is_lacking(read):
    bare = read("local_experiment: true\nexperiment_filestore: results", target="emulate")
    assert not bare.local_experiment
    assert all((bare.cloud_project, bare.cloud_compute_zone, bare.image, bare.deadline))
    assert bare.experiment_filestore.startswith("gs://")
    assert read(CLOUD, target="emulate") == read(CLOUD)


@pytest.mark.parametrize(
    ("written", "url", "password"),
    [
        ("db", "redis://db:6379", None),
        ("127.0.0.1:7000", "redis://127.0.0.1:7000", None),
        ("[::1]:7000", "redis://[::1]:7000", None),
        ("/run/redis.sock", "unix:///run/redis.sock", None),
        ("redis://:s3cret@db/2", "redis://db:6379/2", "s3cret"),
        ("rediss://me:s3cret%2F@@db:1", "rediss://me@db:1", "s3cret/@"),
        (":s3cret@db", "redis://db:6379", "s3cret"),
        ("unix:///r.sock?db=1&password=s3cret", "unix:///r.sock?db=1", "s3cret"),
    ],
)
def test_a_redis_password_is_kept_apart(load, written, url, password):
    text = f'command: x\nredis_host: "{written}"'
    for loaded in (load(text), load(text, f"redis_host={written}")):
        assert (loaded.experiment.redis_host, loaded.redis_password) == (url, password)
        assert "s3cret" not in repr(loaded)


def test_passwords_that_are_not_in_use_are_hidden_too(load):
    text = 'command: x\n# redis_host: redis://:s3cret1@a\nredis_host: "redis://:s3cret2@b"\n'
    loaded = load(text, "redis_host=c")
    assert loaded.source == text.replace("s3cret1", "REDACTED").replace("s3cret2", "REDACTED")


@pytest.mark.parametrize("url", ["redis://:s3cret@db:x", "redis://s3cret@db", "http://:s3cret@db"])
def test_a_refusal_does_not_repeat_the_password(problem, url):
    assert "s3cret" not in problem(f"redis_host: {url}")


def test_peek_overlooks_what_does_not_help_to_find_an_experiment(write, tmp_path):
    broken = "inputs: [gone]\ntrails: 1\ntrials:\ntrials: 0\n"
    assert peek(write(broken + CLOUD)) == ("experiment", "my-project", "gs://data/experiments")
    local = broken + "experiment: 2020-10-13\nexperiment_filestore: out\ncloud_project:"
    assert peek(write(local)) == ("2020-10-13", None, str(tmp_path / "out"))


def test_peek_does_not_overlook_a_project_that_makes_no_sense(write):
    with pytest.raises(ConfigError, match="project's id"):
        peek(write("cloud_project: My Project"))


def test_a_misspelt_target_is_refused(tmp_path):
    (tmp_path / "e.yaml").write_text("command: 'true'")
    with pytest.raises(UsageError, match="use one of file, local, emulate"):
        load_experiment(tmp_path / "e.yaml", target="emulated")
