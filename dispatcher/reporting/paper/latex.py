"""The report's tables as a fragment of LaTeX, to `\\input` in the text or in a `table`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dispatcher.analysis.result import Analysis
from dispatcher.config.written_secrets import hidden
from dispatcher.reporting.paper.latex_text import as_latex
from dispatcher.reporting.tables import leaderboards, side_tables
from dispatcher.reporting.tables.entries import NO_DIFFERENCE, TableEntry
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import Table, table_of
from dispatcher.reporting.tables.rows import HIGHER
from dispatcher.reporting.tables.set_tables import of_sets_and_events
from dispatcher.reporting.text.cautions import notes_of, phrases_of
from dispatcher.reporting.text.machines import machine_lines
from dispatcher.reporting.text.verdicts import why_no_verdict
from dispatcher.reporting.wording import GATES, label, labels, one_line

_MOST_ROWS = 1000
_MOST_OF_SETS = 40
# A `tabular` cannot break, so a large table is set in parts that fit a page.
_ROWS_OF_A_PART = 40
_LETTERS_ACROSS = 105
_FEW_VARIANTS = 4
_WIDEST_NAME = 60

_PREAMBLE = r"""% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks.
\begingroup\small\setlength{\tabcolsep}{4pt}
\def\ReportTable#1{\par\smallskip{\centering\sbox0{#1}\leavevmode
  \ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{#1}}\fi\fi
  \usebox0\par}\smallskip}
\def\ReportTitle#1{\par\medskip{\centering#1\par}\nopagebreak}
\def\ReportNote#1{{\footnotesize\centering#1\par}}"""


def render_latex(analysis: Analysis) -> str:
    data = analysis.data
    table = table_of(analysis, _MOST_ROWS, len(analysis.variants))
    facts = [f"The report of {data.name}.", *machine_lines(data.machines, with_hosts=False)]
    after = [
        *leaderboards.effects(analysis, _MOST_ROWS),
        *filter(None, [side_tables.of_solving(analysis.solving, _MOST_ROWS)]),
        *of_sets_and_events(analysis, _MOST_OF_SETS),
    ]
    parts = [
        *(f"% {_comment(fact)}" for fact in facts),
        _PREAMBLE,
        *(part for each in leaderboards.rankings(analysis, _MOST_ROWS) for part in _side(each)),
        *(_opening(table) if table else _notes(why_no_verdict(analysis))),
        *_notes(f"The gate {GATES[analysis.gate]}." if analysis.gate else ""),
        *_notes(*_other_cautions(analysis, table)),
        *(part for each in after for part in _side(each)),
        r"\endgroup",
    ]
    return "\n".join(parts) + "\n"


class _Grid(NamedTuple):
    headings: Sequence[str]
    names: Sequence[Sequence[str]]  # of each row, under the headings
    columns: Sequence[str]
    entries: Sequence[Sequence[TableEntry]]  # by row and column
    rule_before: int | None = None  # this row
    repeated: int = 0  # so many columns are in every part of a wide table


def _opening(table: Table) -> Iterator[str]:
    grid = _grid_of(table)
    yield _title(table.title())
    for columns in _parts_across(grid):
        yield from _part(grid, columns)
    cautions = (each.replace("`", "") for each in table.cautions)
    yield from _notes(*table.left_out, _signs(table.legend), *cautions)


def _grid_of(table: Table) -> _Grid:
    """Many variants go down the page, if they outnumber the benchmarks."""
    lines = [*table.lines, *table.means]
    by_heading = zip(*(line.names for line in table.lines), strict=True)
    short = (labels(each, _WIDEST_NAME) for each in by_heading)
    names = [list(row) for row in zip(*short, strict=True)]
    for mean in table.means:
        names.append([MEAN if table.metric else f"{MEAN} {label(mean.names[0], _WIDEST_NAME)}"])
    for own, line in zip(names, lines, strict=True):
        own[-1] += f" {HIGHER}" * line.higher_is_better
    variants = labels(table.variants, _WIDEST_NAME) if any(table.variants) else ["median"]
    entries = [line.entries for line in lines]
    if len(variants) > max(_FEW_VARIANTS, len(lines)):
        columns = [", ".join(own) for own in names]
        return _Grid(["variant"], [[v] for v in variants], columns, [*zip(*entries, strict=True)])
    headings = list(map(label, table.headings))
    return _Grid(headings, names, variants, entries, len(table.lines), table.baseline is not None)


def _parts_across(grid: _Grid) -> list[list[int]]:
    room = _LETTERS_ACROSS - max(len("  ".join(each)) for each in grid.names)
    widths = [
        max(len(name), *(len(" ".join(_fields(row[at]))) for row in grid.entries)) + 2
        for at, name in enumerate(grid.columns)
    ]
    first = list(range(grid.repeated))
    parts = [[*first]]
    for at in range(grid.repeated, len(widths)):
        if parts[-1] != first and sum(widths[each] for each in [*parts[-1], at]) > room:
            parts.append([*first])
        parts[-1].append(at)
    return parts


def _part(grid: _Grid, columns: Sequence[int]) -> Iterator[str]:
    """Each column is set as up to three: the number, its interval, and the verdict."""
    left = len(grid.headings)
    header, sides, used = list(map(_text, grid.headings)), "l" * left, []
    rules = rf"\cmidrule(r){{1-{left}}}"
    for at in columns:
        own = [0, *(n for n in (1, 2) if any(_fields(row[at])[n] for row in grid.entries))]
        header.append(rf"\multicolumn{{{len(own)}}}{{c}}{{{_text(grid.columns[at])}}}")
        rules += rf"\cmidrule(lr){{{len(sides) + 1}-{len(sides) + len(own)}}}"
        sides += "".join("rrl"[n] for n in own)
        used += [(at, n) for n in own]
    rows = []
    for number, (names, entries) in enumerate(zip(grid.names, grid.entries, strict=True)):
        cells = list(map(_text, names))
        if len(cells) < left:
            cells = [rf"\multicolumn{{{left}}}{{l}}{{{cells[0]}}}"]
        cells += (_cell(entries[at], n) for at, n in used)
        rows.append("\\midrule\n" * (number == grid.rule_before) + _row(cells))
    return _tabulars(sides, _row(header) + rules, rows)


def _fields(entry: TableEntry) -> list[str]:
    return [
        entry.main,
        entry.interval,
        entry.verdict + entry.marks.replace(" ", "\N{NO-BREAK SPACE}"),
    ]


def _cell(entry: TableEntry, field: int) -> str:
    text = as_latex(_signs(_fields(entry)[field]))
    is_bold = field == 0 and entry.tone in ("better", "worse")
    return rf"{{\bfseries\boldmath {text}}}" if is_bold else text


def _side(table: side_tables.SideTable) -> Iterator[str]:
    names = labels((row[0] for row in table.rows), _LETTERS_ACROSS)
    rows = [
        _row([_text(name), *(as_latex(_signs(cell)) for cell in row[1:])])
        for name, row in zip(names, table.rows, strict=True)
    ]
    yield _title(table.title)
    header = _row([as_latex(name) for name in table.header]) + r"\midrule"
    yield from _tabulars("l".ljust(len(table.header), "r"), header, rows)
    yield from _notes(*table.note.replace("`", "").splitlines())


def _tabulars(sides: str, header: str, rows: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(rows), _ROWS_OF_A_PART):
        body = "".join(rows[start : start + _ROWS_OF_A_PART]).removeprefix("\\midrule\n")
        yield (
            f"\\ReportTable{{\\begin{{tabular}}{{{sides}}}\n\\toprule\n{header}\n"
            f"{body}\\bottomrule\n\\end{{tabular}}}}"
        )


def _other_cautions(analysis: Analysis, table: Table | None) -> list[str]:
    """Those of the run that no note under the table gives."""
    lines = [*table.lines, *table.means] if table else []
    given = phrases_of({kind for line in lines for each in line.entries for kind in each.cautions})
    return [f"Caution: {text}" for kind, text in notes_of(analysis).items() if kind not in given]


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + " \\\\\n"


def _title(text: str) -> str:
    return f"\n\\ReportTitle{{{_text(text)}}}"


def _notes(*texts: str) -> list[str]:
    return [rf"\ReportNote{{{_text(text)}}}" for text in texts if text]


def _signs(text: str) -> str:
    """In our own numbers and verdicts."""
    text = re.sub(r"-(?=[\d∞])", "\N{MINUS SIGN}", text)
    return text.replace(NO_DIFFERENCE, "\N{TILDE OPERATOR}")


def _text(text: str) -> str:
    """Once it is escaped, a secret would no longer be recognised."""
    return as_latex(hidden(text))


def _comment(text: str) -> str:
    return one_line(hidden(text).replace("\N{NO-BREAK SPACE}", " "))
