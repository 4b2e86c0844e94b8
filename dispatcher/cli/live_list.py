"""The comparisons that have failed or are still open: as a table on a terminal, and in a log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from dispatcher.cli.fleet_view import plain
from dispatcher.config.written_secrets import hidden
from dispatcher.names import fitted
from dispatcher.reporting.tables.entries import of_a_change
from dispatcher.reporting.wording import one_line
from dispatcher.statistics.ratios import Ratio
from dispatcher.store.status import ComparisonCounts, LiveComparison
from dispatcher.wording import counted

_GAP = "  "
_MOST_ROWS = 15
_LEAST_ROWS = 4  # that the list keeps in a low terminal
_LEAST_NAME_WIDTHS = (32, 14)  # below these the pairs are left out, and then the interval
_MOST_OPEN_IN_A_LOG = 3
_WORDS = {"failed": "FAILED"}
_STYLES = {"failed": "bold red", "worse": "red", "withheld": "yellow", "undecided": "yellow"}


@dataclass(frozen=True)
class WithList:
    """Puts the list below `top`, which loses its last lines if it cannot make room."""

    top: RenderableType
    counts: ComparisonCounts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, height = options.size
        least = min(_LEAST_ROWS, len(self.counts.listed), height // 3)
        above = options.reset_height()
        above.size = options.size._replace(height=height - least)
        top = console.render_lines(self.top, above, pad=False, new_lines=True)
        room = max(least, height - len(top) - 1)  # the cursor takes a line
        yield from (segment for line in top[: height - room - 1] for segment in line)
        if least and room > _LEAST_ROWS:
            yield Text()
            room -= 1
        yield from table_of(self.counts, width, room)


def table_of(counts: ComparisonCounts, width: int | None, height: int = _MOST_ROWS) -> list[Text]:
    """At most `height` lines. Without a `width`, nothing is cut."""
    height = min(height, _MOST_ROWS)
    shown = _chosen(counts.listed, height)
    if _rest(counts, shown) and height > 1:
        shown = _chosen(counts.listed, height - 1)
    if not shown:
        return []
    rows = [[_WORDS.get(each.state, each.state), *_facts(each)] for each in shown]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # Secrets are hidden first, since one that is cut would not be found.
    names = [one_line(hidden(each.title)) for each in shown]
    name_width = max(map(cell_len, names))
    if width is not None:
        for least in _LEAST_NAME_WIDTHS:
            if _room(width, widths) < min(name_width, least):
                widths.pop()
        name_width = max(1, min(name_width, _room(width, widths)))
        names = _fitted_in_cells(names, name_width)
    lines = []
    for each, name, (word, change, *rest) in zip(shown, names, rows, strict=True):
        cells = [word.ljust(widths[0]), set_cell_size(name, name_width)]
        cells += [change.rjust(widths[1]), *map(str.ljust, rest, widths[2:])]
        lines.append(plain(_GAP.join(filter(None, cells)).rstrip()))
        lines[-1].stylize(_STYLES.get(each.state, "dim"), 0, len(word))
    if (rest_text := _rest(counts, shown)) and len(lines) < height:
        lines.append(plain(rest_text, "dim"))
    for line in lines if width else ():
        line.truncate(width or 0, overflow="ellipsis")
    return lines


def _room(width: int, widths: Sequence[int]) -> int:
    return width - sum(each + len(_GAP) for each in widths if each)


def _fitted_in_cells(names: Sequence[str], cells: int) -> list[str]:
    """Some characters are two cells wide."""
    short = fitted(names, cells)
    return short if max(map(cell_len, short)) <= cells else fitted(names, max(1, cells // 2))


def _chosen(listed: Sequence[LiveComparison], rows: int) -> list[LiveComparison]:
    """Open ones keep a third of the rows, however many have failed."""
    still_open = [each for each in listed if each.state == "open"]
    closed = [each for each in listed if each.state != "open"]
    closed = closed[: max(0, rows - min(len(still_open), rows // 3))]
    return [*closed, *still_open][: max(0, rows)]


def _rest(counts: ComparisonCounts, shown: Sequence[LiveComparison]) -> str:
    states = Counter(each.state for each in shown)
    left = {
        "failed" if counts.gate else "worse": counts.failed - states["failed"] - states["worse"],
        "undecided": counts.undecided - states["undecided"] - states["withheld"],
        "open": counts.open - states["open"],
    }
    parts = [f"{number:,} more {state}" for state, number in left.items() if number > 0]
    return f"and {', '.join(parts)}" if parts else ""


def _facts(each: LiveComparison) -> tuple[str, str, str]:
    """The change, its interval and the pairs, or what stands in their place."""
    ratio = Ratio(each.ratio, each.ratio_ci) if each.ratio else None
    entry = of_a_change(each.metric, ratio, each.difference)
    failures = f", {each.failures:,} failed" * bool(each.failures)
    return entry.main, each.why_withheld or entry.interval, counted(each.pairs, "pair") + failures


def _in_words(each: LiveComparison) -> str:
    change, interval, pairs = _facts(each)
    return f"{' '.join(filter(None, [one_line(hidden(each.title)), change, interval]))} ({pairs})"


class ListLog:
    """For a pipe, which gets each finding once."""

    def __init__(self) -> None:
        self._said: set[tuple[object, ...]] = set()

    def news(self, counts: ComparisonCounts) -> Iterator[str]:
        for each in counts.listed:
            key = (each.state, each.metric, each.variant, *each.where.values())
            if each.state != "open" and key not in self._said:
                self._said.add(key)
                yield f"{_WORDS.get(each.state, each.state)}: {_in_words(each)}"

    def still_open(self, counts: ComparisonCounts) -> Iterator[str]:
        shown = [each for each in counts.listed if each.state == "open"][:_MOST_OPEN_IN_A_LOG]
        yield from (f"  open: {_in_words(each)}" for each in shown)
