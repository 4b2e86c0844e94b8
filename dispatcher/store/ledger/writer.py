"""The ledger, as its one writer holds it."""

import contextlib
from collections.abc import Callable

from dispatcher.errors import DispatcherError
from dispatcher.store.ledger.records import Began, Record, Result
from dispatcher.store.ledger.segments import (
    PACK_SIZE,
    Listing,
    encode_segment,
    pack_path,
    pack_range,
    segment_path,
)
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

_DELETES_PER_COMMIT = 2


class Superseded(DispatcherError):
    """Another dispatcher is in charge, of the fleet too."""

    def __init__(self, store: Filestore) -> None:
        super().__init__(
            f"another dispatcher has taken over {store.url}, so this one steps down\n"
            "  -> follow the run with `dispatcher status --watch`"
        )


class Ledger:
    """`add` changes `state` at once; only `commit` makes that durable."""

    def __init__(self, store: Filestore, writer: str) -> None:
        self.state = LedgerState()
        self.term = 1  # the number of this writer's first segment, so terms only rise
        self._store = store
        self._writer = writer
        self._pending: list[Record | None] = []
        self._began_at: dict[str, int] = {}
        self._in_doubt: bytes | None = None
        self._unpacked: list[bytes] = []
        self._obsolete: list[str] = []
        self._next = 1

    def replay(self, on_result: Callable[[Result], object] | None = None) -> Listing:
        """Returns what it read."""
        listing = Listing.of(self._store)
        self.term = self._next = listing.last + 1
        self._obsolete = listing.already_packed()
        for segment in listing.segments():
            if segment.number % PACK_SIZE == 1:
                self._unpacked.clear()
            self._unpacked.append(segment.stored)
            for record in segment.records(self._store):
                self.state.apply(record)
                if on_result and isinstance(record, Result):
                    on_result(record)
        return listing

    @property
    def is_committed(self) -> bool:
        return not self._pending and self._in_doubt is None

    def add(self, record: Record) -> None:
        self.state.apply(record)
        if isinstance(record, Began):
            self._began_at[record.task] = len(self._pending)
        elif isinstance(record, Result) and record.row.trial in self._began_at:
            began = self._began_at.pop(record.row.trial)
            if record.row.attempts == 1 and not record.row.lost_attempts:
                self._pending[began] = None
        self._pending.append(record)

    def commit(self) -> None:
        """Raises `Superseded`, or an `OSError` after which it may be called again."""
        while not self.is_committed:
            # A write that failed may have landed, so the same number gets the same bytes.
            if self._in_doubt is None:
                kept = [record for record in self._pending if record is not None]
                self._in_doubt = encode_segment(self._next, self._writer, kept)
                self._pending.clear()
                self._began_at.clear()
            self._write(self._in_doubt)
            self._in_doubt = None
        with contextlib.suppress(FilestoreUnavailable):
            for _ in range(min(_DELETES_PER_COMMIT, len(self._obsolete))):
                self._store.delete(self._obsolete[-1])
                self._obsolete.pop()

    def check_in_charge(self) -> None:
        """For quiet times, when no commit would notice a successor."""
        if self._in_doubt is None and (
            self._store.exists(segment_path(self._next))
            or self._store.exists(pack_path(self._next))
        ):
            raise Superseded(self._store)

    def _write(self, segment: bytes) -> None:
        if len(self._unpacked) == PACK_SIZE:
            self._store.create(pack_path(self._next - 1), b"".join(self._unpacked))
            self._obsolete += map(segment_path, pack_range(self._next - 1))
            self._unpacked.clear()
        created = self._store.create(segment_path(self._next), segment)
        # Packing frees the names of segments, so a name that was free is no proof alone.
        if not created or self._store.exists(pack_path(self._next)):
            raise Superseded(self._store)
        self._unpacked.append(segment)
        self._next += 1
