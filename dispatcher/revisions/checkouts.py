"""Checks a commit out, with its submodules and its files in Git LFS."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from dispatcher.config.repository import is_path, location_of
from dispatcher.revisions.command import Git, GitError
from dispatcher.revisions.git import Repository
from dispatcher.revisions.history import copy_history
from dispatcher.store.lfs import is_pointer

# Without these, as if `git lfs install` had not been run, `git lfs pull` writes no file.
_LFS_FILTER = {
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.process": "git-lfs filter-process",
}


def check_out(repository: Repository, commit: str, target: Path) -> None:
    """`target` becomes a repository that needs no other, and names no other."""
    if repository.find(commit) is None:
        remedy = "push it again, or pass --restart to measure what is there now"
        raise GitError(f"{repository.address} has no commit {commit}", remedy)
    target.mkdir(parents=True, exist_ok=True)
    checkout = repository.plain_git.at(target)
    kind = "sha1" if len(commit) == 40 else "sha256"
    checkout("init", "--quiet", "--template=", f"--object-format={kind}")
    copy_history(repository, commit, checkout)
    checkout("checkout", "--quiet", "--detach", "--no-recurse-submodules", commit)
    _bring_lfs_files(repository, checkout)
    for entry in checkout.records("ls-files", "--stage"):
        if entry.startswith("160000 "):
            path = entry.partition("\t")[2]
            _bring_submodule(repository, commit, path, entry.split()[1], target)


def _bring_lfs_files(repository: Repository, checkout: Git) -> None:
    """Replace each pointer of Git LFS with its file, from this machine or from the server."""
    paths = checkout.records("ls-files", ":(attr:filter=lfs)")
    if not (pointers := [path for path in paths if is_pointer(checkout.folder / path)]):
        return
    server, said = repository.address, ""
    if repository.folder:
        server = repository.git.ask("config", "remote.origin.url") or repository.folder.as_uri()
    # This goes in the checkout's own file: as a variable it would also reach a server's folder.
    checkout("config", "lfs.storage", str(repository.cache / "lfs"))
    pull = checkout.with_settings({"remote.origin.url": server, **_LFS_FILTER})
    try:
        # Git LFS also looks for files beside the objects of an alternate.
        pull.with_variables(**repository.alternates)("lfs", "pull", "--include=", "--exclude=")
    except GitError as error:
        said = re.sub(r"//[^/\s]*@", "//", "".join(error.problem.partition("\n")[1:]))
    checkout("config", "--remove-section", "lfs")
    if left := [path for path in pointers if is_pointer(checkout.folder / path)]:
        raise GitError(
            f"{left[0]!r} is in Git LFS, and only its pointer could be had{said}",
            f"install git-lfs, and check that `git lfs pull` works for {repository.address}",
        )


def _bring_submodule(
    repository: Repository, commit: str, path: str, own_commit: str, target: Path
) -> None:
    """Any source that has its commit will do, since the id fixes the files."""
    problem = address = ""
    for address in dict.fromkeys(_sources(repository, commit, path)):
        # The login is in our environment, for our own host. What a commit says is never expanded.
        source = Repository(address, repository.plain_git.environment)
        if source.folder:  # a copy that git has kept names a work tree that is gone
            source.plain_git = source.plain_git.with_variables(GIT_WORK_TREE=address)
        try:
            is_there = source.find(own_commit) is not None
        except GitError as error:
            problem = error.problem
            continue
        if is_there:
            check_out(source, own_commit, target / path)
            return
        problem = f"{address} has no commit {own_commit}"
    if not problem or is_path(address):  # `git submodule update` would not bring it either
        return
    remedy = (
        "if it has moved, or you have a clone of it, run "
        f"`git config --global url.NEW_PLACE.insteadOf {shlex.quote(address)}`"
    )
    if not repository.folder:
        remedy += "; a token in `repository` serves that host alone"
    elif repository.git.ask("rev-parse", "--verify", f"HEAD:{path}") == own_commit:
        remedy += (
            f"; if it needs a password, run `git submodule update --init` in {repository.address}"
        )
    raise GitError(f"{problem}\n  it is the submodule {path!r} of {commit[:12]}", remedy)


def _sources(repository: Repository, commit: str, path: str) -> Iterator[str]:
    """The user's own copies, the URLs of today, and last the URL that the commit gives."""
    git, folder = repository.git, repository.folder
    if folder and (folder / path / ".git").exists():
        yield str(folder / path)
    keys = _submodule_keys(git, commit)
    names = (key for key, value in keys.items() if key.endswith(".path") and value == path)
    name = next(names, "").removesuffix("path")
    if f"{name}url" not in keys or keys.get(f"{name}update") == "none":
        return
    # Git keeps this copy after the submodule is removed or moved.
    kept = git.path(f"modules/{name.removeprefix('submodule.')[:-1]}")
    if folder and ".." not in name and kept.is_dir():
        yield str(kept)
    own, head = _address(repository, path, keys[f"{name}url"]), repository.find("HEAD")
    today = _submodule_keys(git, head.commit) if head else {}
    for url in filter(None, (git.ask("config", f"{name}url"), today.get(f"{name}url"))):
        if (address := _address(repository, path, url)) != own:
            yield address
    yield own


def _submodule_keys(git: Git, commit: str) -> dict[str, str]:
    listed = git.ask("config", "--null", "--list", f"--blob={commit}:.gitmodules")
    return {key: value for key, _, value in (each.partition("\n") for each in listed.split("\0"))}


def _address(repository: Repository, path: str, url: str) -> str:
    if url.startswith(("./", "../")):
        url = _joined(repository.git.ask("config", "remote.origin.url") or repository.address, url)
    if _is_on_this_machine(url) and not _is_on_this_machine(repository.address):
        problem = f"the submodule {path!r} of {repository.address} names a folder of this machine"
        raise GitError(problem, "give it a URL in .gitmodules")
    # As a URL, a folder is subject to the user's `insteadOf`.
    return f"file://{Path(repository.address, url)}" if is_path(url) else location_of(url).address


def _joined(base: str, relative: str) -> str:
    base, gap = base.rstrip("/"), "/"
    while relative.startswith(("./", "../")):
        step, _, relative = relative.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")  # host:project
            base, gap = base[:cut], base[cut]
    return base + gap + relative


def _is_on_this_machine(address: str) -> bool:
    return is_path(address) or address.startswith("file:")
