"""The readers on what the real tools printed for the programs in outputs/sources/.

jmh.txt      JMH 1.37 on OpenJDK 17, in German so that its log has decimal commas:
             java -Duser.language=de -Duser.country=DE -Djmh.json.rawData=false org.openjdk.jmh.Main
             -f 1 -wi 0 -i 2 -r 20ms -prof gc -rf json -rff /dev/stdout
             Indentation, stack frames, scorePercentiles and the JVM's folder were then removed.
pyperf*.json pyperf 2.11: bench.py -p 2 -n 2 -w 1 --min-time 0.001 -o FILE, and
             pyperf timeit -p 1 -n 2 -l 10 --tracemalloc -o FILE 'list(range(99))'
             The metadata about the machine was then removed.
vitest-*     vitest 3.2 and 4.1: vitest bench --run --outputJson FILE
             The project's folder was then renamed to /project.
catch2-*     Catch2 2.13 and 3.16: --reporter xml --out FILE --benchmark-samples 5
             --benchmark-resamples 100 --benchmark-warmup-time 1
cargo-*      Criterion 0.3.6, the second of two runs, without its opening warnings: --bench --noplot
             --warm-up-time 1 --measurement-time 1 --sample-size 10 --nresamples 1001
"""

import json
from pathlib import Path

import pytest

from measurer.harnesses.reading import failed_benchmarks, read_output

OUTPUTS = Path(__file__).parent / "outputs"
FILES = sorted(path.name for path in OUTPUTS.glob("*.*"))


def text_of(file):
    return (OUTPUTS / file).read_bytes()


def harness_of(file):
    return file.partition(".")[0].partition("-")[0]


def read(file):
    return read_output(harness_of(file), text_of(file))


def test_jmh_names_modes_and_parameters_and_converts_their_units():
    metrics = {name.removeprefix("demo.Sums."): value for name, value in read("jmh.txt").items()}
    assert {name: v for name, v in metrics.items() if "B/op" not in name} == pytest.approx(
        {
            'bad (thrpt, kind = a, "b", size = 10) ops/s': 605_764_647,
            'bad (thrpt, kind = a, "b", size = 1000) error': (
                "java.lang.IllegalStateException: boom"
            ),
            "counted (thrpt) ops/s": 362_832_015,
            "counted (thrpt) hits": 15_408_376,
            "modes (thrpt) ops/s": 7_405_724,
            "modes (avgt) ns/op": 68.41266,
            "modes (sample) ns/op": 260.9793,
            "modes (sample) p50-ns/op": 100,
            "modes (sample) p99-ns/op": 1872,
            "modes (ss) ns/op": 30_838,
            "pair (thrpt) ops/s": 5_175_536,
            "pair (thrpt) reader-ops/s": 3_284_092,
            "pair (thrpt) writer-ops/s": 1_891_443,
            'sized (avgt, kind = a, "b", size = 10) ns/op': 161.8553,
            'sized (avgt, kind = a, "b", size = 1000) ns/op': 22_937.5,
        }
    )
    assert metrics['sized (avgt, kind = a, "b", size = 10) B/op'] == 58
    assert metrics["counted (thrpt) B/op"] == 0


def test_jmhs_log_names_failures_when_its_json_comes_from_measure():
    log, start, rest = text_of("jmh.txt").partition(b'[\n{\n"jmhVersion"')
    assert read_output("jmh", start + rest, beside=log) == read("jmh.txt")
    assert failed_benchmarks("jmh", log).endswith("size = 1000) failed")
    with pytest.raises(ValueError, match="pass `-rf json -rff /dev/stdout`"):
        read_output("jmh", log)


def test_jmh_with_a_dead_fork_old_labels_and_scores_that_are_no_numbers():
    log = "# Benchmark mode: Sampling time\n# Benchmark: a.b\n<forked VM failed with exit code 9>\n"
    entry = {
        "benchmark": "a.c",
        "mode": "thrpt",
        "primaryMetric": {"score": "+INF", "scoreUnit": "ops/min"},
        "secondaryMetrics": {
            "\xb7gc.alloc.rate.norm": {"score": 24.001, "scoreUnit": "B/op"},
            "\xb7stack": {"score": "NaN", "scoreUnit": "---"},
            "cycles": {"score": 7, "scoreUnit": "#/op"},
            "get": {"score": 120, "scoreUnit": "ops/min"},
        },
    }
    assert read_output("jmh", (log + json.dumps([entry])).encode()) == {
        "a.b (sample) error": "<forked VM failed with exit code 9>",
        "a.c (thrpt) ops/s": None,
        "a.c (thrpt) B/op": 24,
        "a.c (thrpt) cycles/op": 7,
        "a.c (thrpt) get-ops/s": 2,
    }


def test_criterions_default_output_gives_estimates_and_not_its_own_changes():
    assert read("cargo-criterion.txt") == pytest.approx(
        {"sum ns/op": 1431.5, "a group with a long name/fill/1000 ns/op": 24_972}
    )


def test_pyperf_gives_the_median_of_the_values_without_warm_ups():
    assert read("pyperf.json") == pytest.approx({"sort 10 ns/op": 1237.196, "sum ns/op": 64.09141})
    assert read("pyperf-memory.json") == {"timeit peak_bytes": 217_407}


@pytest.mark.parametrize(
    ("file", "times"),
    [("vitest-3.json", (83.74227, 4734.166)), ("vitest-4.json", (206.1191, 609.118))],
)
def test_vitest_gives_means_and_names_what_threw(file, times):
    metrics = {name.removeprefix("sort.bench.js > "): v for name, v in read(file).items()}
    assert (metrics["top ns/op"], metrics["sort > small #2 ns/op"]) == pytest.approx(times)
    assert list(metrics) == [
        *("top ns/op", "sort > small ns/op", "sort > small #2 ns/op", "sort > deep > one ns/op"),
        *("broken > fine ns/op", "broken > throws error"),
    ]


@pytest.mark.parametrize(
    ("file", "times", "skips"),
    [
        ("catch2-2.xml", (43.4832, 140.077, 4047.72, 32.1707), {}),
        ("catch2-3.xml", (32.4321, 144.34, 3769.48, 48.7556), {"Skips skipped": "no gpu"}),
    ],
)
def test_catch2_names_sections_and_drops_the_times_of_a_failed_test(file, times, skips):
    names = ["small", "small #2", 'a < b & "c" / large']
    names = [*(f"Fibonacci / {name} ns/op" for name in names), "Talks / after ns/op"]
    assert read(file) == dict(zip(names, times, strict=True)) | skips | {
        "Throws / bad error": "boom",
        "Wrong / timed error": "REQUIRE(fib(3) == 7) failed",
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b'"3769.48"', b'"3.769,48"', "LC_ALL"),
        (b'"3769.48"', b'"3,769.48"', "LC_ALL"),
        (b'clockResolution="', b'clockResolution="1,', "LC_ALL"),
        (b"<Skip ", b"printf <oops> &\n<Skip ", "XML breaks in line .* `--out out.xml`"),
        (b"</Catch2TestRun>", b"", "cut short"),
        (b"<Section ", b"<Section name='x'>" * 5000 + b"</Section>" * 5000 + b"<Section ", "2,000"),
    ],
    ids=range(6),
)
def test_catch2_output_that_could_be_misread_is_refused_with_the_cause(old, new, said):
    with pytest.raises(ValueError, match=said):
        read_output("catch2", text_of("catch2-3.xml").replace(old, new))


@pytest.mark.parametrize("file", FILES)
def test_text_around_and_a_second_program_change_no_value(file):
    alone, text = read(file), text_of(file).replace(b"\n", b"\r\n")
    twice = read_output(
        harness_of(file), b"\xef\xbb\xbf[INFO] {\n" + text + b"} <done>\n" + text + b"]"
    )
    numbers = [value for value in alone.values() if type(value) is float]
    assert alone.items() <= twice.items()
    assert sorted(v for v in twice.values() if type(v) is float) == sorted(numbers * 2)
