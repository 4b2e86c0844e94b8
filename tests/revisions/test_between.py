import os

import pytest

from dispatcher import UsageError
from dispatcher.revisions.between import line_between
from dispatcher.revisions.git import Repository
from tests.support.repositories import Repo


def test_the_line_follows_first_parents_and_a_revision_is_never_an_option(tmp_path):
    repo = Repo(tmp_path / "repo")
    root, fork = repo.commit("root"), repo.commit("fork")
    repo.git("switch", "--quiet", "--create", "side")
    side = repo.commit("side")
    repo.git("switch", "--quiet", "main")
    later = repo.commit("later")
    repo.git("merge", "--quiet", "--no-edit", "side")
    merge = repo.git("rev-parse", "HEAD")
    repo.git("switch", "--quiet", "--orphan", "alone")
    repo.commit("alone")

    def between(good, bad):
        line = line_between(Repository(str(repo.path), os.environ), good, bad)
        return [each.commit for each in line.commits], line.is_unbroken

    assert between(root, "main") == ([root, fork, later, merge], True)
    assert between("side", "main") == ([side, fork, later, merge], False)
    for good, bad, said in (
        ("main", root, "is an ancestor of"),
        ("main", merge, "is the same commit as"),
        ("alone", "main", "lead to no commit"),
        ("nothing", "main", "--good: .* has no revision 'nothing'"),
        (root, f"--output={tmp_path}/written", "--bad: .* has no revision"),
    ):
        with pytest.raises(UsageError, match=said):
            between(good, bad)
    assert os.listdir(tmp_path) == ["repo"]
