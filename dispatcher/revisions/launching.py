"""Gives a launch its commits: those that an unfinished run recorded, or those of this moment."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from dispatcher.config import Cells, Experiment, LoadedExperiment
from dispatcher.config.repository import AXIS, MOVING, WORKING_TREE
from dispatcher.revisions.git import Repository
from dispatcher.revisions.resolving import (
    Mark,
    check_something_differs,
    pinned,
    with_commits,
    working_tree_of,
)
from dispatcher.revisions.sources import is_whole, storing_sources
from dispatcher.store.inputs import digest_inputs
from dispatcher.store.manifest import Manifest, find_manifest
from dispatcher.store.resuming.continuing import Continuation, continuation
from dispatcher.store.status import read_status
from measurer.shared.stored.filestore import Filestore


def files_have_changed(
    experiment: Experiment, stored: Manifest | None, environment: Mapping[str, str]
) -> bool:
    """Whether both measure the working tree, and it is no longer what the stored run measured."""
    was = stored.experiment.revisions.get(WORKING_TREE) if stored else None
    if not (was and experiment.repository and WORKING_TREE in Cells(experiment).values(AXIS)):
        return False
    repository = Repository(experiment.repository, environment)
    if commit := experiment.commits.get(WORKING_TREE):
        return pinned(repository, commit).commit != was.commit
    return working_tree_of(experiment, repository).commit != was.commit


@contextlib.contextmanager
def at_commits(
    loaded: LoadedExperiment,
    store: Filestore,
    environment: Mapping[str, str],
    tell: Callable[[str], None],
    *,
    restart: bool = False,
    retry_failed: bool = False,
    marks: Sequence[Mark] = (),
    in_series: bool = False,
) -> Iterator[LoadedExperiment]:
    """Prepare the filestore within this. Revisions that `loaded` has already are taken as given."""
    experiment = loaded.experiment
    assert experiment.repository
    repository = Repository(experiment.repository, environment)
    stored = None if restart else find_manifest(store)
    status = read_status(store) if stored else None
    is_finished = status is not None and status.state == "finished"

    old = stored.experiment if stored else None
    recorded = old.revisions if old and old.repository == experiment.repository else {}

    def resolved(*, anew: bool) -> Experiment:
        # In a series, git cannot tell the moving baseline again.
        stays = MOVING if stored and stored.series else ()
        known = {value: each for value, each in recorded.items() if not anew or value in stays}
        known.pop(WORKING_TREE, None)  # to go on with older files would hide the user's edits
        known |= experiment.revisions
        return with_commits(experiment, repository, tell, known=known, marks=marks)

    fixed, way = resolved(anew=is_finished), Continuation()
    if stored:
        digests = digest_inputs(experiment.inputs, store.url)
        way = continuation(stored, fixed, digests, store, retry_failed=retry_failed)
        if way.starts_afresh and not is_finished:
            fixed = resolved(anew=True)
        elif not (way.refused or is_finished):
            tell("It goes on with the commits that it began with.")

    if (stored is None or way.starts_afresh) and not experiment.bisect_steps:
        check_something_differs(fixed, repository, tell, may_refuse=not in_series)

    def has(path: str) -> bool:
        if stored is None or way.starts_afresh:
            return False
        if is_finished and stored.experiment.secrets == experiment.secrets:
            return bool(way.refused) or store.exists(path)
        return bool(way.refused) or is_whole(store, path, experiment)

    with storing_sources(fixed, repository, store, has, marks):
        yield dataclasses.replace(loaded, experiment=fixed)
