"""Tells `notify` how a run ended, once. Nothing that goes wrong here changes the run."""

import contextlib
import json
import os
from collections.abc import Iterable

from dispatcher.analysis.result import Analysis, analyse
from dispatcher.config import Experiment
from dispatcher.config.secret_values import Secrets, expand, masked, named_in
from dispatcher.errors import DispatcherError
from dispatcher.reporting import messages
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.run import hook
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import STOPPED_ON_REQUEST, Status
from measurer.shared.filestore import Filestore
from measurer.shared.tasks import digest_of

FORMAT = 1
FOLDER = "notified"


def notify_of_end(
    store: Filestore, manifest: Manifest, status: Status, secrets: Secrets, *, has_page: bool
) -> str | None:
    """Return a warning if a message was due and did not arrive."""
    experiment = manifest.experiment
    try:
        analysis = _analysis(store, manifest, status)
        events = _events_of(status, analysis)
        if not _is_wanted(experiment, events):
            return None
        message = messages.of_end(manifest, store.url, status, analysis, has_page=has_page)
        claim = f"{FOLDER}/{_name_of_end(manifest, status, analysis, events)}.json"
        if not _claim(store, claim):
            return None
        if warning := _send(experiment, message, secrets):
            with contextlib.suppress(OSError, DispatcherError):
                store.delete(claim)  # so that running the file again sends it
        return warning
    except Exception as error:  # noqa: BLE001 (the run has ended, and its status must be written)
        return _warning(masked(f"internal error: {error!r}", secrets))


def notify_of_no_start(
    experiment: Experiment, name: str, reason: str, secrets: Secrets
) -> str | None:
    """For a run of a series, which nobody watches, that failed before it had a filestore."""
    if experiment.notify is None or not _is_wanted(experiment, ["failure"]):
        return None
    return _send(experiment, messages.of_no_start(name, masked(reason, secrets)), secrets)


def _events_of(status: Status, analysis: Analysis | None) -> list[str]:
    has_failed = status.state != "finished" or status.trials.failed > 0
    happened = {
        "regression": analysis is not None and analysis.has_regression,
        "failure": has_failed and not _was_asked_to_end(status),
    }
    return [event for event, applies in happened.items() if applies]


def _was_asked_to_end(status: Status) -> bool:
    return status.state == "interrupted" or status.reason == STOPPED_ON_REQUEST


def _is_wanted(experiment: Experiment, events: Iterable[str]) -> bool:
    return not {"always", *events}.isdisjoint(experiment.notify_on)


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
    return digest_of([len(rows), sum(row.attempts for row in rows), newest, analysis.gate, events])


def _claim(store: Filestore, path: str) -> bool:
    """A filestore that fails is itself something to tell of."""
    claim = json.dumps({"format": FORMAT, "token": os.urandom(8).hex()})
    with contextlib.suppress(OSError, DispatcherError):
        return store.create(path, claim.encode())
    return True


def _send(experiment: Experiment, message: messages.Message, secrets: Secrets) -> str | None:
    assert experiment.notify is not None
    if missing := [name for name in named_in(experiment.notify) if name not in secrets]:
        return _warning(f"the secret {missing[0]} is missing")
    text = messages.as_chat_text(message, lambda text: masked(text, secrets, ordinary=False))
    problem = hook.post(expand(experiment.notify, secrets), text)
    return problem and _warning(problem)


def _warning(problem: str) -> str:
    return f"warning: notify: the message was not delivered: {problem}"
