"""Which runs move `last-run`. They are made of rows, and no trial runs."""

import dataclasses

import pytest
from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.result import analyse
from dispatcher.config.model import Revision
from dispatcher.series.fitness import can_be_baseline, failing_cells, has_changed
from dispatcher.series.last_run import marked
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
        ([(None, 1.0), *SAME[1:]], False),
        ([(1.0, None)] * 20, True),
        ([(None, 1.0)] * 20, False),
        ([(None, 1.0)] * 19 + SAME[:1], False),
        ([(ERROR, TIME)] * 20, False),
        ([(ERROR, ERROR)] * 20, True),
        ([(ERROR, None)] * 20, True),
        ([(1.25, 1.0), (0.8, 1.0)] * 10, False),
        ([(1.5, 1.0), (0.9, 1.0)] * 10, False),
    ],
)
def test_a_commit_that_fails_or_may_have_regressed_is_no_baseline(pairs, moves):
    fields = auto(2, gate=True, max_pairs=20) | {"baseline": "last-run", "compare": "revision"}
    data = run_of(rows_of(a=SAME, b=pairs), variants=["last-run", "main"], **fields)
    assert can_be_baseline(analyse(data), "main") == moves


def analysis_of(pairs, **rule):
    fields = auto(1, max_pairs=20, **rule) | {"baseline": "last-run", "compare": "revision"}
    return analyse(run_of(rows_of(a=pairs), variants=["last-run", "main"], **fields))


def test_without_a_gate_an_undecided_commit_is_no_baseline_either():
    assert not can_be_baseline(analysis_of([(1.25, 1.0), (0.9, 1.0)] * 10), "main")
    assert can_be_baseline(analysis_of([(1.25, 1.0)] * 20), "main")


@pytest.mark.parametrize("fails_gate", [False, True])
def test_a_withheld_verdict_is_no_judgement(fails_gate):
    analysis = analysis_of([(2.0, 1.0)] * 20, gate=True)
    tests = [
        t.withheld(next(iter(CautionKind)), fails_gate=fails_gate) for t in analysis.comparisons
    ]
    assert not can_be_baseline(dataclasses.replace(analysis, comparisons=tests), "main")


@pytest.mark.parametrize(
    ("pair", "moves"),
    [
        ((1.0, 1.0), False),
        ((1.02, 1.0), False),
        ((0.98, 1.0), False),
        ((1.1, 1.0), True),
        ((0.9, 1.0), True),
        ((1.0, None), True),
        ((TIME | {"new ns/op": 1}, TIME), True),
    ],
)
def test_last_change_moves_on_a_change_and_where_it_cannot_be_compared(pair, moves):
    assert has_changed(analysis_of([pair] * 20, gate=True), "main") == moves


def test_a_night_on_which_both_sides_newly_fail_compared_nothing_there():
    never = [(None, None)] * 3
    usual, outage = rows_of(a=SAME, b=SAME, c=never), rows_of(a=SAME, b=never, c=never)
    runs = []

    def after(rows, file="same"):
        fields = {
            "candidate": "main",
            "revisions": dict.fromkeys(("last-run", "main"), Revision(commit="0")),
        }
        fields |= {"failing": failing_cells(rows, "main"), "file_digest": file}
        runs.append(Summary(name=str(len(runs)), started_at=len(runs), is_measured=True, **fields))
        return max(int(run.name) for run, value in marked(runs, "last-run") if value == "main")

    assert [after(rows) for rows in (usual, usual, outage, outage, usual)] == [0, 1, 1, 1, 4]
    assert after(outage, "edited") == 5
