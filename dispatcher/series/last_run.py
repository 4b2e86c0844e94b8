"""Where a series left off."""

from functools import reduce
from itertools import chain

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.config.repository import LAST_RUN
from dispatcher.revisions.resolving import LastRun
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary


def last_measured(series: Series, own: str | None = None) -> Summary | None:
    """Failing that, the first run that had a `last-run`, so that no commit is passed over.

    A run that goes on or starts over gives its `own` name, and follows only those before it.
    """
    runs = series.newest_first()
    if own is not None:
        itself = replace(series.current(own), is_measured=False)
        runs = chain([itself], (each for each in runs if each.started_at < itself.started_at))
    first, measured = None, []
    for summary in runs:
        if summary.is_measured and summary.candidate in summary.revisions:
            measured.append(summary)
            if not summary.failing:
                break
        elif LAST_RUN in summary.revisions:
            first = summary
    return reduce(_further, reversed(measured)) if measured else first


def _further(earlier: Summary, later: Summary) -> Summary:
    """Where both sides fail in a cell that worked before, the commits were not compared in it."""
    has_gap = later.file_digest == earlier.file_digest and {*later.failing} - {*earlier.failing}
    return earlier if has_gap else later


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
