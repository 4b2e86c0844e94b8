"""A number that combinations only repeat counts once."""

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.text.verdicts import verdict_lines
from tests.reporting.runs import auto, row, run_of


def sized(size_of, *, trials=1, tools=("old", "new", "third"), programs=1, **fields):
    rows = [
        row(
            tool,
            where={"program": str(program), "input": str(number)},
            repetition=repetition,
            metrics={"bytes": size} if size else {},
            state="done" if size else "failed",
        )
        for program in range(programs)
        for number in range(12)
        for repetition in range(1, trials + 1)
        for at, tool in enumerate(tools)
        for size in [size_of(at, program, number)]
    ]
    return analyse(run_of(rows, **{"baseline": "old", "ignored": ["wall_s"], **fields}))


def test_one_size_on_twelve_inputs_is_one_piece_of_evidence():
    analysis = sized(lambda at, *_: 1000 - at, trials=8)

    new = analysis.overall[0]
    assert (new.verdict, new.test, new.combinations, new.repeats) == ("better", "unanimous", 1, 11)
    assert (analysis.friedman, analysis.ranks[0].combinations) == ([], 1)
    assert analysis.leaderboards[0].scores.combinations == 1
    table = table_of(analysis, 99)
    assert ([line.names for line in table.lines], table.means) == ([("(any)",)], [])
    assert "the same in all 12 combinations, so they count once" in str(verdict_lines(analysis))


@pytest.mark.parametrize(
    "fields", [{}, {"trials": 8, **auto(99, ignored=("wall_s",), directions={"bytes": "lower"})}]
)
def test_the_sizes_of_three_programs_are_three(fields):
    def size(at, program, _):
        return 1000 + at * (-100, -200, 50)[program]

    analysis = sized(size, programs=3, **fields)

    new = analysis.overall[0]
    assert (new.test, new.combinations, new.differs) == ("unanimous", 3, False)
    assert new.ratio == pytest.approx((0.9 * 0.8 * 1.05) ** (1 / 3))
    assert analysis.ranks[0].combinations == analysis.leaderboards[0].scores.combinations == 3
    assert "the 36 combinations count as 3" in str(verdict_lines(analysis))
    if not fields:
        assert all(each.may_be_best for each in analysis.leaderboards[0].places)


def test_values_that_agree_by_chance_all_count():
    analysis = sized(lambda at, _, number: 10 - at * (1 + (number == 0)), tools=("old", "new"))

    assert [(each.verdict, each.combinations) for each in analysis.overall] == [("better", 12)]


def test_a_failure_is_no_repeat():
    analysis = sized(lambda at, _, n: None if at == 1 and n > 9 else 1000 - at, trials=8)

    assert (analysis.overall[0].verdict, analysis.overall[0].combinations) == ("mixed", 3)
    assert analysis.leaderboards[0].places[-1].failed_in == 2
    assert [line.entries[1].main for line in table_of(analysis, 2).lines] == ["failed"] * 2
