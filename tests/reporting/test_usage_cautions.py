"""A time or a peak of memory that leaves something out gives no verdict."""

import pytest
from msgspec.structs import replace

from tests.reporting.reading import lines, report_of
from tests.reporting.runs import auto, blocks, noisy, row

MIB = 2**20


def rows_of(new, old):
    """Each side is a row's fields, whose numbers get a little noise."""

    def noised(fields, n):
        return {k: v if v is True else type(v)(v * (1 + n / 1000)) for k, v in fields.items()}

    return [row(t, **noised(each, n)) for t, each in (("new", new), ("old", old)) for n in range(8)]


def verdicts(rows, *metrics, **fields):
    report = report_of(rows, baseline="old", directions=dict.fromkeys(metrics, "lower"), **fields)
    return {t["metric"]: t.get("why_withheld", t["verdict"]) for t in report["comparisons"]}


def memory(largest_mib, tree_mib):
    return {"max_rss_bytes": largest_mib * MIB, "peak_memory_bytes": tree_mib * MIB}


@pytest.mark.parametrize(
    ("new", "old", "of_largest", "of_tree"),
    [
        (memory(68, 501), memory(209, 209), "largest process", "worse"),
        (memory(60, 480), memory(60, 240), "largest process", "worse"),
        (memory(60, 480), memory(120, 960), "better", "better"),
        (memory(3, 4), memory(209, 209), "better", "better"),
    ],
)
def test_the_largest_process_does_not_stand_for_its_tree(new, old, of_largest, of_tree):
    rows = rows_of(new, old)

    found = verdicts(rows, "max_rss_bytes", "peak_memory_bytes")

    assert (found["max_rss_bytes"], found["peak_memory_bytes"]) == (of_largest, of_tree)
    said = "".join(lines(rows, directions={"max_rss_bytes": "lower"}))
    assert ("peak_memory_bytes" in said) == (of_largest == "largest process")


@pytest.mark.parametrize("metric", ["cpu_s", "max_rss_bytes", "peak_memory_bytes", "wall_s"])
@pytest.mark.parametrize("had_server", [False, True])
def test_a_gate_on_usage_does_not_pass_beside_a_server(metric, had_server):
    usage = {"cpu_s": 1.0, "had_server": had_server, **memory(10, 10)}
    rows = [replace(each, **usage) for each in blocks(noisy(1, 60))]
    named = {"directions": {metric: "lower"}}

    report = report_of(rows, **{**auto(gate=True, **named), **named})

    assert report["gate"] == ("undecided" if had_server and metric != "wall_s" else "pass")


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ({"wall_s": 0.26, "frozen_s": 1.3}, "frozen"),
        ({"wall_s": 0.26, "frozen_s": 0.02}, "better"),
        ({"wall_s": 1.4, "frozen_s": 0.001}, "better"),
    ],
)
def test_a_time_gives_no_verdict_if_freezes_could_explain_it(new, verdict):
    assert verdicts(rows_of(new, {"wall_s": 1.5}))["wall_s"] == verdict
