"""Keeps the values of secrets out of what is stored or shown."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

MASK = b"***"
# Anything shorter would be found in all sorts of text.
SHORTEST = 4
_SHORTEST_PART = 8

# A line of the worker's own in a log. What comes before or after it may have been cut.
_OUR_LINE = re.compile(rb"(\n\[measure-worker: [^\n]*\]\n)")
_LIKE_A_NUMBER = re.compile(rb"[-+.eE0-9]+")
_ORDINARY = re.compile(rb".{,5}|[A-Za-z][a-z]{,9}|[-+.0-9]{,11}", re.DOTALL)


def is_ordinary(value: str | bytes) -> bool:
    """Whether honest files and output hold it by chance, as they do `true`, `test` and `1234`."""
    return bool(_ORDINARY.fullmatch(os.fsencode(value).strip()))


class Masker:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._forms = {form for value in secrets.values() for form in forms_of(value)}
        self._rare = {form for form in self._forms if not is_ordinary(form)}
        self._worded = {form for form in self._rare if not _LIKE_A_NUMBER.fullmatch(form)}

    def log(self, data: bytes) -> bytes:
        """Also hides the part of a value that a cut has left, or that was written so far."""
        parts = _OUR_LINE.split(data)
        for index, part in enumerate(parts):
            spans = _spans(part, self._forms)
            if index % 2 == 0:
                spans += _cut_spans(part, self._forms, at_start=index > 0)
            parts[index] = _hide(part, spans)
        return b"".join(parts)

    def to_parse(self, data: bytes) -> bytes:
        """For output that metrics are read from, and that errors quote. No number changes."""
        return _hide(data, _spans(data, self._worded))

    def text(self, text: str) -> str:
        return _hide_in_text(text, self._forms)

    def name(self, text: str) -> str:
        """For what must go on meaning the same, which an ordinary value must not change."""
        return _hide_in_text(text, self._rare)

    def strings_in(self, value: Any) -> Any:
        """Of what JSON can hold, keys too."""
        if isinstance(value, dict):
            return {self.name(key): self.strings_in(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.strings_in(each) for each in value]
        return self.text(value) if isinstance(value, str) else value


def forms_of(value: str, *, with_lines: bool = True) -> Iterator[bytes]:
    """As it is, line by line, and as URLs, JSON, Python, `set -x` and HTTP's headers spell it."""
    if not (value := value.strip()):
        return
    raw = os.fsencode(value)
    yield raw
    spelt = (
        value,
        quote(raw),
        quote(raw, safe=""),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        value.replace("'", "'\\''"),
    )
    yield from (each.encode(errors="surrogatepass") for each in spelt)
    parts = [line.strip() for line in raw.splitlines()] if with_lines else []
    # The program `base64` breaks its lines.
    parts.append(base64.encodebytes(raw[: len(raw) // 3 * 3]).strip())
    for before in range(3):
        # Only these letters are the same whatever is encoded before and after the value.
        first, last = (before * 4 + 2) // 3, (before + len(raw)) * 4 // 3
        parts.append(base64.b64encode(bytes(before) + raw)[first:last])
    yield from (part for part in parts if len(part) >= _SHORTEST_PART)


def _spans(data: bytes, forms: set[bytes]) -> list[tuple[int, int]]:
    spans = []
    for form in forms:
        at = data.find(form)
        while at >= 0:
            spans.append((at, at + len(form)))
            at = data.find(form, at + len(form))
    return spans


def _cut_spans(data: bytes, forms: set[bytes], *, at_start: bool) -> Iterator[tuple[int, int]]:
    for form in forms:
        if size := _longest_overlap(data[-len(form) :], form):
            yield len(data) - size, len(data)
        if at_start and (size := _longest_overlap(form, data[: len(form)])):
            yield 0, size


def _longest_overlap(left: bytes, right: bytes) -> int:
    """Of the end of one with the start of the other. 0 if it is too short to give anything away."""
    at = left.find(right[:SHORTEST]) if len(right) >= SHORTEST else -1
    while at >= 0 and not right.startswith(left[at:]):
        at = left.find(right[:SHORTEST], at + 1)
    return 0 if at < 0 else len(left) - at


def _hide_in_text(text: str, forms: set[bytes]) -> str:
    data = text.encode(errors="surrogatepass")
    # A value's odd bytes stand in text as surrogates, which `forms_of` allows for.
    return _hide(data, _spans(data, forms)).decode(errors="surrogatepass")


def _hide(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    """Spans that overlap become one mask."""
    pieces, done = list[bytes](), 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += (data[done:start], MASK)
        done = max(done, end)
    return b"".join([*pieces, data[done:]]) if pieces else data
