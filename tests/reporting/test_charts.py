import random
import re
from collections import Counter
from dataclasses import replace
from itertools import permutations, product
from operator import add
from xml.etree import ElementTree

import pytest

from dispatcher.analysis.rankings import Ranking, rankings
from dispatcher.analysis.ranks import Friedman
from dispatcher.analysis.result import analyse
from dispatcher.reporting.charts import files
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.choice import overview_charts
from dispatcher.reporting.charts.critical_difference import alike
from dispatcher.reporting.charts.curves import Trace
from dispatcher.reporting.charts.frame import Chart, inline
from dispatcher.reporting.charts.over_time import curves_chart
from dispatcher.reporting.charts.scaling_data import scalings
from dispatcher.reporting.markdown import render_markdown
from dispatcher.statistics.across import critical_difference
from measurer.shared.results import BENCHMARK_ERROR
from tests.reporting.runs import (
    LOST,
    TIMEOUT,
    auto,
    many_cells,
    row,
    run_of,
    solvers,
    suite,
    threads,
    timed,
)


def charts(run):
    analysis = analyse(run)
    positions = {variant: at for at, variant in enumerate(analysis.variants)}
    return overview_charts(analysis, analysis.metrics, positions)[0]


def along(axis, values, times=(1, 2, 3)):
    return run_of([row("a", t, where={axis: v}) for v, t in zip(values, times, strict=True)])


@pytest.mark.parametrize(
    ("run", "kinds"),
    [
        (solvers(), ["cactus", "scatter", "scatter", "scatter", "ranks"]),
        (threads((1, 2, 4)), ["scaling", "ranks"]),
        (run_of(timed(**{"1": [1], "2": [2], "4": [3]})), ["scaling"]),
        (many_cells(2, 6, 1), []),
        (many_cells(3, 3, 1), ["ranks", "ranks"]),
        (many_cells(3, 2, 1), []),
        (suite(3, "abc", trials=3), ["ranks"]),
        (suite(3, "abc", trials=2), []),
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


def test_a_curve_has_markers_only_where_snapshots_were_taken():
    traces = {"a": [Trace([0, 3, 6], [0, 1, 1], ended=True)]}

    (line,) = curves_chart("crashes", (), traces, {"a": 0}).draw().axes[0].lines

    assert sorted(line.get_xdata()[line.get_markevery()]) == pytest.approx([0, 3, 6], abs=0.05)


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
    means = {str(mean): mean for mean in (1, 1.5, 2, 2.8, 5)}

    def bars(p):
        test = Friedman(metric="m", p_value=p, critical_difference=1.02, combinations=36)
        return alike(Ranking("m", "", means, 36, test))

    assert bars(0.01) == [(1, 2), (2, 2.8)]
    assert bars(0.2) == [(1, 5)]


def ranked(run):
    analysis = analyse(run)
    return list(rankings(analysis, [metric for metric in analysis.metrics if metric.compared]))


@pytest.mark.parametrize("variants", [3, 4])
@pytest.mark.parametrize("benchmarks", [3, 4, 5])
def test_with_few_benchmarks_chance_seldom_passes_the_critical_difference(variants, benchmarks):
    totals = Counter({(0,) * variants: 1})
    for _ in range(benchmarks):
        before, totals = totals, Counter()
        for (sums, ways), order in product(before.items(), permutations(range(variants))):
            totals[tuple(sorted(map(add, sums, order)))] += ways

    limit = critical_difference(variants, benchmarks) * benchmarks
    assert sum(n for sums, n in totals.items() if sums[-1] - sums[0] > limit) < totals.total() / 20


def test_a_suite_is_ranked_by_unit_with_errors_last():
    def metrics(speed, names):
        return {f"{n} ns/op": 1 / speed for n in names} | {f"{n} MB/s": speed for n in "xyz"}

    sides = {
        "a": metrics(1, "vwxyz"),
        "b": metrics(2, "wxyz"),
        "c": metrics(3, "vxyz") | {f"w {BENCHMARK_ERROR}": "broken"},
    }
    rows = [row(tool, metrics=sides[tool], repetition=n) for tool in sides for n in range(1, 11)]

    times, rates = ranked(run_of(rows, harness=True))

    assert times[:4] == ("ns/op", 4, {"c": 1.5, "b": 1.75, "a": 2.75}, 4)
    assert times.blocks == 10
    assert (rates.name, list(rates.means)) == ("MB/s", ["c", "b", "a"])


def test_noise_that_a_trials_benchmarks_share_seldom_sets_variants_apart():
    def differs(seed):
        noise = random.Random(seed)
        rows = [
            row(tool, metrics={f"b{n} ns/op": n * speed for n in range(1, 13)}, repetition=number)
            for tool in "abc"
            for number in range(1, 4)
            for speed in [noise.gauss(1, 0.1)]
        ]
        (found,) = ranked(run_of(rows, harness=True, baseline="a"))
        return alike(found) != [(min(found.means.values()), max(found.means.values()))]

    assert sum(map(differs, range(40))) <= 3


def test_under_trials_auto_only_the_blocks_that_every_variant_runs_are_ranked():
    rows = [
        row(tool, time if number <= 8 else 1 / time, where={"n": name}, repetition=number)
        for name, last in {"w": 30, "x": 30, "y": 30, "behind": 7}.items()
        for tool, time in {"old": 2, "new": 1, "other": 3}.items()
        for number in range(1, last + 1)
    ]

    (found,) = ranked(run_of(rows, **auto(8)))

    assert (found.means, found.independent) == ({"new": 1, "old": 2, "other": 3}, 3)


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

    stems = ["changes-m", "ranks-m", "scaling-m", "trials-m-n-1", "trials-m-n-2"]
    assert (number, omissions) == (5, ["Only the first 2 charts of trials are drawn."])
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")} == {
        f"out/{stem}.{kind}" for stem in stems for kind in ("svg", "pdf")
    } | {"out/captions.txt"}
    for stem in stems:
        text = "".join(ElementTree.parse(tmp_path / f"out/{stem}.svg").getroot().itertext())
        assert all(name in text for name in names) and "../$m$" in text
        assert (tmp_path / f"out/{stem}.pdf").read_bytes().startswith(b"%PDF")
    assert names[2] in inline(charts(run)[-1])


@pytest.mark.parametrize(
    ("metric", "unit", "title"),
    [
        ("wall_s", "ms", "wall time (ms)"),
        ("latency_ms", "s", "latency (s)"),
        ("BM_parse/8 ns/op", "ms", "BM_parse/8 (ms/op)"),
        ("text_bytes", "KiB", "text (KiB)"),
        ("requests_per_s", "M", "requests_per_s (millions)"),
        ("edges", "", "edges"),
    ],
)
def test_an_axis_is_titled_with_the_unit_of_its_ticks(metric, unit, title):
    assert axis_title(metric, unit) == title


def test_a_figure_has_one_metric_and_its_cautions_are_beside_it(tmp_path):
    rows = [
        row(tool, time + n / 9, metrics={"bytes": time * 999 + n}, attempts=1 + (n == 0))
        for tool, time in {"old": 3, "new": 2}.items()
        for n in range(6)
    ]

    files.write_figures(analyse(run_of(rows, emulated=True)), tmp_path)

    texts = {
        path.stem: "".join(ElementTree.parse(path).getroot().itertext())
        for path in tmp_path.glob("*.svg")
    }
    assert "change in size against old" in texts["changes-bytes"]
    assert "wall" not in texts["changes-bytes"] and "size" not in texts["changes-wall_s"]
    assert "wall time (s)" in texts["trials-wall_s"]
    assert not re.search("Caution|emulated|retr", str(texts))
    assert "Caution: This run was emulated" in (tmp_path / "captions.txt").read_text()
