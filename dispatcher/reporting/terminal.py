"""The opening table as plain text of a given width."""

import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables.entries import Entry
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import Table, table_of
from dispatcher.reporting.tables.rows import HIGHER, Line
from dispatcher.reporting.wording import label

_GAP = "  "
_NARROWEST_NAME = 20

# A column has a heading, and for each line of the table one or two lines of text.
_Column = list[list[str]]


def table_text(analysis: Analysis, width: int = 80, most_lines: int = 20) -> str:
    """Empty if no trial gave a value."""
    table = table_of(analysis, most_lines)
    if table is None:
        return ""
    notes = [*table.left_out, table.legend, *table.cautions]
    lines = [
        *textwrap.wrap(title_of(table, label), width),
        *_grid(table, width),
        *(line for note in notes for line in textwrap.wrap(note, width, subsequent_indent="  ")),
    ]
    return "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ")


def title_of(table: Table, quote: Callable[[str], str]) -> str:
    if table.baseline is None:
        return "Medians" if table.metric is None else f"Median {quote(table.metric)}"
    what = "" if table.metric is None else f" in {quote(table.metric)}"
    return f"Change{what} against {quote(table.baseline)}"


def _grid(table: Table, width: int) -> Iterator[str]:
    """The fullest layout that fits. If none does, the variants go on in further blocks."""
    fixed = table.baseline is not None
    for longest, layout in (
        *((60, _with_medians), (60, _in_one_line), (40, _in_one_line), (40, _in_two_lines)),
        *((30, _in_two_lines), (_NARROWEST_NAME, _in_two_lines)),
    ):
        names = _names(table, longest)
        columns = [
            [
                [label(name or "median", longest)],
                *layout([line.entries[at] for line in _all(table)]),
            ]
            for at, name in enumerate(table.variants)
        ]
        if _width([*names, *columns]) <= width:
            yield from _lines([*names, *columns])
            return
    # Long names matter more than the number of blocks.
    room = width - max(map(_width, zip(columns, strict=True))) - _width(columns[:fixed]) - 4
    longest = next((n for n in range(60, 20, -4) if _width(_names(table, n)) <= room), 20)
    start = [*_names(table, longest), *columns[:fixed]]
    block: list[_Column] = []
    for column in columns[fixed:]:
        if block and _width([*start, *block, column]) > width:
            yield from (*_lines([*start, *block]), "")
            block = []
        block.append(column)
    yield from _lines([*start, *block])


def _all(table: Table) -> list[Line]:
    return [*table.lines, *table.means]


def _names(table: Table, longest: int) -> list[_Column]:
    """One column, in which the names of a line are aligned and those of a mean span them."""
    rows = [[label(name, longest) for name in table.headings]]
    for line in table.lines:
        rows.append([label(name, longest) for name in line.names])
        rows[-1][-1] += f" {HIGHER}" * line.higher_is_better
    texts = _aligned(rows, "<" * len(table.headings), _GAP)
    for line in table.means:
        of = "" if table.metric else f" {label(line.names[0], longest)}"
        texts.append(f"{MEAN}{of}{f' {HIGHER}' * line.higher_is_better}")
    return [[[text] for text in texts]]


def _verdict(entry: Entry) -> str:
    return f"{entry.verdict} {entry.marks}".strip()


def _with_medians(entries: Sequence[Entry]) -> _Column:
    rows = [[each.median, each.main, each.interval, _verdict(each)] for each in entries]
    return [[text] for text in _aligned(rows, ">><<", " ")]


def _in_one_line(entries: Sequence[Entry]) -> _Column:
    rows = [[each.main, each.interval, _verdict(each)] for each in entries]
    return [[text] for text in _aligned(rows, "><<", " ")]


def _in_two_lines(entries: Sequence[Entry]) -> _Column:
    return [[f"{each.main} {_verdict(each)}".rstrip(), each.interval] for each in entries]


def _aligned(rows: Sequence[Sequence[str]], sides: str, gap: str) -> list[str]:
    widths = [max(map(_length, column)) for column in zip(*rows, strict=True)]
    return [
        gap.join(
            _padded(text, width, side)
            for text, width, side in zip(row, widths, sides, strict=True)
            if width
        ).rstrip()
        for row in rows
    ]


def _lines(columns: Sequence[_Column]) -> list[str]:
    rows = [
        [texts[at] if at < len(texts) else "" for texts in row]
        for row in zip(*columns, strict=True)
        for at in (0, 1)
    ]
    return list(filter(None, _aligned(rows, "<" * len(columns), _GAP)))


def _width(columns: Sequence[_Column]) -> int:
    widths = [max(_length(text) for texts in column for text in texts) for column in columns]
    return sum(widths) + len(_GAP) * max(0, len(widths) - 1)


def _padded(text: str, width: int, side: str) -> str:
    padding = " " * (width - _length(text))
    return text + padding if side == "<" else padding + text


def _length(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(letter) in "WF" else not unicodedata.combining(letter)
        for letter in text
    )
