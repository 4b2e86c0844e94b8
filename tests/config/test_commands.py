"""The experiment behind `dispatcher compare`."""

import subprocess

import pytest

from dispatcher import UsageError
from dispatcher.config.commands import experiment_of, missing_program, names_of


def arguments(*commands):
    experiment = experiment_of(dict(zip("ab", commands, strict=True)), (), {}).experiment
    return [each.command for each in experiment.settings["command"].values()]


def test_plain_words_need_no_shell():
    assert arguments("sleep 1", """ sed -n '$p;#' "a b"'' x=1""") == [
        ("sleep", "1"),
        ("sed", "-n", "$p;#", "a b", "x=1"),
    ]


@pytest.mark.parametrize(
    "command",
    [
        *("ls *", "ls ~", "ls $X", 'ls "$X"', "ls > x", "ls # x", "ls\nls", r"ls \x"),
        *("ls {a,b}", "ls 'open", "X=1 ls", "time ls", "exit 1", "no-such-program", "''"),
    ],
)
def test_if_one_command_needs_a_shell_all_get_one(command):
    assert arguments("ls", command) == [("bash", "-c", "--", each) for each in ("ls", command)]


def test_only_a_program_that_is_surely_missing_is_called_so():
    assert list(map(missing_program, ["no-such 'a b'", "./no-such"])) == ["no-such", "./no-such"]
    assert not any(map(missing_program, ["ls", "exit 1", "time ls", "X=1 ls", "no-such || ls"]))


def test_names_are_distinct_and_bounded():
    assert names_of(["a", "a (2)", "a", "a"]) == ["a", "a (2)", "a (3)", "a (4)"]
    first, second = names_of(["x" * 100_000 + end for end in "12"])
    assert second == f"{first} (2)"
    assert len(first) < 1010


def test_a_bad_option_is_named_as_it_was_typed():
    with pytest.raises(UsageError, match=r"^--max-trials: "):
        experiment_of({"a": "ls", "b": "ls"}, (), {"max_trials": "0"})


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("false | cat", 1),
        ("test -e missing || false | cat", 1),
        ("yes | head -1", 0),
        ("if echo a | grep b | grep c; then exit 9; fi", 0),
        ("false | false || true", 0),
        ("set +o pipefail; false | cat", 0),
    ],
)
def test_a_pipeline_fails_if_its_last_program_hides_a_failure(command, status):
    done = subprocess.run(arguments(command, "true")[0], capture_output=True, check=False)
    assert (done.returncode, b"set +o pipefail" in done.stderr) == (status, bool(status))


def test_a_command_is_not_slowed_by_the_check_of_the_pipeline_of_another():
    assert arguments("ls *", "ls | cat")[0] == ("bash", "-c", "--", "ls *")
