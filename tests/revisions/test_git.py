import os
import shutil

import pytest

from dispatcher.config import load_experiment
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import GitError, Repository
from dispatcher.store.registry import home
from tests.support.git_server import TOKEN, GitServer
from tests.support.repositories import Repo
from tests.support.traces import traces


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_revisions_and_first_parents(repo, scheme, tmp_path):
    first = repo.commit("First \x1b[31m<b>")
    repo.git("tag", "-a", "-m", "release", "1.10")
    repo.git("branch", "master")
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
    wanted |= {"refs/pull/1/head": pull, "@": merge, "@~": second}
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

    check_out(Repository(f"{scheme}{repo.path}", os.environ), commit, target := tmp_path / "out")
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


@pytest.mark.parametrize("login", ["ci:$GIT_TOKEN@", "${GIT_TOKEN}@"])
def test_a_token_is_in_no_argument_and_no_file(repo, tmp_path, login):
    Repo(tmp_path / "library").commit("Library", version="1")
    repo.git("submodule", "-q", "add", "../library", "library")
    commit = repo.commit("Use it")
    (settings := tmp_path / "settings").write_text(
        f"[credential]\nhelper = store --file={tmp_path}/passwords\n"
    )
    log = tmp_path / "arguments"
    user = {"GIT_CONFIG_GLOBAL": str(settings), "GIT_TRACE": str(log), "GIT_TOKEN": f"{TOKEN}\n"}
    with GitServer(tmp_path) as server:
        git = Repository(server.url("project", login), os.environ | user)
        check_out(git, commit, tmp_path / "out")
    assert (tmp_path / "out/library/version").exists()
    assert "remote-http" in log.read_text()
    assert traces(TOKEN, tmp_path, home()) == []


def test_a_token_written_in_the_url_reaches_git_and_not_the_experiment(repo, tmp_path):
    commit = repo.commit("first")
    with GitServer(tmp_path) as server:
        url = server.url("project", f"ci:{TOKEN}@")
        keys = {"command": "x", "repository": url, "matrix": {"revision": ["main"]}}
        build = [{"command": "x", "per": ["revision"]}]
        experiment = load_experiment(keys | {"build": build}).experiment
        assert TOKEN not in repr(experiment)
        assert Repository(experiment.repository, os.environ).find("main").commit == commit


def test_git_asks_nobody_for_a_password(repo, tmp_path):
    (asker := tmp_path / "asker").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    asker.chmod(0o755)
    user = {"GIT_ASKPASS": str(asker), "SSH_ASKPASS": str(asker), "GIT_TOKEN": "a-wrong-token"}
    with GitServer(tmp_path) as server:
        for login in ("", "alice@", "$GIT_TOKEN@"):
            with pytest.raises(GitError, match="a token goes in `secrets`") as refusal:
                Repository(server.url("project", login), os.environ | user).find("main")
            assert "a-wrong-token" not in str(refusal.value)
    assert not (tmp_path / "asked").exists()


def test_a_remote_commit_cannot_take_a_folder_of_this_machine_as_its_submodule(repo, tmp_path):
    Repo(tmp_path / "private").commit("Private")
    repo.git("submodule", "-q", "add", tmp_path / "private", "library")
    commit = repo.commit("Use it")
    with GitServer(tmp_path) as server, pytest.raises(GitError, match="folder of this machine"):
        git = Repository(server.url("project"), os.environ | {"GIT_TOKEN": TOKEN})
        check_out(git, commit, tmp_path / "out")


def test_a_private_submodule_is_named_and_is_read_from_the_folder_that_has_it(repo, tmp_path):
    Repo(tmp_path / "library").commit("Library", version="1")
    repo.git("submodule", "-q", "add", "../library", "library")
    commit = repo.commit("Use it")
    repo.git("clone", "-q", repo.path, clone := tmp_path / "clone")
    with GitServer(tmp_path) as server:
        for folder in (repo.path, clone):
            repo.git("-C", folder, "config", "remote.origin.url", server.url("project", ""))
        with pytest.raises(
            GitError, match=r"submodule 'library' of \w+\n  -> .*run `git submodule"
        ):
            check_out(Repository(str(clone), os.environ), commit, tmp_path / "refused")
        check_out(Repository(str(repo.path), os.environ), commit, tmp_path / "out")
    assert (tmp_path / "out/library/version").exists()
