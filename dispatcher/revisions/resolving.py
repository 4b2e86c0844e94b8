"""Which commit each value of the axis `revision` stands for."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dispatcher.config import Cells, Experiment
from dispatcher.config.model import Revision
from dispatcher.config.repository import AXIS, LAST_RUN, candidate_among
from dispatcher.errors import UsageError
from dispatcher.revisions.git import Repository
from dispatcher.store.recipe import source_path
from dispatcher.wording import listed
from measurer.shared.filestore import Filestore


class LastRun(NamedTuple):
    """Its run has a checkout, which serves after a force-push and in a shallow clone."""

    revision: Revision
    store: Filestore


def candidate_of(experiment: Experiment) -> str | None:
    return candidate_among(Cells(experiment).values(AXIS), experiment.baseline)


def with_commits(
    experiment: Experiment,
    repository: Repository,
    tell: Callable[[str], None],
    *,
    known: Mapping[str, Revision] | None = None,
    last_run: LastRun | None = None,
) -> Experiment:
    """Git is asked for those that are not `known`."""
    values, found = [*filter(None, Cells(experiment).values(AXIS))], dict(known or {})
    asked = {each: repository.find(each) for each in values if each not in {*found, LAST_RUN}}
    if unknown := [repr(value) for value, revision in asked.items() if revision is None]:
        raise UsageError(
            f"matrix.{AXIS}: {repository.address} has no revision {listed(unknown)}\n"
            "  -> name a branch, tag or commit that it has; a shallow clone may need "
            "`git fetch --unshallow --tags`"
        )
    found |= {value: revision for value, revision in asked.items() if revision}
    if LAST_RUN in values and LAST_RUN not in found:
        candidate = candidate_of(experiment)
        assert candidate
        found[LAST_RUN] = _last_run(repository, candidate, found[candidate], last_run, tell)
    if asked and repository.has_changes() and repository.find("HEAD") in asked.values():
        tell(f"warning: {repository.address} has changes that are not committed, so not measured")
    return replace(experiment, revisions={value: found[value] for value in values})


def check_something_differs(
    experiment: Experiment, repository: Repository, tell: Callable[[str], None], *, may_refuse: bool
) -> None:
    """A gate between two names of one commit would pass whatever the code is."""
    settings = experiment.settings.get(AXIS, {})
    codes = {value: (r.commit, settings.get(value)) for value, r in experiment.revisions.items()}
    baseline = experiment.baseline or next(iter(codes), "")
    same = [value for value, code in codes.items() if code == codes.get(baseline)]
    if experiment.compare != AXIS or len(same) < 2:
        return
    commit = codes[baseline][0]
    problem = f"{listed(same)} are the same commit, {commit[:12]}, so no change is compared"
    head = repository.find("HEAD") if repository.has_changes() else None
    is_uncommitted = head is not None and head.commit == commit
    if not (may_refuse and experiment.gate and (is_uncommitted or len(same) == len(codes))):
        tell(f"{problem} between them.")
        return
    remedy = "commit your changes" if is_uncommitted else "name two different commits"
    raise UsageError(f"matrix.{AXIS}: {problem}\n  -> {remedy}; only commits are measured")


def _last_run(
    repository: Repository,
    candidate: str,
    tip: Revision,
    last_run: LastRun | None,
    tell: Callable[[str], None],
) -> Revision:
    if last_run:
        commit = last_run.revision.commit
        if repository.find(commit) or last_run.store.exists(source_path(commit)):
            return last_run.revision
    if (parent := repository.find(f"{tip.commit}^")) is None:
        raise UsageError(
            f"matrix.{AXIS}: `{LAST_RUN}` would be the parent of {candidate}, and "
            f"{repository.address} has none\n"
            "  -> commit once more or, in a shallow clone, run `git fetch --unshallow`"
        )
    if last_run:
        tell(
            f"warning: {repository.address} no longer has {commit[:12]}, which was measured "
            f"last, so `{LAST_RUN}` is the parent of {candidate}"
        )
    return parent
