"""Sets text in columns."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_NO_LIMIT = 10**9


def grid(rows: Iterable[Sequence[str]], sides: str, gap: int = 2, width: int | None = None) -> str:
    """`sides` has < or > for each column. Text that exceeds `width` is wrapped, and never cut."""
    columns = (Column(justify="left" if s == "<" else "right", overflow="fold") for s in sides)
    table = Table.grid(*columns, padding=(0, gap, 0, 0))
    for row in rows:
        table.add_row(*map(Text, row))  # a plain string would be read as markup
    text = io.StringIO()
    Console(file=text, width=width or _NO_LIMIT, force_terminal=False).print(table, crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().split("\n")[:-1])
