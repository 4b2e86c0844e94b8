"""Where a series left off: the commits that `last-run` and `last-change` may stand for."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

from msgspec.structs import replace

from dispatcher.config import Cells, Experiment
from dispatcher.config.repository import AXIS, LAST_RUN, moving_among
from dispatcher.revisions.resolving import Mark
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary

# Each run records its own baseline, so an older commit is not lost beyond these.
_RUNS_READ = 100


def marks_of(series: Series, experiment: Experiment, own: str | None = None) -> list[Mark]:
    """Newest first. A run that goes on or starts over gives its `own` name.

    It then follows only the runs before it.
    """
    if (moving := moving_among(Cells(experiment).values(AXIS))) is None:
        return []
    runs = _latest(series, own)
    return [
        Mark(run.revisions[value], str(run.candidate), series.run(run.name), run.branch)
        for run, value in marked(runs, moving)
    ][::-1]


def marked(runs: Sequence[Summary], moving: str) -> Iterator[tuple[Summary, str]]:
    """Oldest first: each run, with each of its values that can serve as the baseline `moving`."""
    seen = set()
    for run, is_judged in _judged(runs):
        baseline = str(moving_among(run.revisions))
        if baseline == moving or run.candidate not in seen:
            yield run, baseline
        seen.add(run.candidate)
        if is_judged and (moving == LAST_RUN or run.has_changed or run.gate == "fail"):
            yield run, str(run.candidate)


def unjudged_runs(series: Series, candidate: str | None) -> list[Summary]:
    """The latest runs of this candidate that have judged nothing, newest first."""
    runs = [each for each in _latest(series) if each.candidate == candidate]
    since = takewhile(lambda each: not each[1], reversed([*_judged(runs)]))
    return [run for run, _ in since if run.state not in ("running", "paused")]


def measured_before(series: Series, experiment: Experiment, file_digest: str) -> Summary | None:
    """The last run of this file, if it was judged and no revision has moved since."""
    runs = (each for each in series.newest_first() if each.state != "skipped")
    alike = [each for each in islice(runs, _RUNS_READ) if each.file_digest == file_digest]
    moving = moving_among(experiment.revisions)
    commits = {value: each for value, each in experiment.revisions.items() if value != moving}
    last = next((run for run, is_judged in reversed([*_judged(alike[::-1])]) if is_judged), None)
    return last if last and commits.items() <= last.revisions.items() else None


def _latest(series: Series, own: str | None = None) -> list[Summary]:
    """Oldest first. A run of fixed revisions has judged nothing against the series."""
    runs = series.newest_first()
    if own is not None:
        itself = replace(series.current(own), is_measured=False)
        runs = chain([itself], (each for each in runs if each.started_at < itself.started_at))
    following = (each for each in runs if each.state != "skipped" and moving_among(each.revisions))
    return [*islice(following, _RUNS_READ)][::-1]


def _judged(runs: Sequence[Summary]) -> Iterator[tuple[Summary, bool]]:
    """Where both sides fail in a cell that worked before, the commits were not compared in it.

    A baseline may fail by chance, so it is given up only when it fails in two runs in a row.
    """
    was_lacking: dict[str, bool] = {}  # by the baseline's commit
    failed_before: dict[tuple[str | None, str], set[str]] = {}
    for run in runs:
        key, failing = (run.candidate, run.file_digest), {*run.failing}
        is_judged = run.is_measured and failing <= failed_before.get(key, failing)
        if run.is_measured and (moving := moving_among(run.revisions)):
            baseline = run.revisions[moving].commit
            is_judged &= not run.lacks_baseline or was_lacking.get(baseline, False)
            was_lacking[baseline] = run.lacks_baseline
        if is_judged:
            failed_before[key] = failing
        yield run, is_judged
