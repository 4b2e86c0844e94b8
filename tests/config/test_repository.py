import pytest

BUILD = "build: [{per: [revision], command: make}]\n"


def test_revisions_keep_their_text_and_a_path_starts_at_the_file(read, tmp_path):
    text = "repository: ../x\nmatrix: {revision: [1.10, 1234567, 12e3456, 0123]}\nbaseline: 1.10\n"
    experiment = read(text + BUILD)
    assert experiment.matrix["revision"] == ("1.10", "1234567", "12e3456", "0123")
    assert (experiment.baseline, experiment.repository) == ("1.10", f"{tmp_path.parent}/x")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("repository: --upload-pack=x\nmatrix: {revision: [a]}", "is no URL or path"),
        ("repository: 'ext::sh -c x'\nmatrix: {revision: [a]}", "is no URL or path"),
        ("repository: https://h/$TOKEN\nmatrix: {revision: [a]}", "only before the @"),
        ("repository: https://a:$T@h/x\nmatrix: {revision: [a]}", "$T is not one of `secrets`"),
        ("repository: .\nmatrix: {branch: [a]}", "no axis `revision`"),
        ("repository: .\nmatrix: {revision: [--all]}", "`--all` is no revision"),
        ("repository: .\nmatrix: {revision: [last-run]}", "no other revision"),
        ("repository: .\nmatrix: {revision: [last-run, last-change, a]}", "keep one of them"),
        ("repository: .\nmatrix: {revision: [a, last-change, b]}", "no change could move it"),
        (
            "repository: .\nmatrix: {revision: [main, last-run]}\ntrials: auto\ngate: true",
            "write `baseline: last-run`",
        ),
        (
            "repository: .\nmatrix: {revision: [a, last-run]}\ntrials: auto\nnotify: https://h",
            "write `baseline: last-run`",
        ),
    ],
)
def test_refusals(problem, text, said):
    assert said in problem(text, "setup=./fetch $COMMIT")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("build: make -C $SOURCE\ncommand: x", "step 1 uses $SOURCE"),
        ("build: {per: revision, command: x}\ncommand: [$SOURCE/x]", "a trial uses $SOURCE"),
        ("build: make\ncommand: x", "every revision would run the same code"),
    ],
)
def test_revisions_that_no_trial_would_run_are_refused(problems, text, said):
    [problem] = problems(f"repository: .\nmatrix: {{revision: [a, b]}}\n{text}")
    assert said in problem


def test_a_trial_may_fetch_its_commit_itself(load):
    assert not load("repository: .\nmatrix: {revision: [a, b]}\ncommand: x $COMMIT").warnings
    assert load("repository: .\nmatrix: {revision: [a, b]}\ncommand: x\nmeasure: y $COMMIT")


@pytest.mark.parametrize(
    ("text", "compare", "baseline"),
    [
        ("repository: .\nmatrix: {file: [a, b], revision: [v1, main]}", "revision", "v1"),
        ("repository: .\nmatrix: {file: [a, b], revision: [v1, main]}\nbaseline: b", "file", "b"),
        ("repository: .\nmatrix: {file: [a, b], revision: [main]}", "file", "a"),
        ("matrix: {file: [a, b], revision: [last-run, --all]}", "file", "a"),
    ],
)
def test_revisions_are_compared_wherever_their_axis_stands(read, text, compare, baseline):
    experiment = read(f"{text}\ntrials: auto\n{BUILD}")
    assert (experiment.compare, experiment.baseline) == (compare, baseline)
