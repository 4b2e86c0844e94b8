"""Which commit each value of the axis `revision` stands for."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dispatcher.config import Cells, Experiment
from dispatcher.config.model import Revision
from dispatcher.config.repository import AXIS, WORKING_TREE, candidate_among, moving_among
from dispatcher.errors import UsageError
from dispatcher.revisions.git import Repository
from dispatcher.revisions.working_tree import working_tree
from dispatcher.store.recipe import source_path
from dispatcher.wording import listed
from measurer.shared.stored.filestore import Filestore


class Mark(NamedTuple):
    """A commit that a series has come to, and that can serve as its baseline."""

    revision: Revision
    candidate: str  # the value of `revision` that its run followed
    store: Filestore  # of its run, whose checkout serves after a force-push and in a shallow clone
    branch: str = ""  # that its run's `HEAD` stood for


def store_with_checkout(marks: Sequence[Mark], commit: str) -> Filestore | None:
    stores = (each.store for each in marks if each.revision.commit == commit)
    return next((store for store in stores if store.exists(source_path(commit))), None)


def candidate_of(experiment: Experiment) -> str | None:
    return candidate_among(Cells(experiment).values(AXIS), experiment.baseline)


def working_tree_of(experiment: Experiment, repository: Repository) -> Revision:
    results = (experiment.experiment_filestore, experiment.report_filestore)
    return working_tree(repository, [*filter(None, results)])


def with_commits(
    experiment: Experiment,
    repository: Repository,
    tell: Callable[[str], None],
    *,
    known: Mapping[str, Revision] | None = None,
    marks: Sequence[Mark] = (),
) -> Experiment:
    """Git is asked for those that are not `known`."""
    values, found = [*filter(None, Cells(experiment).values(AXIS))], dict(known or {})
    for value in (value for value in values if value in experiment.commits):
        commit = experiment.commits[value]
        if value not in found or found[value].commit != commit:
            found[value] = pinned(repository, commit)
    moving = moving_among(values)
    if WORKING_TREE in values and WORKING_TREE not in found:
        found[WORKING_TREE] = working_tree_of(experiment, repository)
    asked = {each: repository.find(each) for each in values if each not in {*found, moving}}
    if unknown := [value for value, revision in asked.items() if revision is None]:
        raise UsageError(
            f"matrix.{AXIS}: {repository.address} has no revision "
            f"{listed([*map(repr, unknown)])}\n  -> {repository.how_to_get(unknown[0])}"
        )
    found |= {value: revision for value, revision in asked.items() if revision}
    if moving and moving not in found:
        candidate = candidate_of(experiment)
        assert candidate
        if _is_head(candidate):
            found[candidate] = replace(found[candidate], branch=repository.branch())
        found[moving] = _baseline(repository, moving, candidate, found[candidate], marks, tell)
    may_mislead = asked and WORKING_TREE not in values and repository.has_changes()
    if may_mislead and repository.find("HEAD") in asked.values():
        tell(f"warning: {repository.address} has changes that are not committed, so not measured")
    return replace(experiment, revisions={value: found[value] for value in values})


def copy_branch(commit: str) -> str:
    """In an export's repository, this branch has the files of that commit, under a new id."""
    return f"files-of-{commit}"


def pinned(repository: Repository, commit: str) -> Revision:
    if (revision := repository.find(commit) or repository.find(copy_branch(commit))) is None:
        raise UsageError(
            f"commits: {repository.address} has no commit {commit}\n"
            "  -> fetch it there, or name a `repository` that has it"
        )
    return revision


def check_something_differs(
    experiment: Experiment, repository: Repository, tell: Callable[[str], None], *, may_refuse: bool
) -> None:
    """A gate between two names of one commit would pass whatever the code is."""
    settings = experiment.settings.get(AXIS, {})
    codes = {value: (r.commit, settings.get(value)) for value, r in experiment.revisions.items()}
    if AXIS not in experiment.compared:
        return
    named = (c for c in Cells(experiment) if experiment.variant_of(c) == experiment.baseline)
    baseline = next(named)[AXIS] if experiment.baseline else next(iter(codes), "")
    same = [value for value, code in codes.items() if code == codes.get(baseline)]
    if len(same) < 2:
        return
    commit = codes[baseline][0]
    problem = f"{listed(same)} are the same commit, {commit[:12]}, so no change is compared"
    is_left_out = WORKING_TREE not in codes and repository.has_changes()
    head = repository.find("HEAD") if is_left_out else None
    is_uncommitted = head is not None and head.commit == commit
    if not (may_refuse and experiment.gate and (is_uncommitted or len(same) == len(codes))):
        tell(f"{problem} between them.")
        return
    remedy = "name two different commits"
    if is_uncommitted:
        remedy = f"commit your changes, or measure them as the revision `{WORKING_TREE}`"
    elif WORKING_TREE in same:
        remedy = "change a file that git does not ignore, or compare with an earlier commit"
    raise UsageError(f"matrix.{AXIS}: {problem}\n  -> {remedy}")


def _baseline(
    repository: Repository,
    moving: str,
    candidate: str,
    tip: Revision,
    marks: Sequence[Mark],
    tell: Callable[[str], None],
) -> Revision:
    """A branch is followed by its name, also through a force-push. HEAD may be any branch."""
    own = [each for each in marks if each.candidate == candidate]
    own = [each for each in own if each.branch == tip.branch] or own
    last = own[0].revision if own else None
    kept = None
    if last and (repository.find(last.commit) or store_with_checkout(marks, last.commit)):
        kept = last
    if kept and not _is_head(candidate):
        chosen = kept
    else:
        chosen = (
            _nearest(repository, tip, marks) or kept or _parent(repository, moving, candidate, tip)
        )
    left_at = last or (marks[0].revision if marks else chosen)
    if left_at.commit != chosen.commit and _is_aside(repository, tip, left_at):
        tell(
            f"warning: the series left off at {left_at.commit[:12]}, which is not in the history "
            f"of {candidate}, so `{moving}` is {chosen.commit[:12]}"
        )
    return replace(chosen, is_aside=_is_aside(repository, tip, chosen), branch="")


def _is_head(value: str) -> bool:
    return "HEAD" in value or value.startswith("@")


def _nearest(repository: Repository, tip: Revision, marks: Sequence[Mark]) -> Revision | None:
    marked = {each.revision.commit: each.revision for each in marks}
    line = repository.line_of(tip.commit) if marked else ()
    return next((marked[commit] for commit in line if commit in marked), None)


def _parent(repository: Repository, moving: str, candidate: str, tip: Revision) -> Revision:
    if (parent := repository.find(f"{tip.commit}^")) is None:
        raise UsageError(
            f"matrix.{AXIS}: `{moving}` would be the parent of {candidate}, and "
            f"{repository.address} has none\n"
            "  -> commit once more or, in a shallow clone, run `git fetch --unshallow`"
        )
    return parent


def _is_aside(repository: Repository, tip: Revision, other: Revision) -> bool:
    is_lost = repository.find(other.commit) is None
    return is_lost or bool(repository.first_parents(tip.commit, other.commit))
