import pytest

CLOUD = """
cloud_project: my-project
cloud_compute_zone: us-central1-a
docker_registry: us-central1-docker.pkg.dev/my-project/tools
experiment_filestore: gs://my-bucket/experiments
"""
AXIS = "matrix: {codec: [a, b], runner_machine_type: [n2-standard-4, t2a-standard-4]}\n"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("runner_machine_type: g2-standard-4", "g2-standard-4 has GPUs"),
        ("matrix: {runner_machine_type: [g1-small, a2-highgpu-1g]}", "a2-highgpu-1g has GPUs"),
        ("runner_machine_type: [n2-standard-4, c4a-standard-4]", "c4a-standard-4 is Arm and n2-"),
    ],
)
def test_types_that_cannot_work_are_refused_by_name(problem, lines, words):
    assert words in problem(CLOUD + lines)


def test_auto_may_have_an_axis_of_types_that_is_not_compared(read):
    assert read(f"{CLOUD}{AXIS}trials: auto").compare == "codec"


def test_auto_is_refused_where_only_some_pairs_differ_in_type(problem):
    variants = "[default, {name: fixed, runner_machine_type: n2d-standard-4}]"
    matrix = f"matrix: {{vm: {variants}, runner_memory: [1GiB, 20GiB]}}"
    assert "differ in machine type" in problem(f"{CLOUD}{matrix}\ntrials: auto")
