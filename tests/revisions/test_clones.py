"""Clones as CI and people have them."""

import os
import re
import shlex
import shutil

import pytest

from dispatcher.revisions.between import line_between
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.clones import clone_around, default_branch
from dispatcher.revisions.git import GitError, Repository
from dispatcher.revisions.working_tree import working_tree
from tests.support.repositories import Repo, files_in, untouched

NO_CI = {"PATH": os.environ["PATH"]}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


def opened(path, **variables):
    return Repository(str(path), os.environ | variables)


def follow(remedy, repo, folder):
    """Run the first command that the remedy gives."""
    repo.git("-C", folder, *shlex.split(re.search("`git (.*?)`", remedy)[1]))


def forked(repo):
    fork = repo.commit("Fork")
    repo.commit("Later")
    repo.git("switch", "-qc", "side", fork)
    side = repo.commit("Side")
    repo.git("switch", "-q", "main")
    return fork, side


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_three_dots_name_the_merge_base(repo, scheme):
    fork, side = forked(repo)
    repo.git("branch", "alone", repo.git("commit-tree", "-m", "Alone", "HEAD^{tree}"))
    repository = opened(f"{scheme}{repo.path}")
    for name in ("main...side", "side...", "...side", "side...working-tree", "main~1...side"):
        assert repository.find(name).commit == fork
    assert repository.find("main...nope") is repository.find("main...side...main") is None
    with pytest.raises(GitError, match="main and alone have no commit in common"):
        repository.find("main...alone")
    line = line_between(repository, "main...side", "side")
    assert [each.commit for each in line.commits] == [fork, side]


def test_a_checkout_for_ci_works_after_the_remedy_that_it_is_given(repo, tmp_path):
    fork, _ = forked(repo)
    repo.git("clone", "-q", "--depth=1", "-b", "side", repo.path.as_uri(), ci := tmp_path / "ci")
    repo.git("-C", ci, "switch", "-q", "--detach")
    (ci / "folder").mkdir()
    repository = clone_around(ci / "folder", os.environ)
    assert repository.folder == ci
    with pytest.raises(GitError, match=r"(?s)a default branch.*git fetch --unshallow"):
        default_branch(repository, NO_CI)
    assert "git fetch --unshallow" in repository.how_to_get("main...HEAD")

    repo.git("-C", ci, "fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    assert default_branch(repository, NO_CI) == "origin/main"
    assert repository.find("main").commit == repo.git("rev-parse", "main")
    with pytest.raises(GitError, match="shallow clone, too short") as refusal:
        repository.find("main...HEAD")
    follow(str(refusal.value), repo, ci)
    assert repository.find("main...HEAD").commit == repository.find("main~1").commit == fork
    # The remote's branch does not stand in for a local one that is merely too short.
    repo.git("-C", ci, "branch", "main", fork)
    assert repository.find("main~1") is None


def test_the_default_branch(repo, tmp_path):
    with pytest.raises(GitError, match="is not in a git repository"):
        clone_around(tmp_path, os.environ)
    forked(repo)
    assert default_branch(opened(repo.path), NO_CI) == "main"
    repo.git("switch", "-qc", "stable")
    repo.git("clone", "-q", repo.path, clone := tmp_path / "clone")
    assert default_branch(opened(clone), NO_CI) == "origin/stable"
    assert default_branch(opened(clone), {"GITHUB_BASE_REF": "side"}) == "origin/side"
    with pytest.raises(GitError, match="does not have the branch gone"):
        default_branch(opened(clone), {"GITHUB_BASE_REF": "gone"})
    repo.git("-C", clone, "remote", "add", "-f", "upstream", repo.path)
    assert default_branch(opened(clone), NO_CI) == "upstream/stable"
    repo.git("branch", "-qD", "main", "side")
    assert default_branch(opened(repo.path), NO_CI) == "stable"


@pytest.mark.parametrize("without", ["blob:none", "tree:0"])
def test_a_partial_clone_is_completed_elsewhere(repo, tmp_path, without):
    (repo.path / "far").mkdir()
    old = repo.commit("One", a="old", **{"far/b": "old b"})
    repo.commit("Two", a="new", **{"far/b": "new b"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    repo.git("clone", "-q", "--sparse", f"--filter={without}", repo.path.as_uri(), clone)
    (clone / "a").write_text("edited")
    with untouched(clone):
        repository = opened(clone)
        check_out(repository, old, tmp_path / "old")
        check_out(repository, working_tree(repository).commit, tmp_path / "now")
    assert files_in(tmp_path / "old") == {"a": b"old", "far/b": b"old b"}
    assert files_in(tmp_path / "now") == {"a": b"edited", "far/b": b"new b"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a folder away")
def test_a_clone_of_another_owner_works_after_the_advice_of_git(repo, tmp_path):
    repo.commit("One", a=1)
    (repo.path / "a").write_text("2")
    for path in (repo.path, *repo.path.rglob("*")):
        os.chown(path, 4321, 4321)
    (settings := tmp_path / "settings").touch()
    user = {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_NOSYSTEM": "1"}
    with pytest.raises(GitError, match=f"--add safe.directory {repo.path}"):
        opened(repo.path, **user).find("main")
    settings.write_text(f"[safe]\ndirectory = {repo.path}\n")
    repository = opened(repo.path, **user)
    check_out(repository, working_tree(repository).commit, tmp_path / "out")
    assert files_in(tmp_path / "out") == {"a": b"2"}


def test_a_checkout_describes_itself_as_the_repository_does(repo, tmp_path, monkeypatch):
    def on_day(day, subject):  # `git describe` miscounts commits of one second
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2020-01-0{day} 12:00")
        return repo.commit(subject, **{subject: day})

    ancient, fork = on_day(1, "Ancient"), on_day(2, "Fork")
    on_day(3, "Between")
    tagged = on_day(4, "Release")
    repo.git("tag", "-am", "Release", "v1.2")
    repo.git("switch", "-qc", "side", fork)
    on_day(5, "Side")
    repo.git("switch", "-q", "main")
    repo.git("merge", "-qm", "Merge", "side")
    repo.git("tag", "nightly")
    tip = on_day(6, "Tip")
    scm = ["--dirty", "--tags", "--long", "--match", "*[0-9]*"]
    for commit in (tip, tagged):
        repo.git("switch", "-q", "--detach", commit)
        check_out(opened(repo.path), commit, out := tmp_path / commit)
        for way in ([], ["--tags"], scm):
            assert repo.git("-C", out, "describe", *way) == repo.git("describe", *way)
        assert ancient not in repo.git("-C", out, "rev-list", "--all")
        repo.git("-C", out, "fsck")


def test_a_submodule_whose_url_is_dead(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit("Library", version="1")
    repo.git("submodule", "-q", "add", library.path.as_uri(), "library")
    old = repo.commit("Use it")
    shutil.move(library.path, moved := tmp_path / "moved")
    repo.git("submodule", "-q", "set-url", "library", moved.as_uri())
    repo.commit("Follow it")

    def has_it(source, name, **variables):
        check_out(opened(source, **variables), old, tmp_path / name)
        return (tmp_path / name / "library/version").read_text() == "1"

    assert has_it(repo.path.as_uri(), "by today's URL")
    repo.git("rm", "-q", "library")
    repo.git("config", "--remove-section", "submodule.library")
    repo.commit("Drop it")
    assert has_it(repo.path, "from the copy that git kept")

    shutil.rmtree(repo.path / ".git/modules")
    with pytest.raises(GitError, match="the submodule 'library'") as refusal:
        has_it(repo.path, "refused")
    settings = tmp_path / "settings"
    remedy = str(refusal.value).replace("NEW_PLACE", str(moved))
    follow(remedy.replace("--global", f"--file={settings}"), repo, repo.path)
    assert has_it(repo.path, "after the remedy", GIT_CONFIG_GLOBAL=str(settings))
