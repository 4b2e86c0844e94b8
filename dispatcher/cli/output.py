"""Text for people goes to standard error, and data to standard output."""

import contextlib
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

import msgspec

from dispatcher.config.written_secrets import hidden, hidden_in_bytes
from dispatcher.reporting.terminal.grid import grid

# Everything that a terminal would act on, but tabs and line ends.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def tell(text: str) -> None:
    # A closed terminal must not cut a teardown short.
    with contextlib.suppress(OSError):
        print(printable(hidden(text)), file=sys.stderr, flush=True)


def tell_wrapped(text: str) -> None:
    tell(wrapped(text, sys.stderr))


def wrapped(text: str, stream: TextIO) -> str:
    """Break sentences between words to fit a terminal. A `command` stays whole, to be copied."""
    if not stream.isatty():
        return text
    width = shutil.get_terminal_size().columns
    # Secrets are hidden first, since a line break inside one would keep it from being found.
    text = re.sub("`.*?`", lambda match: match[0].replace(" ", "\0"), printable(hidden(text)))
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    ).replace("\0", " ")


def show(text: str) -> None:
    emit([f"{printable(text)}\n".encode(errors="backslashreplace")])


def show_json(value: object) -> None:
    emit([msgspec.json.encode(value), b"\n"])


def emit(chunks: Iterable[bytes]) -> None:
    """Write data until it ends or its reader, such as `head`, has had enough."""
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(hidden_in_bytes(chunk))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def terminal_width() -> int | None:
    """None where standard output is no terminal, so that a log gets each line whole."""
    return max(60, shutil.get_terminal_size().columns) if sys.stdout.isatty() else None


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` are set to the left, and the numbers after them to the right."""
    lines = ([printable(text) for text in row] for row in (header, *rows))
    return grid(lines, ("<" * text_columns).ljust(len(header), ">"), width=terminal_width())


def span(seconds: float) -> str:
    """A length of time as a file would give it: 45s, 12m5s, 1h30m."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"
