"""What no verdict covers is said, and passes no gate."""

import pytest

from tests.reporting.reading import caveats, lines, report_of
from tests.reporting.runs import auto, blocks, row

BOTH = {"a ns/op": 5, "b ns/op": 7}
ONE = {"a ns/op": 5}
ERRS = ONE | {"b error": "boom"}
UNREAD = ONE | {"b error": "its result could not be read"}
SKIPS = ONE | {"b skipped": "no gpu"}


def gated(**rule):
    return auto(gate=True, harness=True, **rule) | {"harness": True}


@pytest.mark.parametrize(
    ("new", "old", "gate", "kind", "words"),
    [
        (ERRS, BOTH, "fail", "benchmark errors", "b in new (boom)"),
        (ERRS, ONE, "undecided", "benchmark errors", "b in new (boom)"),
        (BOTH, ERRS, "pass", "benchmark errors", "b in old (boom)"),
        (ERRS, ERRS, "pass", "benchmark errors", "b in new and old (boom)"),
        (UNREAD, UNREAD, "undecided", "benchmark errors", "b in new and old (its result could"),
        (BOTH, UNREAD, "undecided", "benchmark errors", "b in old (its result could"),
        (SKIPS, BOTH, "undecided", "skipped benchmarks", "b in new (no gpu)"),
        (SKIPS, SKIPS, "pass", "skipped benchmarks", "b in new and old (no gpu)"),
        (ONE, BOTH, "undecided", "one-sided benchmarks", "b is not in new"),
        (BOTH, ONE, "pass", "one-sided benchmarks", "b is not in old"),
    ],
)
def test_a_benchmark_with_no_number_is_named(new, old, gate, kind, words):
    rows = blocks([(new, old)] * 20)
    assert report_of(rows, **gated())["gate"] == gate
    assert words in caveats(rows, **gated())[kind]
    assert words in caveats(rows, harness=True)[kind]
    assert "wall_s" not in {test["metric"] for test in report_of(rows, **gated())["comparisons"]}


def test_a_benchmark_whose_name_a_new_one_may_have_taken_is_withheld():
    rows = blocks([(BOTH | {"b ns/op": 21, "b #2 ns/op": 7}, BOTH)] * 40)
    for fields in (gated(), {"harness": True, "baseline": "old"}):
        tests = {test["metric"]: test for test in report_of(rows, **fields)["comparisons"]}
        assert tests["b ns/op"].get("why_withheld") == "namesakes"
        assert tests["a ns/op"]["verdict"] != "withheld"
    assert report_of(rows, **gated())["gate"] == "undecided"

    both = BOTH | {"b #2 ns/op": 9}
    assert report_of(blocks([(both, both)] * 40), **gated())["gate"] == "pass"


def test_one_error_of_the_variant_alone_passes_no_gate_unless_it_is_not_gated():
    rows = blocks([(BOTH, BOTH), (ERRS, BOTH), *[(BOTH, BOTH)] * 80])
    assert lines(rows, **gated())[-1].startswith("The gate is undecided. A benchmark failed")
    assert report_of(rows, **gated(directions={"a *": "lower"}))["gate"] == "pass"


def test_a_stray_failure_of_the_baseline_puts_no_new_benchmark_before_the_gate():
    report = report_of(blocks([(BOTH, ONE), (BOTH, None), *[(BOTH, ONE)] * 20]), **gated())
    assert [test["metric"] for test in report["comparisons"]] == ["a ns/op"]
    assert report["gate"] == "pass"


def test_the_gate_blames_the_benchmark_and_not_its_trial():
    last = lines(blocks([(ERRS, BOTH)] * 20), **gated())[-1]
    assert last.startswith("The gate failed on b ns/op of new.")
    assert "Caution: a benchmark failed" in last


def test_a_key_that_matches_only_a_new_benchmark_passes_no_gate():
    fields = gated(directions={"a *": "lower", "b *": "lower"})
    assert report_of(blocks([(BOTH, ONE)] * 20), **fields)["gate"] == "undecided"


def test_a_glob_that_reverses_a_known_direction_is_pointed_out():
    rows = [row("x", metrics={"a ns/op": 1, "a MB/s": 2})]
    found = caveats(rows, directions={"a *": "lower"}, harness=True)
    assert "for a MB/s." in found["reversed direction"]
    assert "reversed direction" not in caveats(rows, directions={"a MB/s": "lower"}, harness=True)
    rows = [row("x", metrics={"instructions": 1})]
    assert "for instructions." in caveats(rows, directions={"*": "higher"})["reversed direction"]


@pytest.mark.parametrize(
    ("entry", "harness"), [({"name": "a"}, "google-benchmark"), ({"stats": {}}, "pytest-benchmark")]
)
def test_a_harnesss_json_without_the_key_names_it(entry, harness):
    rows = [row("x", metrics={"context": {}, "benchmarks": [entry]})]
    assert f"`harness: {harness}`" in caveats(rows)["unread benchmarks"]


def test_a_key_is_unmatched_only_if_no_trial_has_a_number_for_it():
    rows = [row("x", metrics={"n": None, "ok": True}), row("y", metrics={"n": 1, "wall_s": 3})]
    told = dict.fromkeys(["n", "cpu_s", "metrics.wall_s", "ok", "z*"], "lower")
    found = caveats(rows, directions=told)
    assert 'a number for "ok" and "z*" in `metrics`' in found["unmatched metrics"]
    assert "True and false are kept, but not compared: ok." in found["not numbers"]


@pytest.mark.parametrize(
    ("key", "gate"),
    [("p99ms", "undecided"), ("p9_*", "undecided"), ("p99_*", "pass"), ("cpu_s", "pass")],
)
def test_a_threshold_for_no_metric_is_named_and_passes_no_gate(key, gate):
    rows = blocks([({"p99_ms": 5 + n / 1000}, {"p99_ms": 5 + n / 1000}) for n in range(20)])
    fields = auto(gate=True, thresholds={key: 0.01}, ignored=("wall_s",))
    assert report_of(rows, **fields)["gate"] == gate
    assert (f'"{key}"' in caveats(rows, **fields).get("unmatched metrics", "")) == (gate != "pass")


def test_a_run_with_no_metrics_says_where_they_come_from():
    def warning(**metrics):
        return caveats([row("x", metrics=metrics)], directions={"n": "lower"})["unmatched metrics"]

    assert "the JSON that `measure` prints" in warning()
    assert "`measure`" not in warning(m=1)


def test_an_ignored_key_that_matches_nothing_is_named():
    rows = [row("x", metrics={"noise": 1, "ok": True})]
    found = caveats(rows, ignored=("nose", "ok", "wall_s", "n*"))
    assert 'a number for "nose" in `metrics`' in found["unmatched metrics"]
