"""Writes a launch's last status. No other module does."""

import contextlib
import logging
import time
import traceback
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from dispatcher.config.secret_values import Secrets, in_shell, masked
from dispatcher.errors import DispatcherError
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest
from dispatcher.store.removals import note_removal
from dispatcher.store.status import (
    STOPPED_ON_REQUEST,
    Status,
    TrialCounts,
    ended,
    read_status,
    write_status,
)
from measurer.shared.stored.filestore import Filestore

INTERRUPTED = "interrupted; run again to continue"


def record_end(store: Filestore, status: Status) -> Status:
    at_a_limit = status.state == "stopped" and status.exit_status == 4
    status = ended(status, status.state, status.reason, at_a_limit=at_a_limit)
    write_status(store, status)
    return status


def summarised(store: Filestore, manifest: Manifest, status: Status) -> None:
    """Keep the summary of a run of a series. Without one, `history` reads the run itself."""
    if manifest.series is not None:
        from dispatcher.series.store import Series

        with contextlib.suppress(OSError, DispatcherError):
            Series.beside(store.url, manifest.series).note_end(manifest, store, status)


def announced(
    store: Filestore,
    manifest: Manifest,
    status: Status,
    secrets: Secrets,
    *,
    aloud: bool = False,
    has_page: bool = True,
    once_owed: Callable[[], None] = lambda: None,
) -> Status:
    """Tell `notify`, and note it if that fails. `aloud` is for a status that nobody will print."""
    if manifest.experiment.notify is None:
        once_owed()
        return status
    from dispatcher.run.notify import notify_of_end

    warning = notify_of_end(
        store, manifest, status, secrets, has_page=has_page, once_owed=once_owed
    )
    if warning is None:
        return status
    if aloud:
        logging.getLogger("dispatcher").warning(warning)
    return replace(status, reason=f"{status.reason}\n{warning}".strip())


def record_failure(
    store: Filestore,
    manifest: Manifest,
    reason: str,
    secrets: Secrets | None = None,
    *,
    aloud: bool = False,
) -> Status:
    """For a loop that could not end its launch. The counts that it last published are kept.

    `secrets` are the shell's unless given.
    """
    secrets = in_shell(manifest.experiment) if secrets is None else secrets
    last = Status(experiment=manifest.experiment.experiment, state="running")
    with contextlib.suppress(OSError):  # `notify` must hear of a filestore that fails, too
        last = _last(store, manifest)
    own = replace(last, launch=manifest.launch, updated_at=time.time())
    status = ended(own, "stopped", masked(reason, secrets))
    return record_end(store, announced(store, manifest, status, secrets, aloud=aloud))


def describe_failure(
    store: Filestore, manifest: Manifest, error: Exception, secrets: Secrets
) -> str:
    """A traceback is stored, since the console that shows it goes with its VM."""
    if isinstance(error, DispatcherError | OSError):
        return str(error) or repr(error)
    path, remedy = f"tracebacks/{manifest.launch}.txt", "run again to continue"
    with contextlib.suppress(OSError):
        text = masked("".join(traceback.format_exception(error)), secrets)
        store.write(path, text.encode(errors="replace"))
        remedy += f", and report it with {store.url}/{path}"
    return f"internal error: {error!r}\n  -> {remedy}"


def record_interruption(store: Filestore, manifest: Manifest) -> Status:
    """A loop elsewhere knows only that it was stopped."""
    last = _last(store, manifest)
    if last.state == "finished":
        return last
    return record_end(store, ended(last, "interrupted", INTERRUPTED))


def record_stop(store: Filestore) -> None:
    """The fleet is confirmed gone."""
    last = read_status(store)
    if last and last.estimated_spend_usd is not None and last.state != "finished":
        note_removal(store, time.time())
    if last and not last.has_ended:
        record_end(store, ended(recounted(store, last), "stopped", STOPPED_ON_REQUEST))


def recounted(store: Filestore, last: Status) -> Status:
    """The ledger may be a moment ahead of a dead dispatcher's last status."""
    counted = Counter(result.row.state for result in read_results(store))
    total = max(last.trials.total, counted.total())
    counts = TrialCounts(
        total=total, pending=total - counted.total(), done=counted["done"], failed=counted["failed"]
    )
    return replace(last, trials=counts)


def _last(store: Filestore, manifest: Manifest) -> Status:
    return read_status(store) or Status(experiment=manifest.experiment.experiment, state="running")
