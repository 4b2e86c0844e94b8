"""The live view of a fleet, fitted to the terminal each time that it is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from dispatcher.cli.output import printable
from dispatcher.cli.pools import PoolRow, pool_rows, sentence_of, time_of
from dispatcher.config.written_secrets import hidden
from dispatcher.store.status import ScalingEvent, Status
from dispatcher.wording import counted

_MOST_EVENTS, _LEAST_EVENTS = 5, 2
_GAP = 2
# The column of VMs wraps, but in less than this it cannot be read.
_LEAST_VMS_WIDTH = 12
_STYLES = {
    "running": "green",
    "booting": "yellow",
    "pending": "yellow",
    "lost": "red",
    "cancelled": "red",
}


def plain(text: str, style: str = "") -> Text:
    """rich would read a string as markup, and would pass its control characters on."""
    return Text(printable(hidden(text)), style, overflow="fold")


@dataclass(frozen=True)
class FleetView:
    top: RenderableType
    status: Status
    facts: Sequence[str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = pool_rows(self.status)
        for shown, events in _ever_shorter(rows):
            parts = [self.top, Text(), _pools(shown, options.max_width)]
            if more := len(rows) - len(shown):
                vms = len(self.status.instances) - sum(n for r in shown for _, n in r.states)
                parts.append(plain(f"and {counted(more, 'more pool')}, with {counted(vms, 'VM')}"))
            parts += (Text(), *map(plain, self.facts))
            if self.status.scaling:
                parts += (Text(), _events(self.status.scaling[-events:]))
            view = Group(*parts)
            if len(console.render_lines(view, options.reset_height())) < options.size.height:
                break
        yield view


def _ever_shorter(rows: list[PoolRow]) -> Iterator[tuple[list[PoolRow], int]]:
    """The pools and the number of events to show, for ever lower terminals."""
    yield rows, _MOST_EVENTS
    rows = [row for row in rows if not row.is_unused]
    yield rows, _MOST_EVENTS
    yield rows, _LEAST_EVENTS
    rows = sorted(rows, key=lambda row: -sum(number for _, number in row.states))
    while rows := rows[: len(rows) * 2 // 3]:
        yield rows, _LEAST_EVENTS


def _pools(rows: Sequence[PoolRow], width: int) -> RenderableType:
    kinds = {row.kind for row in rows}
    is_mixed = len(kinds) > 1
    pool = "pool" if is_mixed else " ".join([*kinds, "pool"]).strip()
    header = (pool, "zone", "VMs", "busy", "price an hour", "preempted")
    lines = [
        (
            plain(f"{row.kind * is_mixed} {row.machine_type}".strip()),
            plain(row.zone),
            _vms(row),
            plain(row.busy),
            plain(row.price),
            plain("" if row.preemptions is None else f"{row.preemptions:,}"),
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    room = width - (sum(widths) - widths[2] + _GAP * (len(header) - 1))
    if room < _LEAST_VMS_WIDTH:
        return Group(*map(_stacked, rows))
    # The least width keeps the columns still while VMs change their states.
    widths[2] = min(room, max(widths[2], 2 * _LEAST_VMS_WIDTH))
    columns = (
        Column(justify="right" if name in ("busy", "preempted") else "left", width=cells)
        for name, cells in zip(header, widths, strict=True)
    )
    table = Table.grid(*columns, padding=(0, _GAP, 0, 0))
    table.add_row(*map(plain, header), style="bold")
    for row, (name, zone, vms, *rest) in zip(rows, lines, strict=True):
        cell = vms if len(vms) <= widths[2] else _vms(row, "\n")
        table.add_row(name, zone, cell, *rest, style="dim" if row.is_unused else None)
    return table


def _stacked(row: PoolRow) -> Group:
    name = plain(f"{row.kind} {row.machine_type} in {row.zone}".strip(), "bold")
    facts = (
        row.busy and f"{row.busy} busy",
        row.preemptions and f"{row.preemptions:,} preempted",
        f"price {row.price}",
    )
    text = Text(", ").join([_vms(row), *(plain(str(fact)) for fact in facts if fact)])
    return Group(name, Padding(text, (0, 0, 0, _GAP)))


def _vms(row: PoolRow, separator: str = ", ") -> Text:
    parts = [plain(f"{number:,} {state}", _STYLES.get(state, "")) for state, number in row.states]
    if row.trouble:
        parts.append(plain(row.trouble, "red"))
    return Text(separator).join(parts or [plain("no VMs")])


def _events(events: Sequence[ScalingEvent]) -> Table:
    table = Table.grid(Column(no_wrap=True), padding=(0, _GAP, 0, 0))
    for event in events:
        sentence = plain(sentence_of(event))
        sentence.stylize(_STYLES.get(event.action, ""), 0, len(event.action))
        table.add_row(plain(time_of(event), "dim"), sentence)
    return table
