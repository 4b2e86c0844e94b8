import json
import random
from math import log

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from benchmarks.history import nights
from dispatcher.analysis.comparisons import UNBOUNDED
from dispatcher.analysis.result import analyse
from dispatcher.cli.app import app
from dispatcher.config.model import Revision
from dispatcher.errors import NewerFormat, UsageError
from dispatcher.series.history import as_text
from dispatcher.series.page import render_html
from dispatcher.series.store import Series
from dispatcher.series.summarising import _findings
from dispatcher.series.trends import trends_of
from dispatcher.statistics.nightly import NightlyChange, change_of_pairs, margins, running_sums
from tests.reporting.browser import CHROMIUM, chromium_tab
from tests.reporting.runs import auto, blocks, noisy, run_of

MARKUP = "<script>alert(1)</script>\x1b[31m"


def history(*words):
    return CliRunner().invoke(app, ["history", *map(str, words)], catch_exceptions=False).stdout


def with_step(run, **fields):
    return replace(run, comparisons=(replace(run.comparisons[0], **fields),))


def test_small_steps_that_each_pass_add_up(tmp_path):
    series = Series(str(tmp_path), "nightly")
    for run in nights(20, 1):
        series.write(with_step(run, step=NightlyChange(0.005, 0.002, 3)))
    place = tmp_path / "nightly"
    found = json.loads(history(place, "--json"))
    assert {run["gate"] for run in found["runs"]} == {"pass"}
    assert [(each["runs"], each["verdict"]) for each in found["totals"]] == [
        (20, "worse"),
        (10, "worse"),
    ]
    assert ": 1.11\N{MULTIPLICATION SIGN} (1.083 to 1.13), worse" in history(place)
    assert history(place).endswith(f"The runs are in {tmp_path}\n")

    series.write(replace(run, format=2))
    with pytest.raises(NewerFormat):
        history(place)
    with pytest.raises(UsageError, match="there is no series"):
        history("nightly")


def test_only_what_follows_from_the_candidate_before_is_multiplied():
    runs = [
        with_step(run, step=NightlyChange(0.1, 0.0, 3), better="higher") for run in nights(4, 1)
    ]
    release = Revision(commit="1" * 40)
    fixed = [replace(run, revisions=run.revisions | {"last-run": release}) for run in runs]
    assert trends_of(fixed)[0].totals == []

    again = replace(runs[1], revisions=dict.fromkeys(runs[1].revisions, runs[1].revisions["main"]))
    [total] = trends_of([runs[0], runs[1], again, runs[2]])[0].totals
    assert (total.runs, total.verdict, log(total.ratio)) == (3, "better", pytest.approx(0.3))
    [total] = trends_of([runs[0], runs[2], runs[3]])[0].totals
    assert (total.runs, total.first) == (2, runs[2].revisions["last-run"].commit)


def test_a_step_does_not_depend_on_where_the_run_stopped():
    pairs = noisy(1.02, sigma=0.05)
    steps, ratios = set(), set()
    for threshold in (0.03, 0.2):
        data = run_of(blocks(pairs), **auto(gate=True, threshold=threshold))
        [found] = _findings(analyse(data))
        steps.add(found.step)
        ratios.add(found.ratio)
    assert len(ratios) == 2
    assert steps == {change_of_pairs([log(a) - log(b) for a, b in pairs[:8]])}


def test_totals_of_fixed_trials_hold_when_times_fall_into_two_clumps():
    chance = random.Random(1)

    def time():
        return chance.choice([1, 1.3]) * chance.gauss(1, 0.003)

    rows = [
        row
        for n in range(400)
        for row in blocks([(time(), time()) for _ in range(5)], {"n": str(n)})
    ]
    steps = [each.step for each in _findings(analyse(run_of(rows, baseline="old")))]
    sums = [running_sums(steps[n : n + 2])[-1] for n in range(0, 400, 2)]
    misses = [abs(each.size) > margin for each, margin in zip(sums, margins(sums, 1), strict=True)]
    assert sum(misses) <= 0.05 * len(sums)


@pytest.mark.skipif(CHROMIUM is None, reason="not installed: chromium")
def test_the_page_is_offline_fits_a_phone_and_keeps_text_as_text(tmp_path):
    runs = [*nights(5, 3)]
    runs[1] = with_step(runs[1], metric=MARKUP, where={MARKUP: "x" * 300}, ratio_ci=(0, UNBOUNDED))
    runs[2] = with_step(runs[2], ratio=None, ratio_ci=None, step=None, gate="fail")
    runs[3] = with_step(runs[3], ratio=1e250, verdict="worse")
    odd = {MARKUP: Revision(commit="0" * 40, subject=MARKUP)}
    runs[4] = replace(runs[4], state="stopped", reason=MARKUP, revisions=odd, comparisons=())
    assert "main against last-run" in as_text(runs)
    (page := tmp_path / "history.html").write_text(render_html(MARKUP, runs))
    with chromium_tab(tmp_path / "profile") as tab:
        tab.open(page, 360)
        assert (tab.requests(), tab.console()) == ([page.as_uri()], [])
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        counts = "['script', 'svg', '.runs li'].map(s => document.querySelectorAll(s).length)"
        assert tab.evaluate(counts) == [0, 4, 5]


def test_a_change_of_method_is_marked_and_no_total_spans_it():
    runs = [
        with_step(run, step=NightlyChange(0.1, 0.0, 3), layouts=24 if night >= 3 else 1)
        for night, run in enumerate(nights(5, 1))
    ]
    [total] = trends_of(runs)[0].totals
    assert total.runs == 2
    mark = "From this run on, verdicts cover many layouts"
    before, after = as_text(runs).split(mark)
    assert runs[3].name in before and runs[4].name in after
    assert render_html("nightly", runs).count(mark) == 1
