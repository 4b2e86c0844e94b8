"""Tells `notify` how a run ended. Nothing that goes wrong here changes the run.

A message is owed until it is delivered. A run notes which of its ends it has told, so running it
again tells the rest. A series keeps the messages themselves, since its next run is another one.
"""

import contextlib
import json
from collections.abc import Callable, Iterable

from dispatcher.analysis.result import Analysis, analyse
from dispatcher.config import Experiment
from dispatcher.config.secret_values import Secrets, expand, masked, named_in
from dispatcher.errors import DispatcherError
from dispatcher.reporting import messages
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.revisions.resolving import candidate_of
from dispatcher.run import hook
from dispatcher.series.last_run import unjudged_runs
from dispatcher.series.store import Owed, Series
from dispatcher.series.wording import outcome
from dispatcher.store.manifest import PATH, Manifest
from dispatcher.store.status import STOPPED_ON_REQUEST, Status
from measurer.shared.stored.filestore import Filestore
from measurer.shared.tasks import digest_of

FORMAT = 1
FOLDER = "notified"

_RUNS_BETWEEN_REMINDERS = 5


def notify_of_end(
    store: Filestore,
    manifest: Manifest,
    status: Status,
    secrets: Secrets,
    *,
    has_page: bool,
    once_owed: Callable[[], None],
) -> str | None:
    """Return a warning if a message was due and did not arrive.

    `once_owed` is called before the hook is, when a kill can no longer lose the message.
    """
    experiment, due = manifest.experiment, None
    series = None if manifest.series is None else Series.beside(store.url, manifest.series)
    try:
        analysis = _analysis(store, manifest, status)
        events = events_of(status, analysis)
        end = _name_of_end(manifest, status, analysis, events)
        if _is_wanted(experiment, events) and not _was_told(store, end):
            message = messages.of_end(manifest, store.url, status, analysis, has_page=has_page)
            due = _owe(series, experiment.experiment, end, message, secrets)
        once_owed()
        warning = due and _deliver(due, store, series, experiment, secrets)
        return warning or (_deliver_owed(series, experiment, secrets) if series else None)
    except Exception as error:  # noqa: BLE001 (the run has ended, and its status must be written)
        return _warning(masked(f"internal error: {error!r}", secrets))


def notify_of_no_start(
    series: Series, experiment: Experiment, name: str, reason: str, secrets: Secrets
) -> str | None:
    """For a run of a series, which nobody watches, that failed before it had a filestore."""
    if not _is_wanted(experiment, ["failure"]):
        return None
    message = messages.of_no_start(name, masked(reason, secrets))
    due = _owe(series, name, "no-start", message, secrets)
    return _deliver(due, None, series, experiment, secrets)


def catch_up(series: Series, experiment: Experiment, secrets: Secrets) -> list[str]:
    """Before a run of a series: tell what earlier runs could not. Return the warnings."""
    warnings = []
    runs = unjudged_runs(series, candidate_of(experiment)) if experiment.repository else []
    if runs and len(runs) % _RUNS_BETWEEN_REMINDERS == 0:
        message = messages.of_no_judgement(
            series.address, len(runs), f"{runs[0].name}: {outcome(runs[0])}"
        )
        warnings.append(f"warning: {message.name} {message.headline}")
        if _is_wanted(experiment, ["failure", "undecided"]):
            _owe(series, runs[0].name, "no-judgement", message, secrets)
    if experiment.notify and (warning := _deliver_owed(series, experiment, secrets)):
        warnings.append(warning)
    return warnings


def events_of(status: Status, analysis: Analysis | None) -> list[str]:
    has_failed = status.state != "finished" or status.trials.failed > 0
    happened = {
        "regression": analysis is not None and analysis.has_regression,
        "failure": has_failed and not _was_asked_to_end(status),
        "undecided": analysis is not None and analysis.is_undecided,
    }
    return [event for event, applies in happened.items() if applies]


def _was_asked_to_end(status: Status) -> bool:
    return status.state == "interrupted" or status.reason == STOPPED_ON_REQUEST


def _is_wanted(experiment: Experiment, events: Iterable[str]) -> bool:
    return bool(experiment.notify) and not {"always", *events}.isdisjoint(experiment.notify_on)


def _analysis(store: Filestore, manifest: Manifest, status: Status) -> Analysis | None:
    """Only a finished run has verdicts that will stay, or one whose gate has failed already."""
    gate = status.comparisons.gate if status.comparisons else None
    if status.state != "finished" and (gate != "fail" or _was_asked_to_end(status)):
        return None
    return analyse(load_run_data(manifest, store, status.state))


def _name_of_end(
    manifest: Manifest, status: Status, analysis: Analysis | None, events: list[str]
) -> str:
    """A later launch that finds nothing left to do comes to the same end."""
    if analysis is None or status.state != "finished":
        return manifest.launch
    rows = analysis.data.rows
    newest = max((row.started_at or 0 for row in rows), default=0)
    events = [each for each in events if each != "undecided"]  # as in the names that 0.2.0 stored
    return digest_of([len(rows), sum(row.attempts for row in rows), newest, analysis.gate, events])


def _was_told(store: Filestore, end: str) -> bool:
    """A filestore that fails is itself something to tell of."""
    with contextlib.suppress(OSError, DispatcherError):
        return store.exists(f"{FOLDER}/{end}.json")
    return False


def _owe(
    series: Series | None, run: str, end: str, message: messages.Message, secrets: Secrets
) -> Owed:
    message = messages.masked_by(message, lambda text: masked(text, secrets, ordinary=False))
    owed = Owed(run=run, end=end, message=message)
    with contextlib.suppress(OSError, DispatcherError):
        if series:
            series.owe(owed)
    return owed


def _deliver_owed(series: Series, experiment: Experiment, secrets: Secrets) -> str | None:
    """The newest goes first, so that one that the hook refuses holds up no later one."""
    with contextlib.suppress(OSError, DispatcherError):  # they stay owed
        for owed in series.owed():
            store = series.run(owed.run)
            kept = store if store.exists(PATH) else None
            if warning := _deliver(owed, kept, series, experiment, secrets):
                return warning
    return None


def _deliver(
    owed: Owed,
    store: Filestore | None,
    series: Series | None,
    experiment: Experiment,
    secrets: Secrets,
) -> str | None:
    assert experiment.notify is not None
    if missing := [name for name in named_in(experiment.notify) if name not in secrets]:
        return _warning(f"the secret {missing[0]} is missing")
    url = expand(experiment.notify, secrets)
    if problem := hook.post(url, messages.as_chat_text(owed.message, url)):
        return _warning(problem + "; the next run of the series tries again" * bool(series))
    with contextlib.suppress(OSError, DispatcherError):  # at worst, it is sent twice
        if series:
            series.settle(owed)
        if store:
            store.write(f"{FOLDER}/{owed.end}.json", json.dumps({"format": FORMAT}).encode())
    return None


def _warning(problem: str) -> str:
    return f"warning: notify: the message was not delivered: {problem}"
