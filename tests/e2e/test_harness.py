"""`harness` in real runs, and what the summary says of things that a run never finds."""

import json
import sys

from tests.support.cli import dispatcher

SUITE = """
import os, time, pytest

@pytest.mark.parametrize("n", [1, "a - b"])
def test_x(benchmark, n):
    benchmark.pedantic(time.sleep, [0.002], rounds=3)

def test_wrong(benchmark):
    assert benchmark.pedantic(os.getenv, ["v"]) == "old"

def test_skip(benchmark):
    pytest.skip("no gpu")

def test_plain():
    pass
"""


def test_pytest_benchmark_for_real(lab, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn the timing off
    (lab.folder / "test_suite.py").write_text(SUITE)
    options = "-q -ra --no-fold-skipped --benchmark-only --benchmark-json=/dev/stdout"
    lab.write(
        matrix={"v": ["old", "new"]},
        inputs=["test_suite.py"],
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        command=[sys.executable, "-m", "pytest", "-pbenchmark", *options.split()],
        success_codes=[0, 1],
        harness="pytest-benchmark",
    )
    told = lab.run().stderr

    rows = {row["params"]["v"]: row["metrics"] for row in lab.rows()}
    names = ["test_x[1] ns/op", "test_x[a - b] ns/op", "test_skip skipped"]
    for variant, last in (("old", "test_wrong ns/op"), ("new", "test_wrong error")):
        assert rows[variant].keys() == {f"test_suite.py::{name}" for name in (*names, last)}
        assert rows[variant]["test_suite.py::test_x[1] ns/op"] >= 2e6
    assert "1 benchmark failed: test_suite.py::test_wrong in new" in told
    assert "test_suite.py::test_skip in new and old (no gpu)" in told


def test_the_summary_says_what_was_never_found_and_remeasure_takes_a_harness(lab):
    suite = {"context": {}, "benchmarks": [{"name": "a", "real_time": 2, "time_unit": "us"}]}
    keys = {
        "command": f"echo '{json.dumps(suite)}' > out.json; touch $v.log",
        "matrix": {"v": ["x", "y"]},
        "outputs": ["out.json", "x.log", "*.csv"],
        "measure": "cat out.json",
        "metrics": {"* ns/op": "lower"},
    }
    lab.write(**keys)
    told = lab.run().stderr
    assert "`harness: google-benchmark`" in told
    assert 'No trial gave a number for "* ns/op" in `metrics`' in told
    assert 'No successful trial had a file for "*.csv" in' in told

    lab.write(**keys, harness="google-benchmark")
    assert "harness changed" in lab.run(exit_status=2).stderr
    dispatcher("remeasure", lab.name, lab.file)
    assert [row["metrics"] for row in lab.rows()] == [{"a ns/op": 2000}] * 2


def test_one_variant_with_snapshots_is_told_too_and_keeps_both_wall_times(lab):
    lab.write(
        command="touch a",
        snapshot=["a", "corpus/*"],
        measure="""echo '{"wall_s": 4200, "ok": true, "x": NaN}'""",
    )
    done = lab.run()
    assert 'No successful trial had a file for "corpus/*" in' in done.stderr
    assert "True and false are kept, but not compared: ok." in done.stderr
    assert "\nwall_s" in done.stdout and "metrics.wall_s" in done.stdout and "1.17" in done.stdout
    assert lab.rows()[0]["metrics"] == {"wall_s": 4200, "ok": True, "x": None}
