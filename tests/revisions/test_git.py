import os
import shutil

import pytest

from dispatcher.revisions.git import GitError, Repository
from tests.support.repositories import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_revisions_and_first_parents(repo, scheme, tmp_path):
    first = repo.commit("First \x1b[31m<b>")
    repo.git("tag", "-a", "-m", "release", "1.10")
    repo.git("checkout", "-qb", "side")
    side = repo.commit("Aside")
    repo.git("checkout", "-q", "main")
    second = repo.commit("Second")
    repo.git("merge", "-qm", "Merge", "side")
    merge = repo.git("rev-parse", "HEAD")
    pull = repo.git("commit-tree", "-m", "Proposed", "-p", merge, "HEAD^{tree}")
    repo.git("update-ref", "refs/pull/1/head", pull)

    # As in a hook of another repository.
    git = Repository(f"{scheme}{repo.path}", os.environ | {"GIT_DIR": str(tmp_path)})
    wanted = {pull: pull, "1.10": first, "main": merge, "HEAD~1": second, side[:8]: side}
    wanted["refs/pull/1/head"] = pull
    assert {name: git.find(name).commit for name in wanted} == wanted
    assert git.find("1.10").subject == "First  [31m<b>"
    for odd in ("nope", "--all", f"--output={tmp_path}/x", "^main", "1.10..main", "f" * 40):
        assert git.find(odd) is None
    assert [each.commit for each in git.first_parents(first, merge)] == [second, merge]

    repo.git("branch", "-qD", "side")
    newer = repo.commit("Newer")
    again = Repository(f"{scheme}{repo.path}", os.environ)
    assert (again.find("main").commit, again.find("side")) == (newer, None)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_checkout_has_its_submodules_at_their_commits(repo, scheme, tmp_path):
    inner, library = Repo(tmp_path / "inner"), Repo(tmp_path / "library")
    inner.commit("Inner", deep="deep")
    library.git("submodule", "-q", "add", "../inner", "inner")
    library.commit("Old", version="old")
    repo.git("submodule", "-q", "add", "../library", "third party/library")
    commit = repo.commit("Use it")
    library.commit("New", version="new")

    Repository(f"{scheme}{repo.path}", os.environ).check_out(commit, target := tmp_path / "out")
    assert (target / "third party/library/version").read_text() == "old"
    assert (target / "third party/library/inner/deep").read_text() == "deep"
    shutil.rmtree(repo.path)
    repo.path = target
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (commit, "")


def test_what_is_no_repository_is_named(repo, tmp_path):
    (repo.path / "folder").mkdir()
    for place, said in {
        f"{tmp_path}/nothing": "cannot read",
        f"file://{tmp_path}/nothing": "does not appear to be a git repository",
        f"{repo.path}/folder": f"name its top, {repo.path}$",
    }.items():
        with pytest.raises(GitError, match=said):
            Repository(place, os.environ).find("main")
