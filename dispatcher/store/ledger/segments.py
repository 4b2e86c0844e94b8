"""The ledger's files: numbered, create-only segments, and packs that replace full runs of them.

A segment is one gzip member: a header line, then a JSON line for each record. A pack is its
segments joined end to end, so `zcat ledger/*` reads either.
"""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from dispatcher.errors import DispatcherError, NewerFormat
from dispatcher.store.ledger.old_causes import FIRST_FORMAT_WITH_CAUSES, with_cause
from dispatcher.store.ledger.records import Record
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.versions import check_version

FORMAT = 3
PACK_SIZE = 100
FOLDER = "ledger"

_NAME = re.compile(rf"{FOLDER}/(\d{{10}})(?:-(\d{{10}}))?\.jsonl\.gz")
_ENCODER = msgspec.json.Encoder()
_RECORDS: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class LedgerDamaged(DispatcherError):
    def __init__(self, store: Filestore, path: str, cause: str) -> None:
        super().__init__(
            f"{store.url}/{path}: this ledger segment is damaged: {cause}\n"
            "  -> restore it from a copy, or start again with `dispatcher run --restart`"
        )


class _Header(msgspec.Struct, frozen=True):
    format: int
    segment: int = 0
    writer: str = ""  # makes the segments of two dispatchers differ, whatever they hold


class Segment(msgspec.Struct, frozen=True):
    number: int
    path: str
    stored: bytes
    lines: bytes
    format: int

    def records(self, store: Filestore) -> list[Record]:
        try:
            records = _RECORDS.decode_lines(self.lines)
        except msgspec.DecodeError as error:
            raise LedgerDamaged(store, self.path, str(error)) from error
        return list(map(with_cause, records)) if self.format < FIRST_FORMAT_WITH_CAUSES else records


def segment_path(number: int) -> str:
    return f"{FOLDER}/{number:010}.jsonl.gz"


def pack_range(number: int) -> range:
    first = number - (number - 1) % PACK_SIZE
    return range(first, first + PACK_SIZE)


def pack_path(number: int) -> str:
    """The pack that holds this segment, or will."""
    numbers = pack_range(number)
    return f"{FOLDER}/{numbers[0]:010}-{numbers[-1]:010}.jsonl.gz"


def encode_segment(number: int, writer: str, records: Sequence[Record]) -> bytes:
    lines = _ENCODER.encode_lines([_Header(FORMAT, number, writer), *records])
    return gzip.compress(lines, compresslevel=1, mtime=0)


class Listing(msgspec.Struct, frozen=True):
    """The ledger as far as it went at one moment. Reading it twice gives the same segments."""

    store: Filestore
    last: int
    paths: frozenset[str]

    @classmethod
    def of(cls, store: Filestore) -> "Listing":
        names = [match for path in store.list(FOLDER) if (match := _NAME.fullmatch(path))]
        last = max((int(name[2] or name[1]) for name in names), default=0)
        return cls(store, last, frozenset(name[0] for name in names))

    def already_packed(self) -> list[str]:
        """Segments that a dispatcher packed but did not live to delete."""
        names = (_NAME.fullmatch(path) for path in sorted(self.paths))
        return [n[0] for n in names if n and not n[2] and pack_path(int(n[1])) in self.paths]

    def records(self, first: int = 1) -> Iterator[Record]:
        for segment in self.segments(first):
            yield from segment.records(self.store)

    def segments(self, first: int = 1) -> Iterator[Segment]:
        number = first
        while number <= self.last:
            for segment in self._read_from(number):
                if number <= segment.number <= self.last:
                    yield segment
                    number += 1

    def _read_from(self, number: int) -> Iterator[Segment]:
        single, pack = segment_path(number), pack_path(number)
        # A live dispatcher may pack a segment between the listing and this read.
        for path in (pack,) if pack in self.paths else (single, pack):
            try:
                stored = self.store.read(path)
            except FileNotFoundError:
                continue
            return self._split(path, stored, pack_range(number) if path == pack else [number])
        raise LedgerDamaged(self.store, single, "it is missing, though later segments exist")

    def _split(self, path: str, stored: bytes, numbers: Sequence[int]) -> Iterator[Segment]:
        refusal = partial(NewerFormat, f"{self.store.url}/{path}", known=FORMAT)
        for number in numbers:
            inflater = zlib.decompressobj(wbits=31)
            try:
                first_line, _, lines = inflater.decompress(stored).partition(b"\n")
                if not inflater.eof:
                    raise LedgerDamaged(self.store, path, "it is cut short")
                check_version(first_line, "format", FORMAT, refusal)
                header = msgspec.json.decode(first_line, type=_Header)
            except (zlib.error, msgspec.DecodeError) as error:
                raise LedgerDamaged(self.store, path, str(error)) from error
            if header.segment != number:
                raise LedgerDamaged(self.store, path, f"it holds segment {header.segment}")
            rest = inflater.unused_data
            if rest and number == numbers[-1]:
                raise LedgerDamaged(self.store, path, "it has extra bytes at its end")
            yield Segment(number, path, stored[: len(stored) - len(rest)], lines, header.format)
            stored = rest
