import subprocess
from types import SimpleNamespace

from dispatcher.analysis.comparisons import Comparison
from dispatcher.config import Experiment
from dispatcher.config.model import Revision
from dispatcher.reporting.text.bisect_command import bisect_command
from dispatcher.store.manifest import Manifest

ODD = "it's `a` $b\\\né"


def command_for(*tests, compare="revision", arguments=("/my files/a.yaml",), broken=()):
    commits = {"old": "1" * 40, "new": "2" * 40, "same": "1" * 40}
    revisions = {value: Revision(commit=commit) for value, commit in commits.items()}
    experiment = Experiment(experiment="a", compare=compare, revisions=revisions)
    manifest = Manifest(experiment=experiment, uid="", seed=0, arguments=arguments)
    data = SimpleNamespace(builds=[SimpleNamespace(params=axes, reason="1") for axes in broken])
    return bisect_command(manifest, SimpleNamespace(comparisons=tests, data=data))


def comparison(metric, ratio, gate="fail", a="new"):
    sides = {"a": a, "b": "old", "where": {"input": ODD}}
    return Comparison(metric=metric, verdict="worse", ratio=ratio, gate=gate, **sides)


def test_bash_reads_back_the_words_of_the_largest_failed_change():
    tests = comparison("x", 1.2), comparison("a MB/s", 0.5), comparison("y", 9, gate="pass")
    command = command_for(*tests)
    assert command.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"]).decode()
    assert words.split("\0")[:-1] == [
        *("dispatcher", "bisect", "/my files/a.yaml", "--good", "1" * 40, "--bad", "2" * 40),
        *("--metric", "a MB/s", "--where", f"input={ODD}"),
    ]


def test_there_is_none_without_two_commits_and_a_file():
    assert command_for(comparison("x", 2, gate="pass")) is None
    assert command_for(comparison("x", 2, a="same")) is None
    assert command_for(comparison("x", 2), compare="input") is None
    assert command_for(comparison("x", 2), arguments=()) is None


def test_there_is_none_for_a_commit_that_does_not_build():
    assert command_for(comparison("x", None), broken=[{"revision": "new"}]) is None
    assert command_for(comparison("x", 2), broken=[{"revision": "new", "input": "another"}])
