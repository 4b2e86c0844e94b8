"""Reading results out of a ledger, which may be live."""

from collections import Counter
from collections.abc import Iterator

from dispatcher.store.ledger.records import Reopened, Result
from dispatcher.store.ledger.segments import Listing
from measurer.shared.stored.filestore import Filestore


def read_results(store: Filestore, listing: Listing | None = None) -> Iterator[Result]:
    """The one result of each ended trial, in the order of ending, a segment at a time."""
    listing = listing or Listing.of(store)
    withdrawn = Counter(
        record.task
        for segment in listing.segments()
        if b'"reopened"' in segment.lines
        for record in segment.records(store)
        if isinstance(record, Reopened)
    )
    for record in listing.records():
        if isinstance(record, Result):
            if withdrawn[record.row.trial]:
                withdrawn[record.row.trial] -= 1
            else:
                yield record
