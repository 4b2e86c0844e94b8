"""Sets and events, from stored rows to each view."""

import random

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.verdicts import verdict_lines
from measurer.shared.results import SnapshotRow
from measurer.shared.stored.sets import TrialSets, additions_in
from tests.reporting.runs import auto, row, run_of
from tests.statistics.test_survival import PLACEBO, TREATED

FOR_120_S = {"fixed_time": True, "total_time_s": 120.0, "snapshot_period_s": 10.0}
STEADY = [55 + n / 2 for n in range(20)]
LUCKY = [9, 10, 10.5, 11, *[None] * 16]


def crashes(wall_s=lambda _: 120.0, fields=FOR_120_S, **times):
    rows = [
        row(tool, wall_s(time), repetition=number, metrics={"crash_s": time})
        for tool, own in times.items()
        for number, time in enumerate(own, 1)
    ]
    return of_events(rows, **fields)


def of_events(rows, **fields):
    keys = {"events": ["crash_s"], "directions": {"crash_s": "lower"}, "ignored": ["wall_s"]}
    return analyse(run_of(rows, **keys, **fields))


def with_sets(fields=FOR_120_S, late_s=lambda _: 0, **found):
    """Each trial is the time at which it finds each name, or None if it fails."""
    files, rows = {}, []
    for tool, trials in found.items():
        for number, times in enumerate(trials, 1):
            if times is None:
                rows.append(row(tool, repetition=number, state="failed", reason="exit code 1"))
                continue
            sets, snapshots = TrialSets(f"{tool}-{number}", (), files.get), []
            for due_s in range(0, 130, 10):
                names, time_s = [n for n in times if times[n] <= due_s], due_s + late_s(tool)
                sets.add({"bugs": names}, time_s, files.__setitem__)
                snapshots.append(SnapshotRow(time_s=time_s, metrics={"bugs": sets.size("bugs")}))
            own = {"snapshots": tuple(snapshots), "metrics": snapshots[-1].metrics}
            rows.append(row(tool, 120.0, repetition=number, sets=sets.paths, **own))
    keys = {"sets": ["bugs"], "additions_in": lambda path: additions_in(files[path])}
    return analyse(run_of(rows, **keys | fields | {"directions": {"bugs": "higher"}}))


@pytest.mark.parametrize(
    ("wall_s", "fields"),
    [
        (lambda _: 120.0, FOR_120_S),
        (lambda time: time or 120.0, FOR_120_S),  # each stops at its crash
        (lambda _: 0.01, {}),  # the times are read from the log of another run
    ],
)
def test_finding_a_bug_in_20_of_20_trials_beats_finding_it_sooner_in_4(wall_s, fields):
    analysis = crashes(wall_s, fields, steady=STEADY, lucky=LUCKY)
    (test,) = analysis.comparisons
    assert (test.winner, test.found, test.cautions) == ("steady", (20, 4), ())
    assert "steady is better than lucky. It happened in 20 of 20" in verdict_lines(analysis)[0]
    assert "20/20 found  4/20 found worse" in table_text(analysis)


def test_the_report_gives_what_lifelines_does():
    rows = [
        row(tool, time, metrics={"crash_s": time if happened else None})
        for tool, times in {"placebo": PLACEBO, "treated": TREATED}.items()
        for happened, own in ((True, times.events_s), (False, times.ends_s))
        for time in own
    ]
    report = analysis_json(of_events(rows))
    (test,) = report["comparisons"]
    assert (test["verdict"], test["p_value"]) == ("better", pytest.approx(4.168809e-05))
    means = [each["restricted_mean_s"] for each in report["events"]]
    assert means == pytest.approx([8.6666667, 23.287395])


def test_a_variant_cannot_win_by_giving_up():
    analysis = crashes(lambda time: time or 1.0, steady=STEADY, quitter=LUCKY)
    (test,) = analysis.comparisons
    assert (test.verdict, test.why_withheld) == ("withheld", "early ends")


def test_variants_that_never_find_it_do_not_differ_and_minus_one_is_no_time():
    (test,) = crashes(a=[None] * 6, b=[None] * 6).comparisons
    assert (test.verdict, test.found, test.cautions) == ("no difference found", (0, 0), ())
    (test,) = crashes(a=STEADY, b=[10, 11, *[-1] * 18]).comparisons
    assert (test.verdict, test.why_withheld) == ("withheld", "missing values")


def test_the_first_snapshot_with_an_event_counts_at_the_time_when_it_was_due():
    def trial(tool, late_s):
        seen = {10 + late_s: None, 20 + late_s: 20 + late_s, 30 + late_s: 30 + late_s, 120: None}
        snapshots = [SnapshotRow(time_s=at, metrics={"crash_s": it}) for at, it in seen.items()]
        return row(tool, 120.0, snapshots=tuple(snapshots), metrics={"crash_s": None})

    rows = [trial(tool, late_s) for tool, late_s in {"a": 0.001, "b": 0.02}.items()] * 10
    (test,) = of_events(rows, **FOR_120_S).comparisons
    assert (test.verdict, test.restricted_means_s) == ("no difference found", (20, 20))


def test_each_element_is_counted_and_tested():
    analysis = with_sets(
        late_s=lambda tool: 0.02 * (tool == "b"),
        a=[{"seed": 0, "easy": 5, "deep": 60, "<b>`x`": 100}] * 12,
        b=[{"seed": 0, "easy": 5, "rare": 10}] * 2 + [{"seed": 0, "easy": 5}] * 9 + [None],
    )
    report = analysis_json(analysis)
    elements = {(e["name"], e["variant"]): e for e in report["elements"]}
    assert elements["rare", "b"] == {
        "metric": "bugs",
        "where": {},
        "name": "rare",
        "variant": "b",
        "found": 2,
        "trials": 12,
        "restricted_mean_s": pytest.approx((2 * 10 + 10 * 120) / 12),
    }
    assert (elements["rare", "a"]["found"], elements["seed", "a"]["restricted_mean_s"]) == (0, 0)
    assert [(each["found"], each["alone"]) for each in report["sets"]] == [(4, 2), (3, 1)]
    assert [(o["both"], o["only_a"], o["only_b"]) for o in report["overlaps"]] == [(2, 2, 1)]
    winners = {test.element: test.winner for test in analysis.sets.comparisons}
    assert winners == {"seed": None, "easy": None, "rare": None, "deep": "a", "<b>`x`": "a"}
    assert "| `bugs (deep): a beats b` | 12 of 12 | 0 of 12 |" in render_markdown(analysis)
    page = render_html(analysis.data, analysis)
    assert "survival-chart" in page and "curves-chart" in page and "<b>`x`" not in page


def test_more_trials_do_not_let_a_variant_find_more_alone():
    own = [{f"crash-{number}": 10} for number in range(8)]
    analysis = with_sets(FOR_120_S | auto(), old=own, new=own[:5])
    assert [(t.trials, t.found, t.alone) for t in analysis.sets.totals] == [(5, 5, 0)] * 2
    assert analysis.sets.comparisons == []


def test_a_trials_files_stay_few_and_hold_each_name_once():
    files, paths, noise, union = {}, (), random.Random(0), set()
    for index in range(123):
        sets = TrialSets("t", paths, files.get)
        names = [f"own-{index}", *(str(noise.randrange(300)) for _ in range(20))]
        sets.add({"x": names}, index, files.__setitem__)
        paths, union = sets.paths, union | {*names}
        assert sets.size("x") == len(union)
    stored = [each for path in paths for each in additions_in(files[path])]
    assert len(paths) == 1 + 2 + 3
    assert [each.time_s for each in stored] == list(range(123))
    assert sorted(name for each in stored for name in each.new["x"]) == sorted(union)
