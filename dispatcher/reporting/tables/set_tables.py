"""The side tables of sets and events."""

from collections.abc import Iterable, Mapping, Sequence

from dispatcher.analysis.events import Event
from dispatcher.analysis.result import Analysis
from dispatcher.analysis.sets import Element, most_telling
from dispatcher.reporting.tables.entries import NOTHING
from dispatcher.reporting.tables.side_tables import SideTable
from dispatcher.reporting.wording import amount, label, probability
from dispatcher.wording import counted

_WIDEST_ELEMENT = 80


def of_sets_and_events(analysis: Analysis, most: int) -> list[SideTable]:
    if not (analysis.data.sets or analysis.data.events):
        return []
    tables = (_totals(analysis), _overlaps(analysis), _found(analysis), _differences(analysis))
    return [_cut(table, most) for table in tables if table.rows]


def _totals(analysis: Analysis) -> SideTable:
    rows = [
        [
            _name(each.metric, each.where, each.variant),
            *_counts(each.trials, each.found, each.alone),
        ]
        for each in analysis.sets.totals
    ]
    header = ["set", "trials", "found", "by it alone"]
    if len(analysis.variants) < 2:
        header, rows = header[:-1], [row[:-1] for row in rows]
    return SideTable("What all trials of a variant found together", header, rows, "")


def _overlaps(analysis: Analysis) -> SideTable:
    rows = [
        [
            _name(each.metric, each.where, f"{each.a} and {each.b}"),
            *_counts(each.both, each.only_a, each.only_b),
        ]
        for each in analysis.sets.overlaps
    ]
    return SideTable("Overlap of each pair", ["set", "both", "only first", "only second"], rows, "")


def _found(analysis: Analysis) -> SideTable:
    def row(each: Event | Element, element: str = "") -> list[str]:
        name = _name(each.metric, each.where, each.variant, element)
        return [name, f"{each.found:,} of {each.trials:,}", _time(each.restricted_mean_s)]

    rows = [row(event) for event in analysis.events]
    for each, name in most_telling(analysis.sets):
        rows += (row(element, name) for element in each.elements_named(name))
    header = ["event", "found in", "restricted mean"]
    if all(row[-1] == NOTHING for row in rows):
        return SideTable("How many trials found it", header[:-1], [row[:-1] for row in rows], "")
    note = "In the restricted mean, a trial that did not find it counts as the whole time."
    return SideTable("How many trials found it, and how soon", header, rows, note)


def _differences(analysis: Analysis) -> SideTable:
    tests = [test for test in analysis.sets.comparisons if test.differs]
    rows = []
    for test in sorted(tests, key=lambda test: test.p_adjusted or 0):
        won = test.seen_from(test.winner or test.a)
        first, second = won.found or (0, 0)
        rows.append(
            [
                _name(won.metric, won.where, f"{won.a} beats {won.b}", won.element or ""),
                f"{first:,} of {won.n_a + won.failed_a:,}",
                f"{second:,} of {won.n_b + won.failed_b:,}",
                probability(won.p_adjusted or 0),
            ]
        )
    header = ["element", "first found in", "second found in", "p (corrected)"]
    return SideTable("Elements that one variant finds sooner or more often", header, rows, "")


def _name(metric: str, where: Mapping[str, str], who: str, element: str = "") -> str:
    what = f"{metric} ({label(element, _WIDEST_ELEMENT)})" if element else metric
    return ": ".join(filter(None, [", ".join([what, *where.values()]), who]))


def _counts(*numbers: int) -> Iterable[str]:
    return (f"{number:,}" for number in numbers)


def _time(time_s: float | None) -> str:
    return NOTHING if time_s is None else amount("time_s", time_s)


def _cut(table: SideTable, most: int) -> SideTable:
    rows: Sequence[Sequence[str]] = table.rows
    if len(rows) <= most:
        return table
    rest = f"The JSON report has {counted(len(rows) - most, 'more row')}."
    return table._replace(rows=rows[:most], note=f"{table.note}\n{rest}".lstrip())
