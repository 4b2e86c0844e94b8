"""Sorts failed trials by their reason and, since one exit code has many causes, by their logs."""

import re

from dispatcher.analysis.data import Failure
from dispatcher.reporting.stored.logs import log_of
from dispatcher.statistics.failures import timed_out
from dispatcher.store.ledger.records import Result
from measurer.shared.stored.filestore import Filestore

_FIRST_LINES = 5
_LAST_LINES = 2
_MOST_ENDINGS = 4  # of one reason
_MOST_GROUPS = 1000
_MOST_FILES = 100  # each may be a request to a bucket

# Addresses, times and process ids differ from one trial to the next.
_NOISE = re.compile(r"0x[0-9a-fA-F]+|\d+(?:[.:]\d+)+|\d{4,}")


class Failures:
    def __init__(self, store: Filestore) -> None:
        self._store = store
        self._files = 0
        self._by_reason: dict[str, dict[str | None, Failure]] = {}

    def add(self, result: Result) -> None:
        row = result.row
        reason = row.reason or "no reason was recorded"
        if reason not in self._by_reason and len(self._by_reason) >= _MOST_GROUPS:
            return
        groups = self._by_reason.setdefault(reason, {})
        # Where a trial was cut off, its last lines say only how far it came.
        log = None if groups and timed_out(row) else self._log(result)
        ending = None if log is None else _NOISE.sub("", "\n".join(log[-_LAST_LINES:]))
        if ending is None and len(groups) == 1:
            ending = next(iter(groups))
        elif ending not in groups and len(groups) >= _MOST_ENDINGS:
            ending = None
        if ending not in groups:
            is_mixed = ending is None and bool(groups)
            groups[ending] = Failure(reason, row, log or [], is_mixed=is_mixed)
        groups[ending].count += 1

    def commonest_first(self) -> list[Failure]:
        found = [each for groups in self._by_reason.values() for each in groups.values()]
        return sorted(found, key=lambda each: (each.is_mixed, -each.count))

    def _log(self, result: Result) -> list[str] | None:
        """None if it would take one file too many."""
        folder, stderr = result.failed_measurement or (result.row.folder, result.stderr)
        stdout = "" if result.failed_measurement else result.stdout
        for stream, inline in (("stderr", stderr), ("stdout", stdout)):
            self._files += inline is None
            if inline is None and self._files > _MOST_FILES:
                return None
            if log := log_of(self._store, folder, stream, inline).strip():
                lines = log.decode(errors="replace").splitlines()
                if len(lines) > _FIRST_LINES + _LAST_LINES + 1:
                    lines[_FIRST_LINES:-_LAST_LINES] = ["..."]
                return [line[:200] for line in lines]
        return []
