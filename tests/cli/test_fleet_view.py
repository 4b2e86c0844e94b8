import io
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from rich.console import Console

from dispatcher.cli.fleet_view import FleetView, plain
from dispatcher.cli.pools import pool_rows
from dispatcher.config import written_secrets
from dispatcher.store.status import Instance, PoolStatus, Price, ScalingEvent, Status, ended

A = {"machine_type": "n2d-standard-4", "zone": "us-central1-a", "spot": True}
B = {**A, "zone": "us-central1-b"}
STANDARD = {**A, "spot": False}


def event(reason):
    return ScalingEvent(at=0, action="requested", vms=2, reason=reason, **A)


STATUS = Status(
    experiment="e",
    state="running",
    pools=(
        PoolStatus(**STANDARD),
        PoolStatus(**A, preemptions=3),
        PoolStatus(**B, trouble="out of stock"),
    ),
    prices=(
        Price(**A, usd_per_hour=0.04, source="google"),
        Price(**B, usd_per_hour=None, source=None),
        Price(**STANDARD, usd_per_hour=0.169, source="built in"),
    ),
    instances=(
        Instance(name="1", state="booting", **A),
        Instance(name="2", state="running", running=2, slots=2, **A),
        Instance(name="3", state="running", running=1, slots=2, **A),
        Instance(name="4", state="draining", running=1, slots=2, **STANDARD),
    ),
    scaling=tuple(event(f"reason {number}") for number in range(8)),
)


def drawn(status, width, height=50):
    console = Console(file=io.StringIO(), width=width, height=height, force_terminal=False)
    console.print(FleetView(plain("top"), status, ["the spend"]))
    return [line.rstrip() for line in console.file.getvalue().splitlines()]


def test_a_wide_terminal_has_a_row_for_each_pool_and_the_last_decisions():
    lines = [" ".join(line.split()) for line in drawn(STATUS, 120)]
    assert lines[2:8] == [
        "pool zone VMs busy price an hour preempted",
        "Spot n2d-standard-4 us-central1-a 2 running, 1 booting 3/4 $0.0400 Google 3",
        "Spot n2d-standard-4 us-central1-b out of stock unknown 0",
        "standard n2d-standard-4 us-central1-a 1 draining 1/2 $0.1690 built in 0",
        "",
        "the spend",
    ]
    said = "requested 2 Spot n2d-standard-4 VMs in us-central1-a. Why not more: reason"
    assert [line[9:] for line in lines[9:]] == [f"{said} {number}" for number in range(3, 8)]


@pytest.mark.parametrize("width", range(30, 121, 3))
def test_no_width_cuts_a_fact(width):
    lines = drawn(STATUS, width)
    words = " ".join(lines).replace(",", "").split()
    assert max(map(len, lines)) <= width
    assert {"us-central1-b", "booting", "stock", "3/4", "$0.0400", "Google", "3"} <= set(words)
    assert "…" not in "".join(lines)


@pytest.mark.parametrize("width", [45, 120])
def test_a_low_terminal_keeps_the_largest_pool_the_spend_and_the_last_decision(width):
    places = [{**A, "zone": f"zone-{number}"} for number in range(40)]
    vms = [Instance(name="vm", state="running", **place) for place in (*places[10:], places[-1])]
    status = replace(STATUS, pools=tuple(PoolStatus(**p) for p in places), instances=tuple(vms))
    lines = drawn(status, width, height=24)
    text = " ".join(" ".join(lines).split())
    shown = text.count("zone-")
    assert len(lines) < 24
    assert f"and {40 - shown} more pools, with {30 - shown} VMs" in text
    assert all(part in text for part in ("zone-39 2 running", "the spend", "reason 7"))


@pytest.mark.parametrize("width", [60, 160])
def test_text_is_neither_markup_nor_a_command_to_the_terminal(width):
    text = "[/b]:smile:\x1b[2J"
    pool = PoolStatus(machine_type=text, zone=text, spot=True, trouble=text)
    status = Status(experiment="e", state="running", pools=(pool,), scaling=(event(text),))
    assert "".join(drawn(status, width)).count(r"[/b]:smile:\x1b[2J") == 4


def test_an_ended_run_keeps_its_preemptions_and_nothing_else():
    rows = pool_rows(ended(STATUS, "finished", ""))
    assert [(r.states, r.trouble, r.busy, r.preemptions) for r in rows[:2]] == [
        ((), "", "", 3),
        ((), "", "", 0),
    ]


def test_a_status_of_an_earlier_release_gets_rows_for_its_vms():
    stored = sorted((Path(__file__).parents[1] / "release").rglob("status.json"))
    assert stored
    vms = [{"name": "vm", "zone": "us-central1-a", "state": "running", "running": 2}]
    for path in stored:
        fields = {**msgspec.json.decode(path.read_bytes()), "instances": vms}
        row = drawn(msgspec.convert(fields, Status), 120)[3]
        assert row.split() == ["us-central1-a", "1", "running", "2", "unknown"]


def test_a_count_stays_beside_its_state_where_the_column_wraps():
    first, second = drawn(STATUS, 88)[3:5]
    assert "2 running " in first and second.strip() == "1 booting"


def test_a_secret_in_the_status_of_an_earlier_release_is_masked():
    written_secrets.remember({"DISPATCHER_SECRET_00": "tok_7Hq2ZmXw91Lc"})
    assert plain("denied: tok_7Hq2ZmXw91Lc").plain == "denied: ***"
