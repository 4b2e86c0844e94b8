import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from dispatcher.reporting.analysis import analyse
from dispatcher.reporting.charts import files
from dispatcher.reporting.charts.choice import overview_charts
from dispatcher.reporting.charts.critical_difference import alike
from dispatcher.reporting.charts.frame import Chart, inline
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.ranks import Friedman, Rank
from dispatcher.reporting.scaling import scalings
from tests.reporting.runs import LOST, TIMEOUT, many_cells, row, run_of, solvers, threads, timed


def charts(run):
    analysis = analyse(run)
    positions = {variant: at for at, variant in enumerate(analysis.variants)}
    return overview_charts(analysis, analysis.metrics, positions)[0]


def along(axis, values, times=(1, 2, 3)):
    return run_of([row("a", t, where={axis: v}) for v, t in zip(values, times, strict=True)])


@pytest.mark.parametrize(
    ("run", "kinds"),
    [
        (solvers(), ["cactus", "ranks"]),
        (threads((1, 2, 4)), ["scaling"]),
        (run_of(timed(**{"1": [1], "2": [2], "4": [3]})), ["scaling"]),
        (many_cells(2, 6, 1), []),
        (many_cells(3, 6, 1), ["ranks", "ranks"]),
        (along("python", ["3.1", "3.10", "3.11"]), []),
        (along("seed", "123"), []),
        (along("size", ["1", "2", "nan"]), []),
    ],
)
def test_the_data_choose_the_picture(run, kinds):
    assert [chart.kind for chart in charts(run)] == kinds


def test_a_scaling_curve_is_in_numeric_order_and_stops_where_trials_fail():
    analysis = analyse(threads((16, 2, 100)))

    (found,) = scalings(analysis, analysis.metrics)

    assert [(p.x, len(p.sample), p.failed) for p in found.lines["mutex"]] == [
        (2, 6, False),
        (16, 6, False),
        (100, 0, True),
    ]


@pytest.mark.parametrize("times", [(0, 0, 0), (-5, 0, 5), (1e-250, 1, 1e250), (1, 100, 1e4)])
def test_extreme_values_are_drawn_along_an_axis(times):
    (chart,) = charts(along("n", ["-1", "0", "1e18"], times))

    assert not re.search(r"\b(nan|inf)\b", inline(chart))


def test_par_2_counts_a_failure_as_twice_the_longest_timeout():
    def failed(tool, n, reason=TIMEOUT):
        return [row(tool, 10, state="failed", reason=reason, where={"n": n})]

    rows = timed({"n": "1"}, a=[1, 3], b=[1, 1]) + failed("b", "1")
    rows += timed({"n": "2"}, a=[4], b=[1]) + failed("b", "2")
    rows += timed({"n": "3"}, a=[6]) + failed("b", "3", "exit code 1") + failed("a", "3", LOST)
    rows += timed({"n": "not tried by a"}, b=[0.1])
    run = run_of(rows, timeout_of=lambda params: {"a": 20, "b": 10}[params["tool"]])

    a, b = analyse(run).solved

    assert (a.variant, a.solved, a.combinations, a.par2_s, a.times_s) == ("a", 3, 3, 4, [2, 4, 6])
    assert (b.solved, b.timeouts, b.other_failures) == (1, 2, 1)
    assert b.par2_s == pytest.approx((42 / 3 + 41 / 2 + 40) / 3)
    assert "| `a` | 3 | 4.00\N{NO-BREAK SPACE}s | 0 | 0 |" in render_markdown(analyse(run))
    assert analyse(replace(run, fixed_time=True)).solved == []


def test_bars_join_the_ranks_within_the_critical_difference():
    ranks = [
        Rank(metric="m", variant=str(mean), mean_rank=mean, combinations=9)
        for mean in (1, 1.5, 2, 2.8, 5)
    ]

    def bars(p):
        return alike(ranks, Friedman(metric="m", p_value=p, critical_difference=1, combinations=9))

    assert bars(0.01) == [(1, 2), (2, 2.8)]
    assert bars(0.2) == [(1, 5)]


def test_two_charts_never_share_a_file():
    taken = set()
    found = [
        files._name(Chart("trials", title, "", None), taken) for title in ("a b", "A/B", "a b 2")
    ]

    assert found == ["trials-a-b", "trials-a-b-2", "trials-a-b-2-2"]


def test_each_chart_is_a_file_in_which_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_OF_A_KIND", 2)
    names = ["_$\\frac{$", "$x$ <b>&", "語 #010203"]
    rows = [
        row(tool, metrics={"../$m$": n + at}, where={"$n$": str(n)})
        for at, tool in enumerate(names)
        for n in range(1, 7)
    ]
    run = run_of(rows, fixed_time=True)

    number, omissions = files.write_figures(analyse(run), tmp_path / "out")

    stems = ["changes", "ranks-m", "scaling-m", "trials-m-n-1", "trials-m-n-2"]
    assert (number, omissions) == (5, ["Only the first 2 charts of trials are drawn."])
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")} == {
        f"out/{stem}.{kind}" for stem in stems for kind in ("svg", "pdf")
    }
    for stem in stems:
        text = "".join(ElementTree.parse(tmp_path / f"out/{stem}.svg").getroot().itertext())
        assert all(name in text for name in names) and "../$m$" in text
        assert (tmp_path / f"out/{stem}.pdf").read_bytes().startswith(b"%PDF")
    assert names[2] in inline(charts(run)[-1])
