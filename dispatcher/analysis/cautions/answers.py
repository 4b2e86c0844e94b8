"""Tests of what two variants answered, apart from the numbers that are compared."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dispatcher.analysis.cautions.conditions import Sides, reached_the_limit
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metric_keys import Keys
from measurer.shared.results import Row

_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?([eE][-+]?\d+)?\s*")


def disagreements(sides: Sides) -> list[str]:
    """The names in `agree` on which the variants differ."""
    return [name for name, a, b in _answers(sides) if _differ(name, a, b)]


def is_disputed(data: RunData, combination: Combination) -> bool:
    """Whether the variants that gave an answer do not all agree."""
    return _do_not_all_agree(data, [cell.rows for cell in combination.cells.values() if cell.done])


def is_disputed_without(data: RunData, baseline: Row, block: Iterable[Row]) -> bool:
    """Whether the baseline failed in this block and the others disagree, which no pair shows."""
    if baseline.state == "done" or data.is_grouped:
        return False
    return _do_not_all_agree(data, [[row] for row in block if row.state == "done"])


def _do_not_all_agree(data: RunData, answered: Sequence[Sequence[Row]]) -> bool:
    return any(disagreements(Sides(data, rows, answered[0])) for rows in answered[1:])


def example(sides: Sides, name: str) -> tuple[object, object]:
    """The two answers, for a name among the `disagreements`."""
    a, b = next((a, b) for each, a, b in _answers(sides) if each == name)
    if name == "exit_code":
        a, b = _known(a), _known(b)
    differing = ((a[at], b[at]) for at in sorted(a.keys() & b.keys()) if a[at] != b[at])
    return next(differing, (a[min(a)], b[min(b)]))


def unchecked(sides: Sides) -> list[str]:
    """The names in `agree` that a side never gave. A stopped trial rightly has no exit code."""
    return [
        name
        for name, a, b in _answers(sides)
        if name != "exit_code" and not (_known(a) and _known(b))
    ]


def has_unread_values(sides: Sides) -> bool:
    """Whether a gate on every metric misses numbers that vary, because of how they are printed."""
    data = sides.data
    if not (data.rule and data.rule.gate) or data.directions or data.harness:
        return False
    ignored = Keys([*data.ignored, *data.agreed])
    first: dict[str, object] = {}
    return any(
        first.setdefault(name, value) != value and ignored.of(name) is None
        for row in (*sides.a, *sides.b)
        for name, value in row.metrics.items()
        if type(value) not in (int, float) and _holds_a_number(value)
    )


def _holds_a_number(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_a_number, value.values() if isinstance(value, dict) else value))
    return bool(_NUMBER.fullmatch(value)) if isinstance(value, str) else value is not None


def _answers(sides: Sides) -> Iterator[tuple[str, dict[int, object], dict[int, object]]]:
    """By repetition, since an answer may depend on the seed that a repetition shares."""

    def of(rows: Sequence[Row], name: str) -> dict[int, object]:
        return {r.repetition: _answer(sides.data, r, name) for r in rows if r.state == "done"}

    for name in sides.data.agreed:
        if (a := of(sides.a, name)) and (b := of(sides.b, name)):
            yield name, a, b


def _answer(data: RunData, row: Row, name: str) -> object:
    if name == "exit_code":
        return None if reached_the_limit(data, row) else row.exit_code
    if name == "stdout":
        return row.stdout_digest
    last = row.snapshots[-1].metrics if row.snapshots else None
    return row.metrics.get(name, (last or {}).get(name))


def _differ(name: str, a: dict[int, object], b: dict[int, object]) -> bool:
    """A metric that only one side gave is a difference. An unknown code or digest is none."""
    if name in ("exit_code", "stdout"):
        a, b = _known(a), _known(b)
    if shared := a.keys() & b.keys():
        return any(a[repetition] != b[repetition] for repetition in shared)
    return bool(a and b) and not any(answer in b.values() for answer in a.values())


def _known(answers: dict[int, object]) -> dict[int, object]:
    return {repetition: answer for repetition, answer in answers.items() if answer is not None}
