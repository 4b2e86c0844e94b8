"""Each reader on the oddities of its harness. The texts are written after real runs."""

import json

import pytest

from measurer.harnesses import reading
from measurer.harnesses.reading import failed_benchmarks, read_output

GO = """\
goos: linux
pkg: example.com/a
BenchmarkX-2     \t     100\t        30 ns/op\t 239.81 MB/s\t         3.000 hits/op
BenchmarkX-2     \t     100\t        10 ns/op\t 239.81 MB/s\t         3.000 hits/op
BenchmarkX-2     \t     100\t       999 ns/op\t 239.81 MB/s\t         3.000 hits/op
BenchmarkSub/size-2-2 \t     100\t        15.02 ns/op\t       0 B/op
--- FAIL: BenchmarkSub/bad-2
    a_test.go:4: boom
--- FAIL: BenchmarkSub
Benchmarking takes\t1 2 days
BenchmarkTalk-2  \thello 1
took 7 8 apples
     100\t       905.7 ns/op
--- BENCH: BenchmarkTalk-2
    a_test.go:6: logged
BenchmarkLate-2  \t--- FAIL: BenchmarkLate-2
    a_test.go:7: late
BenchmarkOut-2   \t       0\t               NaN ns/op
FAIL\texample.com/a\t0.273s
pkg: example.com/b
BenchmarkX-2   \t     100\t        12.63 ns/op
panic: x
FAIL\texample.com/b\t0.109s
FAIL\texample.com/c [build failed]
"""

GO_VERBOSE = """\
BenchmarkSub/size-1
BenchmarkSub/size-1   \t     100\t         3.810 ns/op
BenchmarkSub/size-1-2 \t     100\t         8.220 ns/op
BenchmarkSkip
    a_test.go:5: no gpu
--- SKIP: BenchmarkSkip
"""

CARGO = """\
\x1b[1m\x1b[32m     Running\x1b[0m unittests src/lib.rs (target/release/deps/lib-e53b38b978331efb)
test unit ... ok
test fib  ... bench:   1,211,680.01 ns/iter (+/- 6,174.38) = 8 MB/s
test slow ... ignored, needs a disk
     Running benches/one.rs (target/release/deps/one-f184f50c43363aee)
test bad  ... FAILED
test fib  ... bench:           9 \N{MICRO SIGN}s/iter (+/- 1)
test with spaces/8 ... Warning: too few samples
bench:        2835 cycles/iter (+/- 14)
test result: FAILED. 0 passed; 1 failed
test crash ... """

# From Criterion 0.3.6, shortened.
CRITERION = """\
     Running unittests src/lib.rs (target/release/deps/demo-30d6221a378a2f14)
running 1 test
test adds ... ignored
test result: ok. 0 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
     Running benches/speed.rs (target/release/deps/speed-eeb6162a330da2f3)
Benchmarking fib 20
Benchmarking fib 20: Warming up for 5.0000 ms
Benchmarking fib 20: Analyzing
fib 20                  time:   [22.745 ns 63.294 ns 147.42 ns]
                        change: [-71.631% -9.3854% +193.35%] (p = 0.97 > 0.05)
Benchmarking a name that is too long for its column
Benchmarking a name that is too long for its column: Warming up for 5.0000 ms
Benchmarking a name that is too long for its column: Analyzing
a name that is too long for its column
                        time:   [3.6299 \xb5s 22.881 \xb5s 56.665 \xb5s]
                        change: [-92.755% -55.184% +469.37%] (p = 0.58 > 0.05)
Benchmarking copy/1024
Benchmarking copy/1024: Warming up for 5.0000 ms
loading...Benchmarking copy/1024: Analyzing
copy/1024               time:   [121.71 ns 134.21 ns 143.99 ns]
                        thrpt:  [6.6230 GiB/s 7.1057 GiB/s 7.8358 GiB/s]
                 change:
                        time:   [+3.6931% +9.2024% +14.563%] (p = 0.01 < 0.05)
                        thrpt:  [-12.712% -8.4270% -3.5615%]
Benchmarking bad
Benchmarking bad: Warming up for 5.0000 ms
"""


def read(harness, text, beside=""):
    return read_output(harness, text.encode(), beside.encode())


def google(*entries):
    return json.dumps({"context": {"executable": "./bench"}, "benchmarks": entries}, indent=2)


def test_go():
    assert read("go", GO) == {
        "BenchmarkX (example.com/a) ns/op": 30,
        "BenchmarkX (example.com/a) MB/s": 239.81,
        "BenchmarkX (example.com/a) hits/op": 3,
        "BenchmarkSub/size-2 (example.com/a) ns/op": 15.02,
        "BenchmarkSub/size-2 (example.com/a) B/op": 0,
        "BenchmarkTalk (example.com/a) ns/op": 905.7,
        "BenchmarkX (example.com/b) ns/op": 12.63,
        "BenchmarkSub/bad-2 (example.com/a) error": "boom",
        "BenchmarkLate (example.com/a) error": "late",
        "BenchmarkOut (example.com/a) skipped": "",
        "example.com/b error": "panic: x",
        "example.com/c error": "its package failed",
    }
    assert failed_benchmarks("go", GO.encode()).endswith("example.com/b and 1 more failed")
    assert read("go", GO_VERBOSE) == {
        "BenchmarkSub/size-1 ns/op": 3.81,
        "BenchmarkSub/size-1-2 ns/op": 8.22,
        "BenchmarkSkip skipped": "no gpu",
    }


def test_go_keeps_a_number_that_is_part_of_the_only_name():
    for printed in ("sha-256", "sha-256-2"):
        text = f"BenchmarkH/sha-256\nBenchmarkH/{printed} \t100\t3 ns/op\n"
        assert read("go", text) == {"BenchmarkH/sha-256 ns/op": 3}


def test_go_blames_no_namesake_for_a_failure_that_comes_before_its_package_is_named():
    text = "pkg: a\nBenchmarkX \t9\t3 ns/op\nok  \ta\t1s\n--- FAIL: BenchmarkX\n"
    assert read("go", f"{text}pkg: b\nBenchmarkY \t9\t4 ns/op\nFAIL\tb\t1s\n") == {
        "BenchmarkX (a) ns/op": 3,
        "BenchmarkX (b) error": "",
        "BenchmarkY (b) ns/op": 4,
    }
    assert read("go", f"{text}FAIL\tb\t1s\n")["BenchmarkX (a) ns/op"] == 3


def test_cargo():
    assert read("cargo", CARGO) == {
        "fib (lib) ns/op": 1_211_680.01,
        "fib (lib) MB/s": 8,
        "fib (one) ns/op": 9000,
        "with spaces/8 (one) cycles/op": 2835,
        "slow (lib) skipped": "ignored, needs a disk",
        "bad (one) error": "it panicked",
        "crash (one) error": "its result could not be read",
    }
    line = "test a ... bench: {} ns/iter (+/- 1)\n"
    assert read("cargo", line.format(1) + line.format(2)) == {"a ns/op": 1, "a #2 ns/op": 2}


def test_criterions_own_format_after_ignored_unit_tests():
    times = {
        "fib 20": 63.294,
        "a name that is too long for its column": 22_881,
        "copy/1024": 134.21,
    }

    assert read("cargo", CRITERION) == {
        **{f"{name} (speed) ns/op": pytest.approx(time) for name, time in times.items()},
        "adds (demo) skipped": "ignored",
        "bad (speed) error": "its result could not be read",
    }
    lines = CRITERION.splitlines()
    stdout = [line for line in lines if "Benchmarking" not in line and "Running" not in line]
    assert read("cargo", "\n".join(stdout)) == {
        **{f"{name} ns/op": pytest.approx(time) for name, time in times.items()},
        "adds skipped": "ignored",
    }


@pytest.mark.parametrize("printed", ["loading...", "step 1", "a\tb ", "Benchmarking: "])
def test_text_that_a_benchmark_prints_with_no_newline_hides_no_result(printed):
    other = "BenchmarkY-2 \t     100\t        10 ns/op\n"
    for text in (
        f"{printed}BenchmarkX-2 \t{printed * 2}     100\t        30 ns/op\n",
        f"BenchmarkX\n{printed * 3}BenchmarkX-2 \t     100\t        30 ns/op\n",
    ):
        assert read("go", text + other) == {"BenchmarkX ns/op": 30, "BenchmarkY ns/op": 10}
    assert read("cargo", f"test a ... {printed}bench: 30 ns/iter (+/- 1)") == {"a ns/op": 30}


def test_a_go_result_that_lost_its_name_is_an_error():
    text = "BenchmarkY \t9\t4 ns/op\nBenchmarkX\nBenchmaoops\nrkX \t     100\t   30 ns/op\n"
    assert read("go", text)["BenchmarkX error"] == "its result could not be read"


def test_google_benchmark():
    def aggregate(name, time):
        return {"name": f"b_{name}", "run_name": "b", "aggregate_name": name, "real_time": time}

    counters = {"bytes_per_second": 2e6, "my hits": 3, "odd": float("nan"), "ns/op": 7}
    first = google(
        {"name": "a", "family_index": 1, "real_time": 5},
        {"name": "a", "real_time": 2, "cpu_time": 1, "time_unit": "ms", "threads": 1, **counters},
        *(aggregate("mean", 9), aggregate("median", 4), aggregate("stddev", 1)),
        {"name": "c_BigO", "run_name": "c", "aggregate_name": "BigO", "big_o": "N"},
        {"name": "d", "real_time": 1},
        {"name": "d", "real_time": 0, "error_occurred": True, "error_message": "bad \ud800"},
        {"name": "e", "real_time": 0, "skipped": True, "skip_message": "no gpu"},
    )
    second = google({"name": "b", "real_time": 6})  # of the same name, in another folder
    assert read("google-benchmark", f'{{"log": 1}} hi {{ {first}\nand {second} }}') == {
        "a ns/op": 2e6,
        "a cpu-ns/op": 1e6,
        "a MB/s": 2,
        "a my_hits": 3,
        "a odd": None,
        "a counter-ns/op": 7,
        "a #2 ns/op": 5,
        "b ns/op": 4,
        "b #2 ns/op": 6,
        "d error": "bad ?",
        "e skipped": "no gpu",
    }


def test_a_test_that_fails_after_it_was_timed_has_no_number_though_measure_prints_one():
    entries = [{"fullname": name, "stats": {"median": 2}} for name in ("t::a", "t::b[x - y]")]
    summary = """ERROR    root:logged
=== short test summary info ===
FAILED t::b[x - y] - assert [0] - 1
SKIPPED [2] t.py:4: no gpu
SKIPPED t::c - Skipped: Skipping non-benchmark (--benchmark-only active).
"""
    assert read("pytest-benchmark", json.dumps({"benchmarks": entries}), summary) == {
        "t::a ns/op": 2e9,
        "t::b[x - y] error": "assert [0] - 1",
        "t.py:4 skipped": "no gpu",
    }


@pytest.mark.parametrize(
    ("totals", "has_failed"),
    [
        ("1 failed, 1 passed in 0.10s", True),
        ("=== 2 passed, 1 error in 61.00s (0:01:01) ===", True),
        ("2 passed, 1 xfailed in 0.10s", False),
    ],
)
def test_a_failure_that_pytest_only_counts_is_not_lost(totals, has_failed):
    document = json.dumps({"benchmarks": [{"fullname": "t::a", "stats": {"median": 2}}]})
    assert ("pytest error" in read("pytest-benchmark", f"{document}\n{totals}\n")) == has_failed


@pytest.mark.parametrize(
    ("harness", "text", "words"),
    [
        ("go", "", "It is empty"),
        ("go", "PASS\nok  \ta\t1s\n", "It starts 'PASS\\nok"),
        ("go", "BenchmarkA \t1\t1,234 ns/op\n", "no benchmark succeeded; BenchmarkA failed"),
        ("cargo", "test a ... bench: 1.234.567 ns/iter (+/- 1)", "cannot be read"),
        ("cargo", "test a ... bench: 12,5 ns/iter (+/- 1)", "cannot be read"),
        ("cargo", "test unit ... ignored\nfib  fastest 1 ns", "it holds no benchmark"),
        ("cargo", "fib   time:   [1,0 ns 1,1 ns 1,2 ns]", "fib failed"),
        ("google-benchmark", "BM_a  12 ns  12 ns  100", "--benchmark_format=json"),
        ("google-benchmark", google({"name": "a", "real_time": 1})[:-9], "cut short"),
        ("google-benchmark", '{"context": {}, "benchmarks": [hello {}]}', "at 'hello"),
        ("google-benchmark", google({"name": "a", "stats": {}}), "has no real_time"),
        ("google-benchmark", '{"context": ' + "[" * 100_000, "nested"),
        ("pytest-benchmark", google({"name": "a", "real_time": 1}), "fullname"),
        ("pytest-benchmark", "== short test summary info ==\nSKIPPED a\n", "--benchmark-json"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused(harness, text, words):
    with pytest.raises(ValueError) as refusal:
        read(harness, text)
    assert words in str(refusal.value) and "\n" not in str(refusal.value)


def test_too_many_metrics_are_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROW_BYTES", 100)
    with pytest.raises(ValueError, match="split the suite"):
        read("go", GO)
