"""Rows as JSON lines and as CSV, streamed."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec

from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.segments import Listing
from measurer.shared.results import Row
from measurer.shared.stored.filestore import Filestore

_SPREAD = ("params", "metrics")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def as_json_lines(store: Filestore) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder()
    return (encoder.encode(result.row) + b"\n" for result in read_results(store))


def as_csv(store: Filestore) -> Iterator[bytes]:
    listing = Listing.of(store)
    return csv_of(lambda: (result.row for result in read_results(store, listing)))


def csv_of(rows: Callable[[], Iterable[Row]]) -> Iterator[bytes]:
    """Each axis and metric has a column, such as `params.codec`. Null is an empty cell."""
    keys: dict[str, dict[str, None]] = {name: {} for name in _SPREAD}
    for row in rows():
        for name in _SPREAD:
            keys[name].update(dict.fromkeys(getattr(row, name)))
    columns = [(name, key) for name in Row.__struct_fields__ for key in keys.get(name, [None])]
    header: list[object] = [name if key is None else f"{name}.{key}" for name, key in columns]
    body = ([_value(row, *column) for column in columns] for row in rows())
    line = io.StringIO()
    writer = csv.writer(line)
    for cells in itertools.chain([header], body):
        writer.writerow(map(csv_cell, cells))
        yield line.getvalue().encode()
        line.seek(0)
        line.truncate()


def _value(row: Row, name: str, key: str | None) -> object:
    return getattr(row, name) if key is None else getattr(row, name).get(key)


def csv_cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    # A spreadsheet would run these as formulas.
    is_live = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(
        ("=", "+", "-", "@")
    )
    return f"'{value}" if is_live and not _NUMBER.fullmatch(value) else value
