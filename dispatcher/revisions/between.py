"""The commits that a bisection searches."""

from typing import NamedTuple

from dispatcher.config.model import Revision
from dispatcher.config.repository import WORKING_TREE
from dispatcher.errors import UsageError
from dispatcher.revisions.git import Repository


class Line(NamedTuple):
    commits: list[Revision]  # from the good one to the bad one
    is_unbroken: bool  # or else the good one lies aside, and the second is where they parted


def line_between(repository: Repository, good: str, bad: str) -> Line:
    first, last = (
        find_or_refuse(repository, "--good", good),
        find_or_refuse(repository, "--bad", bad),
    )
    later = repository.first_parents(first.commit, last.commit)
    if not later:
        how = "the same commit as" if first == last else "an ancestor of"
        raise UsageError(f"--bad {bad} is {how} --good {good}\n  -> give the older one as --good")
    parent = repository.find(f"{later[0].commit}^")
    if parent is None:
        raise UsageError(
            f"the first parents of {bad} lead to no commit that {good} has\n"
            "  -> choose another --good or, in a shallow clone, run `git fetch --unshallow`"
        )
    if parent.commit == first.commit:
        return Line([first, *later], is_unbroken=True)
    return Line([first, parent, *later], is_unbroken=False)


def may_undo(repository: Repository, line: Line, at: int) -> list[int]:
    """The places of the later commits that change a file which the commit `at` changed.

    Those that take back the most of its lines come first.
    """
    ids = [each.commit for each in line.commits]

    def files(place: int) -> set[str]:
        return {*repository.diff(ids[place - 1], ids[place], "--name-only").splitlines()}

    def lines(old: int, new: int) -> set[str]:
        patch = repository.diff(ids[old], ids[new], "--unified=0").split("\n")
        return {each for each in patch if each.startswith(("+", "-"))}

    own_files, reversal = files(at), lines(at, at - 1)
    later = [place for place in range(at + 1, len(ids) - 1) if own_files & files(place)]
    return sorted(later, key=lambda place: -len(reversal & lines(place - 1, place)))


def find_or_refuse(repository: Repository, option: str, revision: str) -> Revision:
    if revision == WORKING_TREE:
        raise UsageError(
            f"{option}: `{WORKING_TREE}` is not a commit\n"
            f"  -> give HEAD; to judge your uncommitted changes, compare HEAD with `{WORKING_TREE}`"
        )
    is_a_name = revision and revision.isprintable() and not revision.startswith("-")
    if not (is_a_name and (found := repository.find(revision))):
        raise UsageError(
            f"{option}: {repository.address} has no revision {revision[:200]!r}\n"
            f"  -> {repository.how_to_get(revision)}"
        )
    return found
