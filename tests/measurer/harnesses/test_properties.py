"""Random suites, printed as each harness prints them, and read back."""

import json
from random import Random
from statistics import median
from xml.sax.saxutils import quoteattr

import msgspec
import pytest

from measurer.harnesses.reading import failed_benchmarks, read_output

NOISE = ["", "hello {", "} ]", '{"level": "info"}', "Benchmarking 3 things", "\xe9\t1 2", "test"]
SEEDS = range(60)


def random_suite(random):
    """By group and name: the times of its repetitions in ns, or None if it errs."""
    names = [
        f"Benchmark{n}{''.join(random.choices('aZ/_[]*#=,:-9', k=random.randrange(6)))}x"
        for n in range(random.randint(1, 6))
    ]
    suite = {
        (group, name): [
            round(10 ** random.uniform(0, 10), 2) for _ in range(random.choice([1, 1, 2, 5]))
        ]
        for group in ["one", "two"][: random.randint(1, 2)]
        for name in names
    }
    return suite | {key: None for key in list(suite)[1:] if random.random() < 0.2}


def go(suite, random):
    suffix, lines, expected = random.choice(["", "-2", "-128"]), [], {}
    for (group, name), times in suite.items():
        lines += [f"pkg: {group}", random.choice(NOISE)]
        for time in times or ():
            talk = random.choice(["", "", "said 1\n"])
            lines.append(f"{name}{suffix}  \t{talk}{random.randint(1, 10**9):8}\t{time:12} ns/op")
        lines += [] if times else [f"--- FAIL: {name}"]
        expected[f"{name} ({group})"] = times and median(times)
    return lines, expected


def cargo(suite, random):
    lines, expected = [], {}
    for (group, name), times in suite.items():
        lines += [f"     Running benches/x.rs (target/release/deps/{group}-{'0a' * 8})"]
        number = format(times[0], random.choice([",.2f", ".2f"])) if times else ""
        result = f"bench: {number:>14} ns/iter (+/- 1,000)" if times else "FAILED"
        lines += [random.choice(NOISE), f"test {name:30} ... {result}"]
        expected[f"{name} ({group})"] = times and times[0]
    return lines, expected


def criterion(suite, random):
    lines, expected = [], {}
    for (group, name), times in suite.items():
        lines += [f"     Running benches/x.rs (target/release/deps/{group}-{'0a' * 8})"]
        lines += [f"Benchmarking {name}: Warming up for 3.0000 s", random.choice(NOISE)]
        unit, size = random.choice([("ps", 1e-3), ("ns", 1), ("\xb5s", 1e3), ("ms", 1e6)])
        number = f"{times[0] / size:.8f}" if times else ""
        label = random.choice([f"{name:23} ", f"{name}\n{'':24}"])
        lines += [f"{label}time:   [1.0 ps {number} {unit} 99.0 s]"] * bool(times)
        lines += [f"{'':24}time:   [-1.0% +0.5% +2.0%] (p = 0.50 > 0.05)"]
        expected[f"{name} ({group})"] = times and float(number) * size
    return lines, expected


def google_benchmark(suite, random):
    entries, expected = [], {}
    for family, ((group, name), times) in enumerate(suite.items()):
        unit, size = random.choice([("ns", 1), ("us", 1e3), ("ms", 1e6), ("s", 1e9)])
        entry = {"name": name, "run_name": name, "family_index": family, "time_unit": unit}
        if not times:
            entries.append(entry | {"error_occurred": True, "real_time": 0})
        elif random.random() < 0.7:
            entries += [entry | {"real_time": time / size} for time in times]
        for aggregate, time in (("mean", 1), ("median", median(times)), ("cv", 2)) if times else ():
            entries.append(entry | {"aggregate_name": aggregate, "real_time": time / size})
        expected[name + " #2" * (group == "two")] = times and median(times)
    random.shuffle(entries)
    text = json.dumps({"context": {}, "benchmarks": entries}, indent=random.choice([None, 2]))
    return [random.choice(NOISE), random.choice(NOISE) + text + random.choice(NOISE)], expected


def pytest_benchmark(suite, random):
    expected = {
        f"{g}.py::test[{name}]": times and median(times) for (g, name), times in suite.items()
    }
    entries = [
        {"fullname": name, "stats": {"median": (time or 1) / 1e9, "data": [1, 2]}}
        for name, time in expected.items()
    ]
    text = json.dumps({"machine_info": {}, "benchmarks": entries}, indent=4)
    failed = [f"FAILED {name} - assert 0" for name, time in expected.items() if not time]
    return [f"..F [100%]{text}", "== short test summary info ==", *failed, *NOISE], expected


def jmh(suite, random):
    lines, entries, expected = [], [], {}
    for (group, name), times in suite.items():
        unit, size = random.choice([("ns", 1), ("us", 1e3), ("s", 1e9), ("min", 6e10)])
        lines += ["# Benchmark mode: Average time, time/op", f"# Benchmark: {group}"]
        lines += [f"# Parameters: (p = {name})", random.choice(NOISE)]
        lines += ["Iteration   1: " + ("1,5 ns/op" if times else "<failure>\n\nboom")]
        if times:
            score = {"score": times[0] / size, "scoreUnit": f"{unit}/op"}
            entry = {"benchmark": group, "mode": "avgt", "params": {"p": name}}
            entries.append(entry | {"primaryMetric": score})
        expected[f"{group} (avgt, p = {name})"] = times and times[0]
    return [*lines, json.dumps(entries, indent=4), random.choice(NOISE)], expected


def pyperf(suite, random):
    lines, expected = [], {}
    for (group, name), times in suite.items():
        runs = [{"warmups": [[1, 9.0]]}, *({"values": [time / 1e9]} for time in times or ())]
        document = {"benchmarks": [{"runs": runs}], "metadata": {"unit": "second"}}
        holder = random.choice([document, document["benchmarks"][0]])
        holder.setdefault("metadata", {})["name"] = name
        lines += [random.choice(NOISE[:3]), json.dumps(document, indent=random.choice([None, 4]))]
        expected[name + " #2" * (group == "two")] = times and median(times)
    return lines, expected


def vitest(suite, random):
    projects, expected = {}, {}
    for (group, name), times in suite.items():
        entry = {"id": f"{group}_{len(expected)}", "name": name}
        projects.setdefault(group, []).append(entry | ({"mean": times[0] / 1e6} if times else {}))
        expected[f"a.js > {name}" + " #2" * (group == "two")] = times and times[0]
    files = [
        {"filepath": "/a.js", "groups": [{"fullName": "a.js", "benchmarks": entries}]}
        for entries in projects.values()
    ]
    random.shuffle(files)
    return [*NOISE, json.dumps({"files": files}, indent=2) + random.choice(NOISE)], expected


def catch2(suite, random):
    tests, expected = [], {}
    for (group, name), times in suite.items():
        result = f'<mean value="{times[0]:e}"/>' if times else '<failed message="boom"/>'
        tests.append(
            f'<TestCase name={quoteattr(name)} tags="[{group}]">{random.choice(NOISE)}'
            f'<Section name="&lt;s"><BenchmarkResults name="b">{result}</BenchmarkResults>'
            f'</Section><OverallResult success="{str(bool(times)).lower()}"/></TestCase>'
        )
        expected[f"{name} / <s / b" + " #2" * (group == "two")] = times and float(f"{times[0]:e}")
    random.shuffle(tests)
    root = random.choice(["Catch", "Catch2TestRun"])
    return [*NOISE, f'<{root} name="x">', *tests, f"</{root}>", *NOISE], expected


PRINTERS = {
    "go": go,
    "cargo": lambda suite, random: random.choice([cargo, criterion])(suite, random),
    "google-benchmark": google_benchmark,
    "pytest-benchmark": pytest_benchmark,
    "jmh": jmh,
    "pyperf": pyperf,
    "vitest": vitest,
    "catch2": catch2,
}


def printed(harness, random):
    lines, expected = PRINTERS[harness](random_suite(random), random)
    return random.choice(["\n", "\r\n"]).join(lines).encode(), expected


@pytest.mark.parametrize("harness", PRINTERS)
def test_every_benchmark_comes_back_under_its_own_name(harness):
    for seed in SEEDS:
        output, expected = printed(harness, Random(seed))
        metrics = read_output(harness, output)
        times = {f"{name} ns/op": time for name, time in expected.items() if time}
        errors = {f"{name} error" for name, time in expected.items() if not time}
        assert metrics.keys() == times.keys() | errors, seed
        assert {name: metrics[name] for name in times} == pytest.approx(times, rel=1e-12), seed


@pytest.mark.parametrize("harness", PRINTERS)
def test_another_harnesss_output_is_refused(harness):
    for seed in SEEDS[:10]:
        for other in PRINTERS.keys() - {harness}:
            with pytest.raises(ValueError, match=f"no output of {harness}"):
                read_output(harness, printed(other, Random(seed))[0])


@pytest.mark.parametrize("harness", PRINTERS)
def test_damaged_output_gives_a_row_or_a_reason_and_never_a_crash(harness):
    pieces = [
        b"",
        b"\xff",
        b"\n",
        b"\t",
        b'"',
        b"null",
        b"[]",
        b"9" * 400,
        b"-",
        b"\\ud800",
        b"NaN",
    ]
    for seed in range(500):
        random = Random(seed)
        output = bytearray(printed(harness, random)[0])
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(output) + 1)
            output[at : at + random.choice([0, 1, 5, 500])] = random.choice(pieces)
        assert failed_benchmarks(harness, bytes(output)).isprintable()
        try:
            metrics = read_output(harness, bytes(output))
        except ValueError as refusal:
            assert str(refusal).startswith(("no output of", "no benchmark succeeded")), seed
        else:
            assert msgspec.json.decode(msgspec.json.encode(metrics)) == metrics, seed
