import random
import re

import pytest
from markdown_it import MarkdownIt

from dispatcher.analysis.result import analyse
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.terminal.grid import grid
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.verdicts import verdict_lines
from tests.reporting.reading import HIGH, LOW
from tests.reporting.runs import (
    all_failed,
    auto,
    blocks,
    gated_suite,
    many_cells,
    noisy,
    one_cell,
    row,
    run_of,
    solvers,
    suite,
    timed,
)


def table(run, most=100, tested=None):
    return table_of(analyse(run, tested), most)


def said(line):
    """Of each variant."""
    return [" ".join(f"{each.main} {each.verdict}".split()) for each in line.entries]


def failing(tool, number, **where):
    return [row(tool, None, state="failed", where=where)] * number


def test_the_last_of_33_metrics_comes_first_when_it_is_50_percent_worse():
    rows = [
        row(
            tool, metrics={f"m{n:02}": (100 + trial) * (worse if n == 32 else 1) for n in range(33)}
        )
        for tool, worse in (("old", 1), ("new", 1.5))
        for trial in range(7)
    ]
    for tested in (None, 2):
        analysis = analyse(run_of(rows), tested)

        assert re.match(r"m32 .* \+50\.0% \[.*\] higher", table_text(analysis).splitlines()[2])
        assert verdict_lines(analysis)[0].startswith("m32: old is lower than new")
    assert "only 2 of its 34 metrics are here" in table_text(analysis)


def test_chance_among_200_benchmarks_is_not_shown_as_a_finding():
    noise = random.Random(1)
    rows = [
        row(tool, metrics={f"b{n} ns/op": noise.gauss(1, 0.02) for n in range(200)} | real)
        for tool, level in (("a", 1), ("b", 1.001))
        for trial in range(10)
        for real in [{"real ns/op": level + trial / 1e5}]
    ]
    run = run_of(rows, harness=True, baseline="a")

    assert [line.names for line in table(run, 1).lines] == [("real ns/op",)]
    assert table(run, 1).left_out == ["Not shown: 200 more rows."]
    for tested in (None, 5):
        shown = {(e.verdict, e.tone) for line in table(run, 9, tested).lines for e in line.entries}
        assert {verdict for verdict, _ in shown} == {"", "~", "worse"}


def test_a_benchmark_that_the_variant_lost_comes_first():
    rows = [
        row(tool, metrics={f"b{n} ns/op": 1 + n * first for n in range(first, 40)})
        for first, tool in enumerate("ab")
    ]

    (line,) = table(run_of(rows, harness=True, baseline="a"), 1).lines

    assert (line.names, said(line)[1]) == (("b0 ns/op",), "no value")


def test_a_verdict_beside_an_interval_that_spans_no_change_says_what_it_rests_on():
    times = [2.5, *(0.9 - n / 1000 for n in range(13))]
    rows = [each for n, b in enumerate(times) for each in timed({"n": f"p{n}"}, a=[1], b=[b])]

    for baseline in ("a", None):
        run = run_of(rows, baseline=baseline)
        mean = table(run).means[0].entries[1]

        assert (mean.interval, mean.verdict) == ("[-18, +13]", "better by rank")
        assert "by rank: " in table(run).legend
        assert "the verdict rests on ranks" in verdict_lines(analyse(run))[0]
    assert said(table(run_of(rows[2:])).means[0])[1].endswith("better")


def test_a_mean_of_rows_that_disagree_asks_for_no_more_trials():
    rows = timed({"n": "x"}, a=LOW, b=HIGH) + timed({"n": "y"}, a=HIGH, b=LOW)

    assert table(run_of(rows)).means[0].entries[1].verdict == "mixed"


def test_a_mean_of_rows_that_all_pass_the_gate_is_not_shown_as_open():
    rows = blocks(noisy(0.5), {"n": "x"}) + blocks(noisy(0.97, sigma=0.05), {"n": "y"})

    assert table(run_of(rows, **auto(2, gate=True))).means[0].entries[1].verdict == "all pass"

    rows += blocks([(None, None)] * 20, {"n": "broken"})
    assert "pass" not in table(run_of(rows, **auto(3, gate=True))).means[0].entries[1].verdict


def test_no_change_is_shown_above_a_larger_one_that_was_not_tested():
    changes = {"1": {"x": 3, "y": 2}, "2": {"x": 1.1, "y": 1}}
    rows = [
        row(tool, metrics=metrics if tool == "b" else {"x": 1, "y": 1}, where={"file": file})
        for file, metrics in changes.items()
        for tool in "ab"
    ]

    assert [line.names for line in table(run_of(rows), tested=1).lines] == [("1", "x")]


def test_without_a_baseline_the_first_variant_stands_in():
    rows = timed({"file": "1"}, a=LOW, b=HIGH) + timed(
        {"file": "2"}, a=LOW, b=[4 * x for x in HIGH]
    )

    found = table(run_of(rows))

    assert found.baseline == "a"
    assert [said(line) for line in (*found.lines, *found.means)] == [
        ["1.20 s", "+700% worse"],
        ["1.20 s", "+100% worse"],
        ["", "+300% worse"],
    ]


def test_a_mean_never_mixes_units_or_directions():
    run = suite(20)
    run = run_of(run.rows, harness=True, directions={"BM_parse/0 ns/op": "higher"})

    means = {(line.names, line.higher_is_better): line.entries[1] for line in table(run).means}

    assert set(means) == {(("MB/s",), True), (("ns/op",), False)}
    assert means[("ns/op",), False].ratio.value == pytest.approx(
        (0.8 * 1.08) ** (1 / 19), abs=0.003
    )
    assert table(run_of(run.rows)).means == []


def test_noise_that_all_benchmarks_of_a_trial_share_does_not_narrow_their_mean():
    rows = [
        row(tool, metrics={f"b{n} ns/op": n * speed for n in range(1, 50)})
        for tool, speeds in (("a", LOW), ("b", [x + 0.05 for x in LOW]))
        for speed in speeds
    ]

    low, high = table(run_of(rows, harness=True)).means[0].entries[1].ratio.interval

    assert low < 1 < high


def test_a_mean_says_how_many_it_covers():
    rows = [
        row(tool, metrics={"m": value}, where={"file": str(n)})
        for n, values in enumerate([(1, 2), (1, 2), (0, 5)])
        for tool, value in zip("ab", values, strict=True)
    ]

    found = table(run_of(rows))

    assert said(found.lines[0]) == ["0", "+5 ?"]
    assert said(found.means[0]) == ["", "+100% ? (2 of 3)"]


@pytest.mark.parametrize("baseline", ["steady", "quitter"])
def test_a_variant_that_gives_up_gets_no_flattering_number(baseline):
    rows = timed({"n": "easy"}, steady=HIGH, quitter=LOW)
    rows += timed({"n": "hard"}, steady=HIGH) + failing("quitter", 5, n="hard")
    rows += timed({"n": "some"}, steady=HIGH, quitter=[0.1] * 2) + failing("quitter", 3, n="some")

    found = table(run_of(rows, baseline=baseline))

    at = found.variants.index("quitter")
    lines = [*found.lines[:2], *found.means]
    assert [line.entries[at].main.rstrip(",") for line in lines] == [
        "failed",
        "3/5 failed",
        "failed in 2",
    ]
    assert not any(entry.ratio for line in lines for entry in line.entries)


def test_a_mean_leaves_out_only_what_every_variant_failed():
    rows = timed({"n": "1"}, a=HIGH, b=LOW, c=LOW) + timed({"n": "2"}, a=HIGH, b=LOW, c=LOW)
    rows += failing("a", 5, n="3") + failing("b", 5, n="3")

    none = table(run_of(rows + failing("c", 5, n="3"))).means[0]
    one = table(run_of(rows + timed({"n": "3"}, c=HIGH))).means[0]

    assert [(each.main, each.verdict[-8:]) for each in none.entries[1:]] == [
        ("-50%", "(2 of 3)")
    ] * 2
    assert [each.main.rstrip(",") for each in one.entries] == [
        "failed in 1",
        "failed in 1",
        "no mean",
    ]


def test_the_solver_that_fails_least_is_not_shown_as_a_loser():
    rows = timed({"n": "odd"}, a=[1]) + failing("b", 1, n="odd")
    for n in "123456789xyz":
        rows += failing("a", 1, n=n) + timed({"n": n}, b=[1])

    mean = table(run_of(rows)).means[0].entries[1]

    assert (mean.main, mean.verdict, mean.tone) == ("failed in 1,", "better", "better")


def test_one_failure_in_many_counts_as_the_worst_trial():
    rows = timed(a=[10] * 11, b=range(1, 11)) + failing("b", 1)

    (line,) = table(run_of(rows)).lines

    assert said(line)[1] == "-40% better, 1 failed"  # the successes alone would give -45%


def test_the_gate_is_shown_and_a_finding_is_kept_when_lines_are_left_out():
    lines = {line.names[0]: said(line)[1] for line in table(gated_suite()).lines}
    assert lines["crash"] == "failed FAILS gate"
    assert re.fullmatch(r"\+12\.\d% FAILS gate", lines["parse"])
    assert lines["lex"].endswith("within 5%")
    assert lines["waiting"].endswith("undecided")

    rows = blocks(noisy(1.1, 30, 0.001), {"n": "small"}) + blocks([(2, 1)] * 2, {"n": "noise"})
    found = table(run_of(rows, **auto(2)), most=1)
    assert (found.lines[0].names, found.left_out) == (("small",), ["Not shown: 1 more row."])


def test_a_caution_marks_the_changes_that_it_bears_on():
    rows = timed({"n": "1"}, a=LOW, b=LOW) + timed({"n": "2"}, a=LOW)
    rows += [row("b", value, where={"n": "2"}, paused_s=1) for value in HIGH]

    found = table(run_of(rows))

    assert [line.entries[1].marks for line in found.lines] == ["¹", ""]
    assert found.cautions == ["¹ Caution: some trials were paused."]


def test_with_nothing_to_compare_it_has_medians_and_with_no_value_there_is_none():
    assert "wall_s  214 ms [200 ms, 254 ms]" in table_text(analyse(one_cell()))
    assert table_text(analyse(all_failed())) == ""
    assert "every trial failed" in render_markdown(analyse(all_failed()))


def test_the_terminal_the_page_and_markdown_open_with_the_same_table():
    run = suite(3)
    analysis = analyse(run)
    page = render_html(run)

    for text in (table_text(analysis), render_markdown(analysis), page[: page.index("</table>")]):
        changes = re.findall(r"[-+]\d+\.\d%", text)
        found = table(run)
        assert changes == [line.entries[1].main for line in (*found.lines, *found.means)]


def test_the_terminal_keeps_to_80_columns_and_shows_every_variant():
    long = suite(3, [f"{'clang-' * 9}{n}" for n in range(5)], name=f"{'BM_Long' * 20}{{}}".format)
    for run in (long, solvers(5), many_cells(9, 1, 2), gated_suite()):
        text = table_text(analyse(run), 80)

        assert max(map(len, text.splitlines())) <= 80
        assert all(variant[-2:] in text for variant in run.variants)


def test_a_long_name_is_wrapped_in_a_terminal_and_whole_in_a_log():
    name = f"{'Strict' * 15}/v{{}}/{'Parser' * 15}".format
    analysis = analyse(suite(2, name=name))

    wrapped = table_text(analysis, 80).splitlines()
    column = "".join(line[: wrapped[1].index("main")].strip() for line in wrapped[2:])

    for number in (0, 1):
        assert name(number) in column
        assert name(number) in table_text(analysis, 80, wraps_names=False)


def test_text_in_columns_is_not_markup_and_wide_letters_line_up(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "10")

    text = grid([["[red]x[/y] :smile:", "1"], ["語語", "22"]], "<>")

    assert text.splitlines() == ["[red]x[/y] :smile:   1", "語語                22"]


@pytest.mark.parametrize("tools", [2, 20])
def test_markdown_fits_a_comment_and_says_what_it_left_out(tools):
    names = [f"{'語' * 90}{n}" for n in range(tools)]
    run = suite(1000 // tools, names, trials=1, name=f"{'語`' * 90}{{}}".format)

    text = render_markdown(analyse(run))

    assert len(text.encode()) < 65_536
    assert re.search(r"Not shown: [\d,]+ more " + ("rows" if tools == 2 else "variants"), text)


@pytest.mark.parametrize(
    "name",
    ["a|b", "a\\|b\\", "`x`` ```", "<b>x</b></details>", "@all #1 :+1:", "[x](http://a.b) $x$ *y*"],
)
def test_names_stay_text_in_markdown(name):
    rows = [
        each
        for n in "12"
        for each in blocks([({name: 1 + int(n)}, {name: 1})] * 12, {name: name + n}, variant=name)
    ]
    text = render_markdown(analyse(run_of(rows, name=name, **auto(2, gate=True))))

    parsed = MarkdownIt("commonmark").enable("table").parse(text)
    tokens = [token for block in parsed for token in block.children or [block]]

    spans = [token.content for token in tokens if token.type == "code_inline"]
    assert set(spans) == {name, name + "1", name + "2", "old", "metric", "wall_s"}
    others = [token for token in tokens if token.type not in ("code_inline", "fence")]
    prose = re.sub(r"</?(details|summary)>", "", "".join(token.content for token in others))
    assert not set(prose) & set("@#<`$\\|")
    assert sum(token.type == "fence" for token in tokens) == 2


def test_a_variant_that_was_added_later_is_shown_beside_the_trials_it_was_paired_with():
    first, later = blocks([(0.5, 1.0)] * 30), blocks([(1.5, 2.0)] * 20, start=31, variant="late")
    (line,) = table(run_of([*first, *later], **auto(2))).lines

    assert said(line) == ["1.00 s", "-50.0% better", "-25.0% better"]
    assert [" ".join(each.median.split()) for each in line.entries[1:]] == [
        "0.500 s",
        "1.50 s vs 2.00 s",
    ]
