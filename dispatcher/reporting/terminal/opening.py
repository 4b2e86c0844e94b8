"""The opening table as plain text of a given width."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from dispatcher.analysis.result import Analysis
from dispatcher.names import short_commit
from dispatcher.reporting.tables.entries import TableEntry
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import Table, table_of
from dispatcher.reporting.tables.rows import HIGHER
from dispatcher.reporting.terminal.grid import grid
from dispatcher.reporting.wording import one_line

_GAP = 2
_MOST_LINES = 20

_Column = list[str]  # a heading, and a text for each line of the table


def table_text(analysis: Analysis, width: int = 80, *, wraps_names: bool = True) -> str:
    """Empty if no trial gave a value. Without `wraps_names`, long names may exceed the width."""
    table = table_of(analysis, _MOST_LINES)
    if table is None:
        return ""
    names, title = _names(table), table.title(_whole)
    notes = [*table.left_out, table.legend, *table.cautions]
    blocks = [
        grid(
            zip(names, *block, strict=True),
            "<" * (1 + len(block)),
            _GAP,
            width if wraps_names else None,
        )
        for block in _blocks(table, width - min(_width([names]), width // 2))
    ]
    lines = [
        textwrap.fill(title, width) if wraps_names else title,
        "\n\n".join(blocks),
        *(textwrap.fill(note, width, subsequent_indent="  ") for note in notes if note),
    ]
    return "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ")


def _blocks(table: Table, room: int) -> list[list[_Column]]:
    """The fullest layout that fits. If none does, the variants go on in further blocks."""
    entries = list(zip(*(line.entries for line in (*table.lines, *table.means)), strict=True))
    for layout in (_with_medians, _in_one_line, _in_two_lines):
        columns = [
            [_whole(name or "median"), *layout(own)]
            for name, own in zip(table.variants, entries, strict=True)
        ]
        if _width(columns) + _GAP <= room:
            return [columns]
    baseline = columns[: table.baseline is not None]  # each block repeats it
    blocks: list[list[_Column]] = [[]]
    for column in columns[len(baseline) :]:
        if blocks[-1] and _width([*baseline, *blocks[-1], column]) + _GAP > room:
            blocks.append([])
        blocks[-1].append(column)
    return [[*baseline, *block] for block in blocks]


def _names(table: Table) -> _Column:
    """One column, in which the names of a line are aligned and those of a mean span them."""
    rows = [list(map(one_line, table.headings))]
    for line in table.lines:
        rows.append(list(map(_whole, line.names)))
        rows[-1][-1] += f" {HIGHER}" * line.higher_is_better
    texts = _aligned(rows, "<" * len(table.headings), _GAP)
    for line in table.means:
        of = "" if table.metric else f" {one_line(line.names[0])}"
        texts.append(f"{MEAN}{of}{f' {HIGHER}' * line.higher_is_better}")
    return texts


def _whole(name: str) -> str:
    return one_line(short_commit(name))


def _verdict(entry: TableEntry) -> str:
    return f"{entry.verdict} {entry.marks}".strip()


def _with_medians(entries: Sequence[TableEntry]) -> list[str]:
    return _aligned([[e.median, e.main, e.interval, _verdict(e)] for e in entries], ">><<", 1)


def _in_one_line(entries: Sequence[TableEntry]) -> list[str]:
    return _aligned([[each.main, each.interval, _verdict(each)] for each in entries], "><<", 1)


def _in_two_lines(entries: Sequence[TableEntry]) -> list[str]:
    return [
        f"{each.main} {_verdict(each)}".rstrip() + f"\n{each.interval}".rstrip() for each in entries
    ]


def _aligned(rows: Sequence[Sequence[str]], sides: str, gap: int) -> list[str]:
    """A column that is empty throughout takes no room."""
    used = [at for at in range(len(sides)) if any(row[at] for row in rows)]
    kept = ([row[at] for at in used] for row in rows)
    return grid(kept, "".join(sides[at] for at in used), gap).split("\n")


def _width(columns: Sequence[_Column]) -> int:
    widths = [max(cell_len(line) for text in each for line in text.split("\n")) for each in columns]
    return sum(widths) + _GAP * (len(widths) - 1)
