"""A caution's record says whether it withholds a verdict, and every view follows it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

from dispatcher.analysis.cautions import checker
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cautions.records import CAUTIONS
from dispatcher.analysis.result import analyse
from dispatcher.config import Cells, Experiment
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text import omissions
from dispatcher.reporting.text.cautions import WORDING, cause_of
from tests.reporting.reading import HIGH, LOW, lines, report_of
from tests.reporting.runs import auto, blocks, noisy, row, run_of, timed


@pytest.fixture
def pauses_withhold(monkeypatch):
    records = [
        replace(each, withholds=lambda _: True) if each.kind is CautionKind.PAUSED else each
        for each in CAUTIONS
    ]
    monkeypatch.setattr(checker, "CAUTIONS", records)


def withhold_pauses(monkeypatch, **fields):
    records = [
        replace(each, **fields) if each.kind is CautionKind.PAUSED else each
        for each in checker.CAUTIONS
    ]
    monkeypatch.setattr(checker, "CAUTIONS", records)


def in_the_loop(pairs):
    """Returns the counts that `status` and the exit status come from, and the pairs that ran."""
    experiment = Experiment(
        experiment="gate",
        matrix={"tool": ("old", "new")},
        compare="tool",
        baseline="old",
        trials="auto",
        threshold=0.05,
        gate=True,
    )
    comparisons = Comparisons(experiment, SimpleNamespace(cells=Cells(experiment)), ())
    (combination,), rows = comparisons.combinations, iter(paused(blocks(pairs)))
    while combination.open:
        comparisons.add(combination, combination.read + 1, {0: next(rows), 1: next(rows)})
    return comparisons.counts(), combination.read


def paused(rows):
    return [structs.replace(each, paused_s=1.0) for each in rows]


def test_each_kind_has_one_record_and_one_wording():
    assert sorted(each.kind for each in CAUTIONS) == sorted(CautionKind)
    assert sorted([*WORDING, *omissions.NOTES]) == sorted(CautionKind)
    assert all(cause_of(each.kind) for each in CAUTIONS if each.withholds)


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_a_withheld_verdict_neither_passes_nor_fails_the_gate(pauses_withhold, ratio):
    rows, fields = paused(blocks(noisy(ratio, 40))), auto(gate=True)

    report, analysis = report_of(rows, **fields), analyse(run_of(rows, **fields))

    (test,) = report["comparisons"]
    assert (test["verdict"], test["why_withheld"]) == ("withheld", "paused")
    assert (report["gate"], report["ranks"], analysis.has_regression) == ("undecided", [], False)
    assert all("withheld: some trials were paused" in line for line in lines(rows, **fields))
    for text in (table_text(analysis), render_markdown(analysis), render_html(analysis.data)):
        assert "withheld" in text


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_the_loop_withholds_what_the_report_does(pauses_withhold, ratio):
    counts, _ = in_the_loop(noisy(ratio))

    assert (counts.gate, counts.decided, counts.undecided) == ("undecided", 0, 1)


@pytest.mark.parametrize(("fails_gate", "gate"), [(False, "undecided"), (True, "fail")])
def test_a_lasting_cause_ends_the_comparison(pauses_withhold, monkeypatch, fails_gate, gate):
    withhold_pauses(monkeypatch, lasting=True, fails_gate=fails_gate)
    pairs = noisy(1.03, sigma=0.3)

    counts, ran = in_the_loop(pairs)
    report = report_of(paused(blocks(pairs)), **auto(gate=True))

    (test,) = report["comparisons"]
    assert (counts.gate, ran) == (report["gate"], test["pairs"]) == (gate, 10)
    assert (test["verdict"], test["gate"]) == ("withheld", gate)
    assert "some trials were paused" in lines(paused(blocks(pairs)), **auto(gate=True))[-1]


@pytest.mark.parametrize(("wrong_at", "gate"), [(0, "undecided"), (1, "fail"), (6, "fail")])
def test_the_loop_and_the_report_see_variants_disagree_where_the_baseline_fails(wrong_at, gate):
    keys = {"compare": "tool", "baseline": "old", "trials": "auto", "threshold": 0.05, "gate": True}
    experiment = Experiment(experiment="gate", matrix={"tool": ("old", "a", "b")}, **keys)
    comparisons = Comparisons(experiment, SimpleNamespace(cells=Cells(experiment)), ())
    (combination,), rows = comparisons.combinations, []
    while combination.open:
        number = combination.read + 1
        block = [
            row("old", 9, state="failed", repetition=number),
            row("a", exit_code=10, repetition=number),
            row("b", exit_code=20 if number == wrong_at else 10, repetition=number),
        ]
        comparisons.add(combination, number, dict(enumerate(block)))
        rows += block

    report = report_of(rows, agreed=["exit_code"], **auto(2, gate=True))

    assert comparisons.counts().gate == report["gate"] == gate
    assert [each["verdict"] for each in report["comparisons"]] == [
        "withheld" if wrong_at else "better"
    ] * 2
    assert not wrong_at or combination.read == wrong_at


def test_another_comparison_still_fails_the_gate(pauses_withhold):
    rows = paused(blocks(noisy(0.5, 40), {"n": "1"})) + blocks(noisy(2, 40), {"n": "2"})

    assert report_of(rows, **auto(2, gate=True))["gate"] == "fail"


@pytest.mark.parametrize("baseline", ["b", None])
def test_a_withheld_verdict_has_no_place_in_a_rank_or_a_mean(pauses_withhold, baseline):
    rows = paused(timed({"n": "1"}, a=HIGH, b=LOW)) + timed({"n": "2"}, a=LOW, b=HIGH)

    report = report_of(rows, baseline=baseline)

    assert [test["verdict"] for test in report["comparisons"]] == ["withheld", "better"]
    assert [(rank["variant"], rank["mean_rank"]) for rank in report["ranks"]] == [
        ("a", 1),
        ("b", 2),
    ]
    assert (report["overall"][0]["ratio"], report["overall"][0]["combinations_in_ratio"]) == (
        0.5,
        1,
    )
    assert "withheld" in lines(rows, baseline=baseline)[0]
