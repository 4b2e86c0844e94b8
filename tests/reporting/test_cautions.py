"""With a fixed `trials`: failures, the baseline, and all that makes a comparison unfair."""

import pytest
from msgspec.structs import replace

from tests.reporting.reading import HIGH, LOW, caveats, lines, outcomes, report_of, scored
from tests.reporting.runs import LOST, row, timed


def failures(tool, count, where=None, reason="timed out"):
    return [row(tool, 0.001, where=where, state="failed", reason=reason)] * count


def under(rows, **by_field):
    """Gives each row its value of each field, in turn."""
    return [
        replace(each, **{name: values[n] for name, values in by_field.items()})
        for n, each in enumerate(rows)
    ]


def cautions(rows, metric="wall_s", **fields):
    report = report_of(rows, **fields)
    found = [test["cautions"] for test in report["comparisons"] if test["metric"] == metric]
    kinds = {caveat["kind"] for caveat in report["caveats"]}
    assert kinds.issuperset(kind for each in found for kind in each)
    return found[0] if len(found) == 1 else found


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_a_variant_that_always_fails_is_worse(better):
    rows = [*scored("n", old=HIGH), *failures("new", 5)]
    fields = {"directions": {"n": better}, "baseline": "old"}

    report = report_of(rows, **fields)

    test = report["comparisons"][0]
    assert (test["a"], test["verdict"], test["failed_a"], test["failed_b"]) == (
        "new",
        "worse",
        5,
        0,
    )
    assert (test["median_a"], test["ratio"], test["cautions"]) == (None, None, ["failed"])
    assert [rank["variant"] for rank in report["ranks"]][:2] == ["old", "new"]
    assert "new is worse than old" in lines(rows, **fields)[0]
    assert "5 trials of new failed" in lines(rows, **fields)[0]


def test_a_variant_that_hangs_in_8_of_12_trials_is_not_better():
    rows = [*timed(hangs=LOW[:4], steady=[2 + n / 100 for n in range(12)]), *failures("hangs", 8)]

    (line,) = lines(rows)

    assert outcomes(rows) == [("wall_s", "no difference found")]
    assert report_of(rows)["ranks"][0]["variant"] == "steady"
    assert "medians of the successes" in line
    assert "8 trials of hangs failed" in line


def test_a_failure_that_the_machine_caused_is_left_out():
    rows = [*timed(a=LOW, b=HIGH), *failures("a", 9, reason=LOST)]

    (test,) = report_of(rows)["comparisons"]

    assert (test["verdict"], test["a12"], test["failed_a"]) == ("better", 0, 0)
    assert cautions(rows) == ["machine failures"]


def test_where_both_always_fail_nothing_is_tested_and_fewer_failures_rank_first():
    rows = [*failures("a", 5, {"n": "1"}), *failures("b", 5, {"n": "1"})]
    rows += [*timed({"n": "2"}, a=[1], b=[2, 2]), *failures("a", 4, {"n": "2"})]
    rows += failures("b", 3, {"n": "2"})

    report = report_of(rows)

    assert report["comparisons"][0]["p_value"] is None
    assert [(each["variant"], each["combinations"]) for each in report["ranks"]] == [
        ("b", 1),
        ("a", 1),
    ]


def test_the_baseline_is_b_in_every_comparison_and_each_variant_has_its_sentence():
    rows = timed(fast=LOW, base=HIGH, slow=[9, 10, 11, 12, 13])
    report = report_of(rows, baseline="base")

    for tests in (report["comparisons"], report["overall"]):
        assert [(t["a"], t["b"], t["verdict"]) for t in tests] == [
            ("fast", "base", "better"),
            ("slow", "base", "worse"),
        ]
        assert tests[0]["ratio"] == 0.5
    assert [line.split(".")[0] for line in lines(rows, baseline="base")] == [
        "wall_s: slow is worse than base",
        "wall_s: fast is better than base",
    ]


def test_a_combination_without_the_baseline_is_named():
    rows = timed({"n": "1"}, a=LOW, b=HIGH) + timed({"n": "2"}, b=LOW, c=HIGH)

    assert len(outcomes(rows, baseline="a")) == 1
    assert "1 combination" in caveats(rows, baseline="a")["no baseline"]


@pytest.mark.parametrize(
    ("field", "kind", "words"),
    [
        ("inputs_digest", "different inputs", "different inputs"),
        ("image_digest", "different images", "different images"),
        ("env_digest", "different environments", "different environment"),
        ("cpu_model", "mixed CPU models", "different CPU models"),
        ("machine_type", "mixed machine types", "different machine types"),
    ],
)
def test_what_the_variants_did_not_share_is_in_the_sentence(field, kind, words):
    def run(values):
        return under(timed(a=LOW, b=HIGH), **{field: values})

    assert cautions(run("xxxxxyyyyy")) == cautions(run("xxxyyyyyyy")) == [kind]
    assert words in lines(run("xxxxxyyyyy"))[0]
    assert cautions(run("xxxyyxxxyy")) == []  # both grew alike
    assert cautions(run("xxxyyxxyyy")) == []  # cut short in mid-block, and continued
    assert cautions(run([None] * 5 + ["y"] * 5)) == []


def test_a_caution_bears_only_on_its_own_comparisons():
    rows = under(timed(a=LOW, b=HIGH, late=LOW), launch="x" * 11 + "y" * 4)

    assert cautions(rows) == [[], ["different launches"], ["different launches"]]
    assert "different launches (2 of 3 comparisons)" in lines(rows)[0]
    assert cautions(under(timed(a=LOW, b=HIGH), launch="xxxyyxxyyy")) == []  # cut short, continued


def test_variants_that_keep_to_a_core_or_a_vm():
    rows = timed(a=LOW[:4], b=HIGH[:4])
    cores = [(0,)] * 4 + [(1,)] * 4
    cloud = {"machine_type": ["n2"] * 8}

    assert cautions(under(rows, cpus=cores)) == ["uneven cores"]
    assert cautions(under(rows, cpus=[(0,), (1,)] * 4)) == []
    assert cautions(under(rows, cpus=cores, host="xxxxyyyy", **cloud)) == ["uneven VMs"]
    assert cautions(under(rows, cpus=cores, host="stuvwxyz", **cloud)) == []


def test_a_variant_that_keeps_to_the_quick_host_gets_no_verdict():
    rows = timed(a=[1 + n / 100 for n in range(8)], b=[2 + n / 100 for n in range(8)])
    rows = under(rows, host="x" * 8 + "y" * 8, repetition=[*range(1, 9)] * 2)

    assert cautions(rows, has_hosts=True) == ["uneven hosts"]
    assert outcomes(rows, has_hosts=True) == [("wall_s", "withheld")]
    assert cautions(rows) == []  # two launches of a local run


def test_a_pair_that_a_lost_host_has_split_is_left_out():
    hosts = "xxxxyyyyx" + "xxxxyyyyy"
    times = [{"x": 1, "y": 2}[host] + n % 9 / 1000 for n, host in enumerate(hosts)]
    rows = under(timed(a=times[:9], b=times[9:]), host=hosts, repetition=[*range(1, 10)] * 2)

    tests = report_of(rows, has_hosts=True)["comparisons"]

    assert [(t["n_a"], t["n_b"], t["ratio"]) for t in tests if t["metric"] == "wall_s"] == [
        (8, 8, 1)
    ]


def test_a_core_that_is_kept_over_many_instances_shows_overall():
    rows = [each for n in range(20) for each in timed({"n": str(n)}, a=[1], b=[1.2])]
    rows = under(rows, cpus=[(0,), (1,)] * 20)

    assert report_of(rows)["overall"][0]["cautions"] == ["uneven cores"]
    assert "uneven cores" in caveats(rows)
    assert "unevenly over the cores" in lines(rows)[0]


def test_waiting_for_a_core_counts_unless_the_trial_itself_had_it():
    def run(cpu_s, waits):
        return under(timed(a=[2] * 10, b=[2] * 10), cpu_s=[cpu_s] * 20, cpu_wait_s=waits)

    assert cautions(run(1, [1] * 20)) == ["waited for a core"]
    assert "waited for a core" in lines(run(1, [1] * 20))[0]
    for calm in (run(2, [1] * 20), run(1, [0.01] * 20), run(1, [1] + [0] * 19)):
        assert (cautions(calm), caveats(calm)) == ([], {})


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"killed_processes": 1}, "killed work"),
        ({"paused_s": 2.0}, "paused"),
        ({"restored": True}, "restored"),
        ({"attempts": 2}, "retried"),
        ({"attempts": 2, "lost_attempts": 1}, "lost"),
    ],
)
def test_a_trial_that_was_disturbed(fields, kind):
    rows = [*timed(a=LOW * 2, b=[*HIGH * 2, 3.0]), row("a", **fields)]

    assert cautions(rows) == [kind]
    assert "Caution: " in lines(rows)[0]


def test_a_size_does_not_depend_on_the_core():
    rows = under(scored("bytes", a=[7] * 4, b=[9] * 4), cpus=[(0,)] * 4 + [(1,)] * 4)

    assert cautions(rows, "bytes", directions={"bytes": "lower"}) == []


@pytest.mark.parametrize("name", ["edges", "corpus_size", "corpus_bytes", "instructions"])
@pytest.mark.parametrize("spread", [0, 1])
def test_in_a_fixed_time_a_wait_for_the_core_bears_on_every_metric(name, spread):
    values = {
        tool: [level + spread * n for n in range(5)] for tool, level in (("a", 90), ("b", 40))
    }
    rows = under(scored(name, **values), cpu_s=[1] * 5 + [0.5] * 5, cpu_wait_s=[0] * 5 + [0.5] * 5)

    found = cautions(rows, name, directions={name: "higher"}, fixed_time=True)

    assert found == ["waited for a core"]


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("build_s", 1.25, 1.31, ["constant"]),
        ("compileTime", 1250, 1310, ["constant"]),
        ("compile", 1.25, 1.31, ["constant"]),
        ("bytes", 1250, 1310, []),
        ("edges", 1250, 1310, []),
        ("compression_ratio", 0.31, 0.34, []),
    ],
)
def test_one_measurement_repeated_is_remarked_and_an_exact_number_is_not(name, a, b, expected):
    rows = scored(name, a=[a] * 8, b=[b] * 8)

    assert cautions(rows, name, directions={name: "lower"}) == expected
    assert ("constant" in lines(rows, directions={name: "lower"})[0]) == bool(expected)


def test_peak_memory_is_said_to_be_of_the_largest_process():
    rows = under(timed(four=LOW, one=LOW), max_rss_bytes=[100] * 5 + [150] * 5)

    line = lines(rows, directions={"max_rss_bytes": "lower"})[0]

    assert "four is better" in line
    assert "largest process" in line
