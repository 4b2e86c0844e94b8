"""Which runs move `last-run`. They are made of rows, and no trial runs."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from dispatcher.analysis.result import analyse
from dispatcher.config.model import Revision
from dispatcher.series.fitness import can_be_baseline, failing_cells
from dispatcher.series.last_run import last_measured
from dispatcher.series.summary import Summary
from tests.reporting.runs import auto, blocks, run_of

SAME = [(1.0, 1.0)] * 20
TIME, ERROR = {"parse ns/op": 5}, {"parse error": "no such file", "lex ns/op": 5}


def rows_of(**pairs_by_file):
    names = {"old": "last-run", "new": "main"}
    return [
        replace(row, params={"revision": names[row.params["tool"]], "file": file})
        for file, pairs in pairs_by_file.items()
        for row in blocks(pairs)
    ]


@pytest.mark.parametrize(
    ("pairs", "moves"),
    [
        (SAME, True),
        ([(2.0, 1.0)] * 20, True),
        ([(None, 1.0), *SAME[1:]], True),
        ([(1.0, None)] * 20, True),
        ([(None, 1.0)] * 20, False),
        ([(None, 1.0)] * 19 + SAME[:1], False),
        ([(ERROR, TIME)] * 20, False),
        ([(ERROR, ERROR)] * 20, True),
        ([(ERROR, None)] * 20, True),
        ([(1.25, 1.0), (0.8, 1.0)] * 10, True),
        ([(1.5, 1.0), (0.9, 1.0)] * 10, False),
    ],
)
def test_a_commit_that_fails_or_may_have_regressed_is_no_baseline(pairs, moves):
    fields = auto(2, gate=True, max_pairs=20) | {"baseline": "last-run", "compare": "revision"}
    data = run_of(rows_of(a=SAME, b=pairs), variants=["last-run", "main"], **fields)
    assert can_be_baseline(analyse(data), "main") == moves


def test_a_night_on_which_both_sides_newly_fail_compared_nothing_there():
    never = [(None, None)] * 3
    usual, outage = rows_of(a=SAME, b=SAME, c=never), rows_of(a=SAME, b=never, c=never)
    runs = []
    series = SimpleNamespace(newest_first=lambda: reversed(runs))

    def after(rows, file="same"):
        fields = {"candidate": "main", "revisions": {"main": Revision(commit="0")}}
        fields |= {"failing": failing_cells(rows, "main"), "file_digest": file}
        runs.append(Summary(name=str(len(runs)), started_at=len(runs), is_measured=True, **fields))
        return int(last_measured(series).name)

    assert [after(rows) for rows in (usual, usual, outage, outage, usual)] == [0, 1, 1, 1, 4]
    assert after(outage, "edited") == 5
