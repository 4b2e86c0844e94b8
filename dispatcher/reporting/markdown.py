"""The report as one comment on a pull request.

Users' text stands only in code spans and fenced blocks. Backslashes would stop Markdown, but not
what GitHub then does with @names, #numbers and addresses.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence

from dispatcher.analysis.profiles.explanations import Explanation
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables import leaderboards, side_tables
from dispatcher.reporting.tables.entries import TableEntry
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import Table, table_of
from dispatcher.reporting.tables.rows import HIGHER, Line, findings_in
from dispatcher.reporting.tables.set_tables import of_sets_and_events
from dispatcher.reporting.text import explanations
from dispatcher.reporting.text.cautions import notes_of
from dispatcher.reporting.text.machines import machine_lines
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import GATES, commit_lines, label
from dispatcher.wording import counted

# GitHub takes 65,536 characters. Counting bytes is safe whatever it calls one, and the rest is
# for a line that the poster adds.
MOST_BYTES = 65_000

_OPEN_LINES = 25
_MOST_LINES = 2000  # more never fit
_MOST_BLOCK_BYTES = 6000
_MOST_SIDE_ROWS = 20
_MOST_RANKED = 12
_MOST_FUNCTIONS = 5
_WIDEST = 200  # of a name: the side tables and one row must fit in a comment


def render_markdown(analysis: Analysis, explanation: Explanation | None = None) -> str:
    data = analysis.data
    facts = [data.state, f"{counted(analysis.done, 'trial')} succeeded"]
    facts += [f"**{analysis.failed:,} failed**"] * bool(analysis.failed)
    gate = f": the gate {GATES[analysis.gate]}" if analysis.gate else ""
    head = f"### {_code(data.name)}{gate}"
    for number, ranking in enumerate(leaderboards.rankings(analysis, _MOST_RANKED, _code)):
        head += f"\n\n{ranking.title}" if number else f"{'.' if gate else ':'} {ranking.title}"
        head += f"\n\n{_side_body(ranking)}"
    effects = leaderboards.effects(analysis, _MOST_RANKED, _code)
    of_sets = of_sets_and_events(analysis, _MOST_SIDE_ROWS)
    tail = [
        *(_functions(explanation) if explanation else ()),
        *(part for each in effects for part in _side_table(each, is_open=True)),
        *_side_table(side_tables.of_solving(analysis.solving, _MOST_SIDE_ROWS), is_open=True),
        *(part for each in of_sets for part in _side_table(each, is_open=False)),
        *_side_table(side_tables.of_layouts(analysis, _MOST_SIDE_ROWS), is_open=False),
        *_side_table(side_tables.of_builds(data.builds, _MOST_SIDE_ROWS), is_open=False),
        *_block("Commits", commit_lines(data.revisions)),
        *_block("Verdicts", verdict_lines(analysis)),
        *_block("What could bias it", list(notes_of(analysis).values())),
        *_block("Machines", machine_lines(data.machines)),
        f"Run: {', '.join(facts)}.",
    ]
    most_lines, most_variants = _MOST_LINES, 12
    while True:
        table = table_of(analysis, most_lines, most_variants)
        text = "\n\n".join([head, *(_table(table) if table else ()), *tail]) + "\n"
        size = len(text.encode())
        if size <= MOST_BYTES or table is None or most_lines == 1:
            return text
        most_lines = max(1, len(table.lines) * MOST_BYTES // size * 49 // 50)


def render_commands(
    header: Sequence[str], rows: Iterable[Sequence[str]], notes: Sequence[str]
) -> str:
    """The table of `dispatcher compare`, whose first column has the commands, and what follows."""
    lines = [[_code(name, in_table=True), *map(_plain, rest)] for name, *rest in rows]
    body = "\n".join(notes)
    fence = _fence(body, 3)
    grid = _grid(header, "l".ljust(len(header), "r"), lines)
    return f"{grid}\n" + f"\n{fence}text\n{body}\n{fence}\n" * bool(notes)


def _table(table: Table) -> list[str]:
    header = [_code(name, in_table=True) for name in table.headings]
    header += [_code(name, in_table=True) if name else "median" for name in table.variants]
    sides = "l" * len(table.headings) + "r" * len(table.variants)
    means = []
    for line in table.means:
        of = "" if table.metric else f" {_code(line.names[0], in_table=True)}"
        name = f"**{MEAN}**{of}{f' {HIGHER}' * line.higher_is_better}"
        means.append([name, *[""] * (len(table.headings) - 1), *map(_entry, line.entries)])
    rows = [_row(line) for line in table.lines]
    parts = [table.title(_code) + ":", _grid(header, sides, [*rows[:_OPEN_LINES], *means])]
    if rest := rows[_OPEN_LINES:]:
        title = counted(len(rest), "more row") + findings_in(table.lines[_OPEN_LINES:])
        parts += _folded(title, _grid(header, sides, rest))
    return [*parts, *map(_plain, filter(None, [*table.left_out, table.legend, *table.cautions]))]


def _functions(found: Explanation) -> list[str]:
    named = explanations.rows_of(found.named[:_MOST_FUNCTIONS])
    rows = [[_code(name, in_table=True), *rest] for name, *rest in named]
    more = f" The table has the first {len(rows)}." * (len(found.named) > len(rows))
    return [
        f"Functions that changed in {_code(found.subject.metric)}:",
        *([_grid(explanations.HEADER, "lrrrl", rows)] if rows else []),
        _plain(f"{explanations.finding(found)}{more} {explanations.method(found)}"),
    ]


def _side_table(table: side_tables.SideTable | None, *, is_open: bool) -> list[str]:
    if table is None:
        return []
    body = _side_body(table)
    return [f"{table.title}:", body] if is_open else _folded(table.title, body)


def _side_body(table: side_tables.SideTable) -> str:
    rows = [[_code(name, in_table=True), *rest] for name, *rest in table.rows]
    grid = _grid(table.header, "l" + "r" * (len(table.header) - 1), rows)
    return f"{grid}\n\n{table.note}".rstrip()


def _row(line: Line) -> list[str]:
    names = [_code(name, in_table=True) for name in line.names]
    names[-1] += f" {HIGHER}" * line.higher_is_better
    return [*names, *map(_entry, line.entries)]


def _entry(entry: TableEntry) -> str:
    bold = "**" if entry.tone in ("better", "worse") else ""
    main, verdict = (text and f"{bold}{_plain(text)}{bold}" for text in (entry.main, entry.verdict))
    return " ".join(filter(None, [main, _plain(entry.interval), verdict, entry.marks]))


def _grid(header: Sequence[str], sides: str, rows: Iterable[Sequence[str]]) -> str:
    rule = ["--:" if side == "r" else ":--" for side in sides]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _block(title: str, paragraphs: Sequence[str]) -> list[str]:
    lines: list[str] = []
    room = _MOST_BLOCK_BYTES
    for number, paragraph in enumerate(paragraphs):
        text = label(paragraph.replace("\N{NO-BREAK SPACE}", " "), 1500)  # or it would be escaped
        wrapped = textwrap.wrap(text, 100, subsequent_indent="  ")
        room -= sum(len(line.encode()) + 1 for line in wrapped)
        if room < 0:
            lines.append(f"Not shown: {len(paragraphs) - number:,} more.")
            break
        lines += wrapped
    body = "\n".join(lines)
    fence = _fence(body, 3)
    return _folded(title, f"{fence}text\n{body}\n{fence}") if lines else []


def _folded(title: str, body: str) -> list[str]:
    return [f"<details><summary>{title}</summary>", body, "</details>"]


def _code(text: str, *, in_table: bool = False) -> str:
    text = label(label(text, _WIDEST), _WIDEST + 20)  # escapes may make it ten times as long
    fence, space = _fence(text, 1), " " * (text[0] in "` " or text[-1] in "` \\")
    text = text.replace("|", "\\|") if in_table else text
    return f"{fence}{space}{text}{space}{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _plain(text: str) -> str:
    """Our own words and numbers."""
    return re.sub(r"[\\`*_~|<>$&]", r"\\\g<0>", text)
