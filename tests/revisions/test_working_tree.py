import os
import shutil
import subprocess

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.revisions.between import line_between
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import Repository
from dispatcher.revisions.working_tree import working_tree
from dispatcher.run.start import Options, start
from dispatcher.store.set_aside import set_aside_from
from tests.support.lab import Lab
from tests.support.repositories import Repo, files_in, untouched

KEYS = {
    "repository": "project",
    "matrix": {"revision": ["main...HEAD", "working-tree"]},
    "build": [{"per": ["revision"], "command": 'cp "$SOURCE/size" "$BUILD"'}],
    "command": ["true"],
    "measure": r'echo "{\"size\": $(cat "$BUILD/size")}"',
    "metrics": {"size": "lower", "wall_s": "ignore"},
}
GATE = {"trials": "auto", "gate": True, "max_trials": 12, "min_trials": 8}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


def copied(repo, target, results=()):
    with untouched(repo.path):
        repository = Repository(str(repo.path), os.environ)
        revision = working_tree(repository, results)
        # Another process finds it too.
        check_out(Repository(str(repo.path), os.environ), revision.commit, target)
    return revision


def test_every_kind_of_change_is_taken_and_nothing_is_written(tmp_path):
    repo = Repo(tmp_path / 'a: "project"')
    top = repo.path
    for folder in ("linked", "flattened"):
        (top / folder).mkdir()
    names = "edited staged deleted renamed script assumed skipped grown linked/a flattened/a"
    head = repo.commit("One", **{name: name for name in names.split()}, **{".gitignore": "*.o"})
    repo.git("tag", "v1")
    assert copied(repo, tmp_path / "clean").commit == head

    (top / "staged").write_text("staged once")
    (top / "forced.o").write_text("ignored, but added")
    repo.git("add", "--force", "staged", "forced.o")
    repo.git("mv", "renamed", "moved")
    repo.git("update-index", "--assume-unchanged", "assumed")
    repo.git("update-index", "--skip-worktree", "skipped")
    for name in ("edited", "staged", "assumed", "skipped", "new\n\udcff é", "planned", "junk.o"):
        (top / name).write_text("now")
    repo.git("add", "--intent-to-add", "planned")
    (top / "copy").write_text("deleted")  # git has this object already
    for name in ("deleted", "grown"):
        (top / name).unlink()
    for name in ("linked", "flattened"):
        shutil.rmtree(top / name)
    for name in ("grown", "results"):
        (top / name).mkdir()
        (top / name / "a").write_text("in a folder")
    (top / "flattened").write_text("a file")
    (top / "linked").symlink_to("grown")
    (top / "dangling").symlink_to("../nowhere")
    (top / "script").chmod(0o755)
    os.mkfifo(top / "pipe")

    revision = copied(repo, out := tmp_path / "out", [str(top / "results")])
    wanted = files_in(top)
    del wanted["junk.o"], wanted["results/a"]
    assert files_in(out) == wanted
    assert os.access(out / "script", os.X_OK)
    assert revision.is_uncommitted
    assert repo.git("-C", out, "describe", "--tags", "--dirty") == f"v1-1-g{revision.commit[:7]}"

    def now():
        return working_tree(Repository(str(top), os.environ), [str(top / "results")])

    repo.git("add", "edited")
    (top / "results/b").write_text("more")
    assert now() == revision
    (top / "edited").write_text("won")
    assert now() != revision


def test_submodules_and_inner_clones_are_taken_as_they_are(repo, tmp_path):
    Repo(tmp_path / "library").commit("Library", version="1")
    for name in ("edited", "absent", "removed"):
        repo.git("submodule", "-q", "add", "../library", name)
    repo.commit("Use them")
    repo.git("submodule", "-q", "deinit", "absent")
    shutil.rmtree(repo.path / "removed")
    (repo.path / "edited/version").write_text("2")
    (Repo(repo.path / "inner").path / "new").write_text("never committed")
    copied(repo, out := tmp_path / "out")
    assert files_in(out) == files_in(repo.path) | {"absent/version": b"1"}


def test_a_linked_sparse_worktree_in_a_conflict_is_whole(repo, tmp_path):
    (repo.path / "far").mkdir()
    repo.commit("One", a="1", **{"far/b": "far"})
    repo.git("worktree", "add", "-q", "-b", "side", side := tmp_path / "side")
    repo.commit("Two", a="2")
    with_objects, repo.path = repo.path, side
    repo.commit("Three", a="3")
    repo.git("sparse-checkout", "set", "--sparse-index", "near")
    with pytest.raises(subprocess.CalledProcessError):
        repo.git("merge", "-q", "main")
    (side / "a").write_text("settled")
    with untouched(with_objects):
        copied(repo, tmp_path / "out")
    assert files_in(tmp_path / "out") == {"a": b"settled", "far/b": b"far"}


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_files_in_git_lfs_are_real_and_its_store_does_not_grow(repo, tmp_path):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.commit("One", **{"kept.bin": "kept", "edited.bin": "old"})
    for name in ("edited.bin", "new.bin"):
        (repo.path / name).write_text(name)
    copied(repo, tmp_path / "out")
    assert files_in(tmp_path / "out") == files_in(repo.path)


def test_a_gate_judges_the_files_of_now(repo, tmp_path):
    repo.commit("One", size=1)
    with Lab(tmp_path) as lab:
        file = lab.write(**KEYS, **GATE)
        with pytest.raises(UsageError, match="change a file that git does not ignore"):
            start(load_experiment(file), Options(), print)
        (repo.path / "note").write_text("harmless")
        start(load_experiment(file), Options(), print).backend.folder.unlock()
        (repo.path / "size").write_text("5")
        with untouched(repo.path):
            done = lab.run(exit_status=4)
        assert "bisect" not in done.stdout + done.stderr
        assert "not committed" not in done.stderr
        assert len(set_aside_from(str(lab.filestore))) == 1


def test_results_of_other_files_are_never_added_to(repo, tmp_path):
    repo.commit("One", size=1)
    (repo.path / "size").write_text("2")
    with Lab(tmp_path) as lab:
        lab.write(**KEYS, trials=1)
        lab.run()
        more = load_experiment(lab.write(**KEYS, trials=2))
        start(more, Options(), print).backend.folder.unlock()
        (repo.path / "size").write_text("3")
        with pytest.raises(UsageError, match=r"(?s)working-tree was .*--restart"):
            start(more, Options(), print)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"repository": "https://example.invalid/a"}, "is a URL, which has no `working-tree`"),
        ({"matrix": {"revision": ["last-run", "working-tree"]}}, "a series moves along commits"),
        ({"build": [], "command": "fetch $COMMIT"}, "which no build step gets"),
    ],
)
def test_a_file_that_cannot_measure_it_is_refused(keys, said):
    with pytest.raises(UsageError, match=said):
        load_experiment(KEYS | keys)


def test_a_bisection_refuses_it(repo):
    repo.commit("One")
    with pytest.raises(UsageError, match="`working-tree` is not a commit"):
        line_between(Repository(str(repo.path), os.environ), "main", "working-tree")
