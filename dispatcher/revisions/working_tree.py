"""`working-tree`: the commit that `git add --all` and `git commit` would make, kept in our cache.

The same files on the same HEAD always give the same id, so results are told apart as for any
other commit.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from dispatcher.config.model import Revision
from dispatcher.config.repository import WORKING_TREE
from dispatcher.revisions.command import GitError
from dispatcher.revisions.git import Repository
from dispatcher.store.registry import home
from measurer.shared.scratch import scratch_folder

_SUBMODULE = "160000"
_KEPT_S = 7 * 24 * 3600
_PLAIN_INDEX = {
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "index.sparse": "false",
}


def working_tree(repository: Repository, results: Sequence[str] = ()) -> Revision:
    """It is HEAD if nothing has changed. Untracked files in the folders `results` are left out."""
    git = repository.git
    if not repository.folder or git.ask("rev-parse", "--is-inside-work-tree") != "true":
        raise GitError(
            f"{repository.address} has no `{WORKING_TREE}`", "name a clone that has files"
        )
    _forget_old_files(repository.cache)
    head, tree = repository.find("HEAD"), _write_tree(repository, results)
    if head and git("rev-parse", f"{head.commit}^{{tree}}").strip() == tree:
        return head
    who = f"dispatcher <> {repository.date_of(head.commit) if head else 0} +0000"
    parent = f"parent {head.commit}\n" if head else ""
    subject = f"Uncommitted changes to {head.commit[:12] if head else 'a new repository'}"
    text = f"tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{subject}\n"
    commit = repository.cache_git("hash-object", "-w", "-t", "commit", "--stdin", stdin=text)
    return Revision(commit=commit.strip(), subject=subject, is_uncommitted=True)


def _write_tree(repository: Repository, results: Sequence[str]) -> str:
    entries, changed = _staged_and_changed(repository, results)
    with scratch_folder("sources") as scratch:
        index = str(Path(scratch, "index"))
        own = repository.cache_git.with_settings(_PLAIN_INDEX).with_variables(GIT_INDEX_FILE=index)
        own("update-index", "-z", "--index-info", stdin=_joined(entries))
        # Git must not see the user's objects while it writes: it would touch those that exist.
        adding = repository.git.with_settings(_PLAIN_INDEX).with_variables(
            GIT_INDEX_FILE=index, GIT_ALTERNATE_OBJECT_DIRECTORIES=""
        )
        adding("update-index", "--add", "--replace", "-z", "--stdin", stdin=_joined(changed))
        return own("write-tree", "--missing-ok").strip()


def _staged_and_changed(
    repository: Repository, results: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The entries of an index, without what was deleted, and the files to read into it."""
    git = repository.git
    top = os.path.realpath(git.folder)
    entries, doubtful = {}, {*git.records("ls-files", "--modified")}
    for record in git.records("ls-files", "--stage", "-v"):
        facts, _, path = record.partition("\t")
        flag, mode, blob, stage = facts.split()
        entries[path] = f"{mode} {blob}"
        if flag in "Ss" and not os.path.lexists(f"{top}/{path}"):
            doubtful.discard(path)  # it is outside a sparse checkout
        elif flag != "H" or stage != "0" or mode == _SUBMODULE:
            doubtful.add(path)  # git was told not to look, or it cannot tell
    folders = (f"{os.path.realpath(each)}/" for each in (*results, str(home())))
    ours = tuple(each for each in folders if each.startswith(f"{top}/") and each != f"{top}/")
    untracked = git.records("ls-files", "--others", "--exclude-standard")
    doubtful.update(path.rstrip("/") for path in untracked if not f"{top}/{path}".startswith(ours))

    changed = []
    for path in sorted(doubtful):
        file = Path(top, path)
        if os.path.realpath(file.parent) != str(file.parent):  # a link has replaced its folder
            entries.pop(path, None)
        elif file.is_symlink() or file.is_file():
            changed.append(path)
        elif (file / ".git").exists():
            inner = Repository(str(git.folder / path), repository.plain_git.environment)
            entries[path] = f"{_SUBMODULE} {working_tree(inner, results).commit}"
        elif not (file.is_dir() and entries.get(path, "").startswith(_SUBMODULE)):
            entries.pop(path, None)
    return [f"{entry}\t{path}" for path, entry in entries.items()], changed


def _joined(records: Iterable[str]) -> str:
    return "".join(f"{each}\0" for each in records)


def _forget_old_files(cache: Path) -> None:
    """A run has its own checkouts, and git renews the date of each object that it needs again."""
    for file in (*cache.glob("objects/??/*"), *cache.glob("lfs/objects/??/??/*")):
        with contextlib.suppress(FileNotFoundError):
            if file.stat().st_ctime < time.time() - _KEPT_S:
                file.unlink()
