"""Where a series left off."""

from dispatcher.config import Experiment
from dispatcher.config.repository import LAST_RUN
from dispatcher.revisions.resolving import LastRun
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary


def last_measured(series: Series) -> Summary | None:
    """Failing that, the first run that had a `last-run`, so that no commit is passed over."""
    first = None
    for summary in series.newest_first():
        if summary.is_measured and summary.candidate in summary.revisions:
            return summary
        first = summary if LAST_RUN in summary.revisions else first
    return first


def last_run_in(series: Series, summary: Summary | None) -> LastRun | None:
    if summary is None:
        return None
    value = summary.candidate if summary.is_measured else LAST_RUN
    return LastRun(summary.revisions[str(value)], series.run(summary.name))


def has_measured(summary: Summary, experiment: Experiment, file_digest: str) -> bool:
    """Whether that run was of the same file, and no revision has moved since."""
    return (
        summary.is_measured
        and summary.file_digest == file_digest
        and all(
            value == LAST_RUN or summary.revisions.get(value) == revision
            for value, revision in experiment.revisions.items()
        )
    )
