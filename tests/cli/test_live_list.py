import io
import time

import msgspec
import pytest
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from dispatcher.analysis import live
from dispatcher.analysis.live import MOST_LISTED, LiveList
from dispatcher.analysis.sequential import CheckedCandidate
from dispatcher.cli.fleet_view import FleetView, plain
from dispatcher.cli.live_list import WithList
from dispatcher.cli.progress import watching
from dispatcher.config import Experiment
from dispatcher.fleets.choose import backend_for
from dispatcher.store.status import ComparisonCounts, LiveComparison, Status, TrialCounts
from tests.cli.test_fleet_view import STATUS
from tests.reporting.runs import auto, blocks, noisy, run_of


def fed(listing, pairs, metric="a ns/op", **rule):
    """A candidate with one benchmark, as a suite has them."""
    data = run_of([], variants=["old", "new"], harness="go", **auto(harness=True, **rule))
    candidate = CheckedCandidate(data, (), "new")
    feed(listing, candidate, [({metric: a}, {metric: b}) for a, b in pairs])
    return candidate


def feed(listing, candidate, pairs):
    rows = blocks(pairs, start=candidate.pairs + 1)
    for baseline, variant in zip(rows[::2], rows[1::2], strict=True):
        if candidate.is_open:
            candidate.add(variant, baseline)
            listing.note(candidate, is_open=candidate.is_open)


def test_it_lists_the_failed_and_the_open_each_with_its_own_pairs_and_the_reports_interval():
    listing, name = LiveList(), "Benchmark{} (a.org/b) {}".format
    fed(listing, noisy(1.0, 40, 0.001), name("Steady", "ns/op"), gate=True)
    fed(listing, noisy(1.0, 3), name("Young", "ns/op"), gate=True)
    candidates = [
        fed(listing, noisy(1.5, 20), name("Slow", "ns/op"), gate=True),
        fed(listing, noisy(0.9, 25, 0.2), name("Noisy", "MB/s"), gate=True),
    ]
    *found, young = listing.listed()
    assert [(each.state, each.title) for each in found] == [
        ("failed", "BenchmarkSlow ns/op"),
        ("open", "BenchmarkNoisy MB/s"),
    ]
    for each, candidate in zip(found, candidates, strict=True):
        (report,) = candidate.comparisons()
        assert (each.metric, each.pairs) == (report.metric, report.pairs)
        assert each.ratio_ci == pytest.approx(report.ratio_ci, rel=2e-4)
        assert each.ratio_ci[0] <= each.ratio <= each.ratio_ci[1]
    assert (listing.failed, young.pairs, young.ratio_ci) == (1, 3, None)
    assert msgspec.json.decode(msgspec.json.encode(found), type=list[LiveComparison]) == found


def test_without_a_gate_it_lists_what_is_worse_or_ended_undecided():
    listing = LiveList()
    fed(listing, noisy(0.5, 20), "quick ns/op")
    fed(listing, noisy(1.0, 12, 0.5), "noisy ns/op", max_pairs=12)
    fed(listing, noisy(2.0, 20), "slow ns/op")
    assert [(each.state, each.title) for each in listing.listed()] == [
        ("worse", "slow ns/op"),
        ("undecided", "noisy ns/op"),
    ]


def test_a_metric_of_zeros_shows_a_difference_and_comes_last_if_it_never_changed():
    listing, rule = LiveList(), {"gate": True, "min_pairs": 30}
    fed(listing, [(0, 0)] * 4, "same allocs/op", **rule)
    fed(listing, noisy(0.9, 4), "quick ns/op", **rule)
    fed(listing, [(2, 0)] * 4, "more allocs/op", **rule)
    found = [(each.title.split()[0], each.difference) for each in listing.listed()]
    assert found == [("more", 2), ("quick", None), ("same", 0)]


def test_a_wrong_answer_takes_back_the_numbers_that_were_listed():
    directions = {"a": "lower", "b": "lower"}
    rule = auto(gate=True, min_pairs=30, directions=directions, ignored=("wall_s",))
    data = run_of([], variants=["old", "new"], agreed=("sum",), **rule)
    listing, candidate = LiveList(), CheckedCandidate(data, (), "new")
    pairs = [({"a": 2 * a, "b": a, "sum": 1}, {"a": b, "b": b, "sum": 1}) for a, b in noisy(1, 20)]
    feed(listing, candidate, pairs)
    assert [each.state for each in listing.listed()] == ["failed", "open"]
    feed(listing, candidate, [({**pairs[0][0], "sum": 2}, pairs[0][1])])
    found = [(each.state, each.ratio, each.why_withheld) for each in listing.listed()]
    assert found == [("failed", None, "disagreement")] * listing.failed and listing.failed == 2


def test_a_listing_works_out_only_a_few_intervals_and_none_twice(monkeypatch):
    listing, read, interval = LiveList(), [], live.interval
    monkeypatch.setattr(live, "interval", lambda d, *r: read.append(d) or interval(d, *r))
    for seed in range(30):
        fed(listing, noisy(1.0, 50, 0.3, seed), f"b{seed} ns/op", threshold=0.001, candidates=500)
    assert len(listing.listed()) == MOST_LISTED and len(read) == 10
    assert all(each.ratio_ci for each in listing.listed()) and len(read) == MOST_LISTED
    assert listing.listed() and len(read) == MOST_LISTED


def entry(number, state, title="BenchmarkValidateConstraints/size={}/with_a_long_tail ns/op"):
    name = title.format(number)
    facts = {"ratio": 1.2, "ratio_ci": (1.18, 1.22), "pairs": 18, "variant": "new", "where": {}}
    return LiveComparison(title=name, metric=name, state=state, **facts)


COUNTS = ComparisonCounts(
    total=500,
    open=400,
    failed=100,
    gate="fail",
    listed=tuple(entry(n, "failed" if n < 120 else "open") for n in range(100, 140)),
)


def drawn(counts, width, height, top=None):
    console = Console(file=io.StringIO(), width=width, height=height, force_terminal=False)
    console.print(WithList(top or plain("top"), counts))
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


@pytest.mark.parametrize("width", [30, 50, 80, 120])
@pytest.mark.parametrize("height", [6, 12, 50])
def test_500_benchmarks_fit_any_terminal(width, height):
    lines = drawn(COUNTS, width, height)
    assert len(lines) < height
    _, *rows, rest = filter(None, lines)
    failed = [row for row in rows if row.startswith("FAILED")]
    assert 0 < len(failed) < len(rows)
    numbers = [*range(100, 100 + len(failed)), *range(120, 140)]
    for row, number in zip(rows, numbers, strict=False):
        assert str(number) in row and "+20.0%" in row
        assert ("[+18.0, +22.0]" in row) == (width >= 50)
    assert rest.startswith(f"and {100 - len(failed)} more failed, 3")


@pytest.mark.parametrize(("width", "height"), [(120, 18), (45, 14)])
def test_a_view_of_the_fleet_makes_room_for_the_list(width, height):
    lines = drawn(COUNTS, width, height, FleetView(plain("top"), STATUS, ["the spend"]))
    assert len(lines) < height and "the spend" in lines
    assert {"FAILED", "open"} <= {line.partition(" ")[0] for line in lines}


def test_a_name_stays_text_and_takes_one_line():
    titles = ["[red]{}\x1b[2J\n", "排序基准测试" * 9 + "{}"]
    counts = ComparisonCounts(listed=tuple(entry(7, "open", title) for title in titles))
    *_, odd, wide = drawn(counts, 90, 20)
    assert r"[red]7\x1b[2J\n" in odd and "7 +20.0%" in wide and cell_len(wide) <= 90


def test_a_log_gets_each_failure_once_and_whole_and_few_other_lines(capsys, monkeypatch):
    counts = replace(COUNTS, listed=COUNTS.listed[19:])
    monkeypatch.setattr(time, "monotonic", lambda: second)
    second = 0
    with watching(backend_for(Experiment(experiment="e"))) as draw:
        for second in range(600):
            trials = TrialCounts(done=second)
            draw(Status(experiment="e", state="running", trials=trials, comparisons=counts))
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if "FAILED" in line] == [
        f"FAILED: {counts.listed[0].title} +20.0% [+18.0, +22.0] (18 pairs)"
    ]
    assert 10 < sum(line.startswith(f"  open: {counts.listed[1].title} ") for line in lines) < 25


def test_the_undecided_that_have_no_room_are_counted():
    listed = tuple(entry(n, "undecided") for n in range(MOST_LISTED))
    lines = drawn(ComparisonCounts(total=50, undecided=50, listed=listed), 100, 50)
    assert lines[-1] == "and 36 more undecided"
