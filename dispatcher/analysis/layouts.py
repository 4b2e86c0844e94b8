"""How many layouts a verdict rests on, and when it rests on one binary."""

from collections.abc import Sequence

from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.statistics.layout_spread import LayoutSpread
from dispatcher.statistics.metrics import values_of
from dispatcher.statistics.sequential.differences import relative_difference
from measurer.shared.results import Row


def layouts_in(sides: Sides) -> int:
    """Of the side that has fewer. A side with no native program has none, and is passed over."""
    counts = (len({r.layout for r in _done(rows)} - {None}) for rows in (sides.a, sides.b))
    return min(filter(None, counts), default=1)


def spread_in(sides: Sides, metric: str) -> tuple[float, float] | None:
    """With a fixed `trials` no layout runs twice, so this has only an upper bound."""
    a, b = ({r.repetition: values_of(r).get(metric) for r in _done(s)} for s in (sides.a, sides.b))
    spread = LayoutSpread()
    for repetition in sorted(a.keys() & b.keys()):
        if (one := a[repetition]) is not None and (other := b[repetition]) is not None:
            spread.add([relative_difference(one, other)])
    return spread.bounds()


def programs_as_built(sides: Sides, rows: Sequence[Row]) -> Sequence[str]:
    """The native programs of one side whose layout was to vary, and did not."""
    if not (done := _done(rows)):
        return ()
    built = sides.data.programs_of(done[0].params)
    return built.as_built if all(r.layout for r in done) else (*built.as_built, *built.relinked)


def rests_on_one_binary(sides: Sides) -> bool:
    return bool(programs_as_built(sides, sides.a) or programs_as_built(sides, sides.b))


def mixes_methods(sides: Sides) -> bool:
    """Native programs ran both ways, as when a variant that cannot be linked is added later."""
    native = (rows for rows in (sides.a, sides.b) if programs_as_built(sides, rows))
    has_layouts = any(row.layout for row in (*sides.a, *sides.b))
    return has_layouts and any(not row.layout for rows in native for row in _done(rows))


def _done(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.state == "done"]
