"""Reports of runs on several machine types."""

import pytest

from tests.reporting.reading import HIGH, LOW, caveats, lines, report_of
from tests.reporting.runs import row

BY_TYPE = {"machine_axes": ["tool"]}


def on(machine, times, price, *, tool=None, vms=1, **fields):
    alike = {"machine_type": machine, "cpu_model": machine, "image_digest": machine, **fields}
    return [
        row(tool or machine, wall_s, host=f"{machine}-{n % vms}", cost_usd=price * wall_s, **alike)
        for n, wall_s in enumerate(times)
    ]


def test_of_compared_types_the_report_names_the_fastest_and_the_cheapest():
    rows = [*on("c3", LOW, 0.003, vms=5), *on("t2a", HIGH, 0.001, vms=5)]

    fastest, cheapest = (line for line in lines(rows, **BY_TYPE) if "is better than" in line)
    assert "wall_s: c3 is better than t2a" in fastest
    assert "cost_usd: t2a is better than c3" in cheapest
    assert caveats(rows, **BY_TYPE) == {}


def test_a_verdict_on_types_says_how_few_vms_it_rests_on():
    rows = [*on("c3", LOW, 0.003), *on("t2a", HIGH, 0.001, vms=2)]

    tests = report_of(rows, **BY_TYPE)["comparisons"]
    assert [test["cautions"] for test in tests] == [["few VMs"]] * 2
    assert "t2a: 2 and c3: 1" in caveats(rows, **BY_TYPE)["few VMs"]


@pytest.mark.parametrize(("start", "cautions"), [(1000.5, []), (2000.0, ["different times"])])
def test_types_that_took_turns_are_a_caution(start, cautions):
    rows = [
        *on("c3", LOW, 1e-6, vms=5, started_at=1000.0),
        *on("t2a", HIGH, 1e-6, vms=5, started_at=start),
    ]

    assert report_of(rows, **BY_TYPE)["comparisons"][0]["cautions"] == cautions
    assert "USD per million" in lines(rows, **BY_TYPE)[-1]


def test_variants_of_different_widths_have_different_cores_by_design():
    rows = [row("one", s, cpus=(0,)) for s in HIGH] + [row("two", s, cpus=(0, 1)) for s in LOW]

    assert caveats(rows) == {}


def test_a_mixed_fleet_is_named_and_its_cost_is_not_compared():
    rows = [
        each
        for tool, times in (("old", HIGH), ("new", LOW))
        for machine in ("c3", "n2d")
        for each in on(machine, times, 0.001, tool=tool)
    ]

    assert [test["metric"] for test in report_of(rows)["comparisons"]] == ["wall_s"]
    assert "2 machine types (c3: 10 and n2d: 10)" in caveats(rows)["mixed machine types"]


def test_a_metric_of_the_users_keeps_the_name_cost_usd():
    rows = [
        *on("c3", LOW, 0.003, metrics={"cost_usd": 7}),
        *on("t2a", HIGH, 0.001, metrics={"cost_usd": 8}),
    ]

    assert [cell["medians"]["cost_usd"] for cell in report_of(rows, **BY_TYPE)["cells"]] == [7, 8]
