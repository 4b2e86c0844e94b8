from tests.examples.running import needs, report, run_arguments
from tests.support.cli import dispatcher, results


@needs("g++", "/usr/include/benchmark/benchmark.h")
def test_suite_compares_each_benchmark_of_a_real_google_benchmark():
    options = "--benchmark_min_time=0.0001 --benchmark_repetitions=2"

    summary = dispatcher(*run_arguments("suite", "max_trials=3", f"command=$BUILD/suite {options}"))

    times = {f"{name} ns/op" for name in ("Histogram/1024", "Histogram/65536", "Transpose/32")}
    rates = {"Histogram/1024 MB/s", "Histogram/65536 MB/s"}
    compared = {m["name"]: m["better"] for m in report("suite")["metrics"] if m["compared"]}
    assert compared == dict.fromkeys(times, "lower") | dict.fromkeys(rates, "higher")
    rows = [row for row in results("suite") if "Transpose/32" in row["benchmarks"]]
    assert min(row["metrics"]["Transpose/32 cpu-ns/op"] for row in rows) > 32  # printed in µs
    assert "Transpose/32" in summary.stdout
