"""Makes the run of one cron time from the schedule's stored file."""

import os
import secrets
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.revisions.git import Repository
from dispatcher.revisions.resolving import with_commits
from dispatcher.revisions.sources import storing_sources
from dispatcher.series.last_run import marks_of, measured_before
from dispatcher.series.store import Series
from dispatcher.series.summarising import file_digest, outline
from dispatcher.series.summary import Summary
from dispatcher.store.manifest import Manifest


def check_repository(experiment: Experiment) -> None:
    """As the VM will find it, which has none of the user's stored passwords."""
    assert experiment.repository
    repository = Repository(experiment.repository, os.environ, with_helpers=False)
    with_commits(experiment, repository, lambda _: None)


def dated_copy(model: Manifest, series: str, name: str, launch: str) -> Manifest:
    experiment = model.experiment
    assert experiment.deadline is not None
    return replace(
        model,
        experiment=replace(experiment, experiment=name),
        uid=secrets.token_hex(8),
        seed=secrets.randbits(31) if experiment.seed is None else experiment.seed,
        salt=secrets.token_hex(16),
        series=series,
        launch=launch,
        deadline_at=time.time() + experiment.deadline,
    )


def at_new_commits(
    manifest: Manifest,
    series: Series,
    begun: Summary,
    environment: Mapping[str, str],
    tell: Callable[[str], None],
) -> Manifest | None:
    """With its checkouts stored. None if no revision has moved, which the series then says."""
    assert manifest.experiment.repository
    repository = Repository(manifest.experiment.repository, environment)
    marks = marks_of(series, manifest.experiment)
    experiment = with_commits(manifest.experiment, repository, tell, marks=marks)
    manifest = replace(manifest, experiment=experiment)
    if before := measured_before(series, experiment, file_digest(manifest)):
        reason = f"no revision has moved since {before.name}"
        series.write(replace(outline(begun, manifest), state="skipped", reason=reason))
        return None
    with storing_sources(experiment, repository, series.run(begun.name), lambda _: False, marks):
        return manifest
