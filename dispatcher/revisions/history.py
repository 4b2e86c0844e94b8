"""Copies a commit with enough of its history for `git describe` to give the same answer."""

import os

from dispatcher.revisions.command import Git
from dispatcher.revisions.git import Repository

# The ways in which builds ask for their version. The last one is setuptools-scm's.
_DESCRIBE = ((), ("--tags",), ("--tags", "--match=v[0-9]*"), ("--tags", "--match=*[0-9]*"))
_FARTHEST_TAG = 10_000  # commits


def copy_history(repository: Repository, commit: str, target: Git) -> None:
    """Into an empty repository.

    `git fetch` cannot do this: it does not read a partial clone, nor a folder of another owner.
    """
    git = repository.git.with_variables(GIT_NO_REPLACE_OBJECTS="1")
    commits, cuts = _since_tags(git, commit)
    tags = _tags_of(git, commits)
    pack = target.folder / ".git/objects/pack/pack-source.pack"
    objects = _objects(git, [*commits, *tags.values()])
    with pack.open("wb") as file:
        git(
            "pack-objects", "--quiet", "--stdout", "--delta-base-offset", stdin=objects, stdout=file
        )
    target("index-pack", str(pack))
    if cuts := cuts | (repository.shallow_commits() & commits):
        (target.folder / ".git/shallow").write_text("".join(f"{each}\n" for each in sorted(cuts)))
    if tags:
        target("update-ref", "--stdin", stdin="".join(f"create {n} {tags[n]}\n" for n in tags))


def _since_tags(git: Git, commit: str) -> tuple[set[str], set[str]]:
    """The commits to copy, and those among them whose parents are left out."""
    ends = set()
    for tag in {git.ask("describe", "--abbrev=0", *way, commit) for way in _DESCRIBE} - {""}:
        if tagged := git.ask("rev-parse", "--verify", f"refs/tags/{tag}^{{commit}}"):
            later, boundary = _after(git, tagged, commit)
            if len(later) <= _FARTHEST_TAG:
                ends |= {tagged, *boundary}
    # Where a merged branch began before the tag, the way from the tag to that place is needed too.
    base = git.ask("merge-base", "--octopus", *ends) if ends else commit
    if not base:
        return {*git("rev-list", commit, "--").split()}, set()
    later, boundary = _after(git, base, commit)
    return {base, *later, *boundary}, {base, *boundary}


def _after(git: Git, old: str, new: str) -> tuple[set[str], set[str]]:
    """The commits that only `new` has, and their other parents."""
    lines = git("rev-list", "--boundary", new, f"^{old}", "--").split()
    boundary = {line[1:] for line in lines if line.startswith("-")}
    return {line for line in lines if not line.startswith("-")}, boundary


def _tags_of(git: Git, commits: set[str]) -> dict[str, str]:
    form = "--format=%(refname) %(objectname) %(*objectname)"
    lines = (line.split() for line in git("for-each-ref", form, "refs/tags").split("\n") if line)
    return {words[0]: words[1] for words in lines if words[-1] in commits}


def _objects(git: Git, tips: list[str]) -> str:
    """List what these commits and tags hold, and fetch what a partial clone lacks of that."""
    listing = ("rev-list", "--objects", "--no-walk", "--missing=print", "--stdin")
    while True:
        objects = git(*listing, stdin="".join(f"{tip}\n" for tip in tips))
        missing = "".join(f"{line[1:]}\n" for line in objects.split("\n") if line.startswith("?"))
        if not missing:
            return objects
        # This fetches them in one request, or fails. A tree among them may name more.
        with open(os.devnull, "wb") as nowhere:
            git("pack-objects", "--quiet", "--stdout", "--window=0", stdin=missing, stdout=nowhere)
