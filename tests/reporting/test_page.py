import html
import math
import re

import pytest

from dispatcher.analysis.data import LiveCurve
from dispatcher.analysis.result import analyse
from dispatcher.reporting.charts.curves import Trace, band_of
from dispatcher.reporting.charts.rows import changes_charts
from dispatcher.reporting.page import render as page
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.text.verdicts import verdict_lines
from measurer.shared.results import SnapshotRow
from tests.reporting.browser import CHROMIUM, chromium_tab
from tests.reporting.runs import (
    all_failed,
    auto,
    blocks,
    fuzzing,
    gated_suite,
    many_cells,
    noisy,
    one_cell,
    row,
    run_of,
    solvers,
    timed,
)

MARKUP = "<img src=x id=injected>\"'$\\frac{$ {{7*7}}"


def markup_everywhere():
    curve = tuple(SnapshotRow(time_s=n, metrics={MARKUP: n}, error=MARKUP) for n in (1, 2))
    fields = {"where": {MARKUP: MARKUP}, "trial": MARKUP}
    fields |= dict.fromkeys(("host", "cpu_model", "kernel"), MARKUP)
    rows = [row(tool, snapshots=curve, **fields) for tool in (MARKUP, "", "\udcff", "x" * 999)]
    return run_of(
        [*rows, row(MARKUP, state="failed", reason=MARKUP, **fields)],
        **dict.fromkeys(("name", "description", "image"), MARKUP),
        source=f"</pre>{MARKUP}\udcff",
        overrides=[MARKUP],
        versions={MARKUP: MARKUP},
    )


def markup_in_a_gate():
    rows = blocks([({MARKUP: 2}, {MARKUP: 1})] * 12, {MARKUP: MARKUP}, variant=MARKUP)
    return run_of(rows, **auto(gate=True))


def text_of(data):
    words = re.sub(r"<style>.*?</style>|<[^>]*>", "", render_html(data), flags=re.DOTALL)
    return " ".join(html.unescape(words).split())


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with chromium_tab(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_the_browser_would_notice_a_request_and_an_error(tab, tmp_path):
    path = tmp_path / "leaky.html"
    path.write_text('<img src="missing.png"><script>nonsense()</script>')

    tab.open(path, 800)

    assert (tmp_path / "missing.png").as_uri() in tab.requests()
    assert "nonsense" in str(tab.console())


@pytest.mark.parametrize(
    "make",
    [
        one_cell,
        many_cells,
        all_failed,
        fuzzing,
        solvers,
        markup_everywhere,
        gated_suite,
        markup_in_a_gate,
    ],
)
def test_the_page_opens_with_no_error_and_no_request_and_fits_its_window(tab, tmp_path, make):
    path = tmp_path / "report.html"
    path.write_text(render_html(make()), encoding="utf-8")

    for width in (1280, 360):
        tab.open(path, width)

        assert tab.console() == []
        assert tab.requests() == [path.as_uri()]
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.evaluate("document.querySelectorAll('img, script, #injected').length") == 0
        assert tab.evaluate("[...document.querySelectorAll('section')].map(each => each.id)") == [
            *("verdict", "measurements", "statistics", "bias", "fleet", "repeat")
        ]


def test_the_page_and_the_terminal_say_the_same():
    run = many_cells(tools=3, files=2)
    text = text_of(run)

    lines = verdict_lines(analyse(run))

    assert len(lines) == 2
    for line in lines:
        assert line.split(": ", 1)[1] in text


def bars(axes):
    return {line.get_ydata()[0]: line.get_xdata() for line in axes.lines if line.get_lw() == 2}


def test_an_interval_with_no_bounds_spans_the_chart():
    analysis = analyse(run_of(blocks(noisy(1.3, count=3)), state="running", **auto()))
    (axes,) = next(changes_charts(analysis, dict.fromkeys(analysis.variants, 0))).draw().axes
    assert [tuple(span) for span in bars(axes).values()] == [axes.get_xlim()]


def test_each_interval_is_drawn_against_the_threshold():
    analysis = analyse(gated_suite())
    (axes,) = next(changes_charts(analysis, dict.fromkeys(analysis.variants, 0))).draw().axes
    names = {text.get_text(): text.get_position()[1] for text in axes.texts}
    band = math.log1p(analysis.data.rule.threshold)

    assert max(bars(axes)[names["emit"]]) < -band < band < min(bars(axes)[names["parse"]])
    assert max(bars(axes)[names["lex"]]) <= band
    assert names["waiting"] not in bars(axes)
    assert 'class="changes-chart"' in render_html(gated_suite())
    words = text_of(gated_suite())
    for line in verdict_lines(analyse(gated_suite())):
        assert re.sub(r"^wall_s: ", "", line) in words


def test_names_and_values_stay_text():
    assert text_of(markup_everywhere()).count(MARKUP) > 10


def test_every_trial_is_a_dot_and_a_variant_keeps_its_colour():
    rows = timed({"file": "1"}, a=[1, 2, 3], b=[4, 4]) + timed({"file": "2"}, b=[1, 5, 6, 7])

    strips = re.findall(r'<svg class="(c\d)".*?<path d="(.*?)"', render_html(run_of(rows)))

    assert [(colour, dots.count("M")) for colour, dots in strips] == [
        ("c0", 3),
        ("c1", 2),
        ("c1", 4),
    ]


def test_a_thousand_cells_are_all_drawn_in_a_small_page():
    text = render_html(many_cells(tools=4, files=250))

    assert text.count('class="median"') == 1000 * 4
    assert len(text) < 3_000_000


def test_what_does_not_fit_is_said_to_be_left_out(monkeypatch):
    monkeypatch.setattr(page, "MOST_STRIPS", 40)

    assert "Only the first 10 of 12 cells are drawn." in text_of(many_cells(tools=4, files=3))


def test_a_run_in_which_everything_failed_leads_with_the_reasons():
    verdict = text_of(all_failed()).split("Measurements")[1]

    assert "every trial failed" in verdict
    assert "exit code 127" in verdict
    assert "dispatcher logs made-up trial-old" in verdict


def test_the_fleet_and_how_to_repeat_the_run():
    text = text_of(fuzzing())

    # Of 363,200 slot-seconds, 3,900 were idle.
    for fact in ("99% of core time", "1 preemption", "$1.25 estimated cost", "20201013"):
        assert fact in text
    assert "--name made-up-again --set max_total_time=4h --set seed=20201013 --emulate" in text
    assert "timings mean nothing" in text


def test_a_password_in_the_file_stays_out_of_the_page():
    url = "redis://me:s3cr@t@cache:6379"
    text = text_of(run_of([], source=f"redis_host: {url}", overrides=[f"redis_host={url}"]))

    assert "s3cr" not in text
    assert text.count("redis://me:***@cache:6379") == 2


def test_running_trials_have_curves_before_any_has_ended():
    live = [LiveCurve("t", {"tool": "a"}, [SnapshotRow(time_s=5, metrics={"edges": 3})])]

    text = text_of(run_of([], live=live, state="running"))

    assert "no trial has ended" in text
    assert "edges over trial time" in text


def test_a_band_holds_the_quartiles_and_a_running_trial_is_not_extended():
    ended = [Trace([10, 20], [value, 2 * value], ended=True) for value in (10, 20, 60)]
    running = Trace([10], [1000], ended=False)

    band = band_of([*ended, running])

    assert (band.times_s[0], band.median[0]) == (10, 40)
    assert (band.lower_quartile[-1], band.median[-1], band.upper_quartile[-1]) == (30, 40, 80)


@pytest.mark.parametrize(
    "values", [[0, 0], [-5, 5], [1e-250, 1e250], [5e-324, 0], [1e17, 1e17 + 16], [1, 1 + 1e-8]]
)
def test_extreme_values_are_drawn(values):
    rows = [
        row(tool, metrics={"m": value}, snapshots=(SnapshotRow(time_s=0, metrics={"m": value}),))
        for tool, value in zip("ab", values, strict=True)
        for _ in range(4)
    ]

    pairs = blocks([({"m": values[0]}, {"m": values[1]})] * 12)

    for run in (run_of(rows), run_of(pairs, **auto())):
        assert not re.search(r"\b(nan|inf)\b", render_html(run))
