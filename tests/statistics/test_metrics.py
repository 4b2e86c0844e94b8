from itertools import repeat

import pytest

from dispatcher.reporting.wording import amount
from dispatcher.statistics.metrics import choose_metrics
from tests.reporting.reading import HIGH, LOW, caveats, outcomes, scored
from tests.statistics.pairs import rule, run


def directions(names, **settings):
    metrics = choose_metrics(rule(**{"directions": {}, **settings}), names)
    return {metric.name: metric.better for metric in metrics if metric.compared}


@pytest.mark.parametrize("name", ["ops_per_s", "mb_s", "read_MiB_s", "qps", "req/s", "X/8 MB/s"])
def test_a_rate_is_no_time_and_more_of_it_is_better(name):
    assert amount(name, 903.0).split()[0] == "903"
    assert amount(name, 9003.0).split() in (["9,003"], ["9.00", "GB/s"])
    assert outcomes(scored(name, a=HIGH, b=LOW))[1] == (name, "better")


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("climb_s", 9003, "2.50 h"),
        ("p99_ms", 1500, "1.50 s"),
        ("BM_a/b MB/s ns/op", 18_149, "18.1 \N{MICRO SIGN}s"),
        ("a ns/op", 0.3733, "0.373 ns"),
        ("a cpu-ns/op", 1e6, "1.00 ms"),
        ("a ns/op", 1e9, "1.00 s"),
        ("a B/op", 2048, "2.00 KiB"),
        ("a allocs/op", 3, "3"),
    ],
)
def test_a_name_gives_the_unit(name, value, shown):
    assert amount(name, float(value)).split() == shown.split()


@pytest.mark.parametrize(
    "name",
    ["errors_per_s", "page_faults_per_sec", "usd_per_hour", "dropped items/s", "p/min", "time/s"],
)
def test_less_is_better_of_what_only_looks_like_a_throughput(name):
    assert directions([name]) == {name: "lower"}
    pair = {name: 9, "wall_s": 1}, {name: 1, "wall_s": 1}
    assert run(repeat(pair), gate=True, directions={}).gate == "fail"


def test_a_benchmarks_name_says_nothing_of_its_direction():
    names = ["BM_errors rows/s", "BM_rows errors/s", "BM_per s"]
    assert list(directions(names, harness=True).values()) == ["higher", "lower", "lower"]


def test_only_a_plain_unit_gives_a_direction():
    names = ["a ns/op", "a MB/s", "a errors/s", "failed_requests_per_s", "a hits/op"]
    metrics = choose_metrics(rule(directions={}, harness=True), names)
    assert [metric.name for metric in metrics if metric.assumed] == names[2:]
    rows = scored("n", a=LOW, b=HIGH) + scored("qps", a=LOW, b=HIGH)
    text = caveats(rows)["assumed direction"]
    assert "Lower is assumed to be better for n. Say" in text


def test_a_name_wins_over_a_glob_and_a_longer_glob_over_a_shorter():
    told = {"*": "higher", "t[1]*": "lower", "t[1] y": "higher", "t? z": "lower"}
    assert directions(["t[1] x", "t[1] y", "t1 x", "t1 z", "wall_s", "cpu_s"], directions=told) == {
        "t[1] x": "lower",
        "t[1] y": "higher",
        "t1 x": "higher",
        "t1 z": "lower",
        "wall_s": "lower",
    }


def test_with_a_harness_the_trials_own_times_are_compared_only_if_named():
    names = ["wall_s", "a ns/op", "a cpu-ns/op"]
    assert list(directions(names, harness=True)) == ["a ns/op"]
    told = {"wall_s": "lower", "* cpu-ns/op": "lower"}
    assert directions(names, harness=True, directions=told).keys() == set(names)


def test_a_glob_chooses_what_is_gated():
    pair = {"a ns/op": 1, "b ns/op": 1, "a B/op": 9}, {"a ns/op": 1, "b ns/op": 1, "a B/op": 1}
    candidate = run(repeat(pair), gate=True, directions={"* ns/op": "lower"})
    assert [each.metric for each in candidate.decisions] == ["a ns/op", "b ns/op"]
    assert (candidate.gate, candidate.undecided) == ("pass", ())
    assert run(repeat(pair), gate=True, directions={"a *": "lower"}).gate == "fail"


def test_a_glob_that_matches_nothing_passes_no_gate():
    candidate = run(repeat((1, 1)), gate=True, directions={"x*": "lower", "typo*": "lower"})
    assert (candidate.gate, candidate.undecided) == ("undecided", ("typo*",))
