import pytest

from measurer.shared.suite_builds import DEFAULT_BUILDS

REVISIONS = "repository: https://example.com/r\nmatrix: {revision: [a, b], size: [1, 2]}\n"
BUILD = "build: [{command: make, per: [revision]}]\n"


def test_a_suite_brings_its_harness_and_a_build_for_each_cell(load):
    found = load(REVISIONS + "suite: pytest\nonly: test_read[a b]").experiment
    assert (found.harness, found.only) == ("pytest-benchmark", ("test_read[a b]",))
    (step,) = found.build
    assert (step.command, step.per) == (DEFAULT_BUILDS["pytest"], ("revision", "size"))


def test_a_build_in_the_file_replaces_the_default(load):
    assert [step.command for step in load(REVISIONS + BUILD + "suite: go").experiment.build] == [
        "make"
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("suite: go", "has no project to build"),
        ("command: x\nonly: a", "benchmarks of a `suite`"),
        (REVISIONS + "suite: golang", "go"),
        (REVISIONS + "suite: go\ncommand: x", "cannot be combined with `suite: go`"),
        (REVISIONS + "suite: go\nmeasure: x", "cannot be combined with `suite`"),
        (REVISIONS + "suite: go\nmetrics: {wall_s: lower}", "no metric of a benchmark"),
        (REVISIONS + BUILD + "suite: google-benchmark", "name the benchmark program"),
        (REVISIONS + "suite: google-benchmark\ncommand: x", "has no default build"),
        (
            REVISIONS + "suite: go\nbuild: [{command: make, per: [revision]}, strip]",
            "add revision to the `per` of the last step",
        ),
    ],
)
def test_a_mistake_gets_one_message_that_says_what_to_do(problems, text, said):
    (problem,) = problems(text)
    assert said in str(problem)
