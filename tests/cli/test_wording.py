"""What a new user reads when something is small, narrow, emulated or misspelt."""

import re
import sys

import pytest
from msgspec.structs import replace

from dispatcher.cli.pools import pool_rows, sentence_of
from dispatcher.cli.progress import describe, progress
from dispatcher.config import Experiment
from dispatcher.errors import ConfigError
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce.machines.machine_types import pools_for
from dispatcher.store.status import PoolStatus, Price, ScalingEvent, Status, TrialCounts
from tests.support.worlds import audited

PLACE = {"machine_type": "n2d-standard-4", "zone": "us-central1-a", "spot": True}
STATUS = Status(
    experiment="e",
    state="running",
    trials=TrialCounts(total=1000, done=100, running=100, pending=800),
    pools=(PoolStatus(**PLACE),),
    prices=(Price(**PLACE, usd_per_hour=0.3, source="google"),),
)
BACKEND = backend_for(Experiment(experiment="e"))


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")


def test_a_budget_that_starts_no_vm_is_told_what_would():
    reason = audited(trials=1, budget_usd=0.003).run().status.reason
    assert "budget_usd ($0.003)" in reason and "to start one VM" in reason
    least = float(re.search(r"above \$([\d.]+)", reason)[1])
    for budget, starts in ((least * 0.99, False), (least * 1.01, True)):
        world = audited(trials=1, budget_usd=budget)
        world.run()
        assert (world.cost_usd() > 0) == starts


def test_a_run_that_stops_midway_says_what_it_holds_back():
    reason = audited(trials=200, max_instances=2, budget_usd=0.5).run().status.reason
    spent, held = re.search(r"\$([\d.]+) is spent.*\$([\d.]+) is held back", reason).groups()
    assert float(held) == pytest.approx(2 / 60, abs=1e-4)
    assert float(spent) + float(held) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("emulated", "source"), [(False, "Google"), (True, "emulator")])
def test_an_emulators_prices_are_not_credited_to_google(emulated, source):
    status = replace(STATUS, emulated=emulated)
    assert pool_rows(status)[0].price == f"$0.3000 {source}"
    assert f"Prices are from {'the ' * emulated}{source}." in describe(status, BACKEND)


@pytest.mark.parametrize(
    ("machine", "remedy"),
    [
        ("n2d-standrd-4", "did you mean `n2d-standard-4`"),
        ("n2-higmem-8", "did you mean `n2-highmem-8`"),
        ("n2-highmem-8", "^give the dollars"),
        ("n4-standard-4", "^give the dollars"),
        ("m2-hypermem-416", "^give the dollars"),
    ],
)
def test_a_misspelt_type_without_a_price_gets_the_near_name(machine, remedy):
    experiment = Experiment(
        experiment="e",
        local_experiment=False,
        cloud_compute_zone=("us-central1-a",),
        runner_machine_type=(machine,),
        budget_usd=1.0,
    )
    with pytest.raises(ConfigError) as refused:
        pools_for(experiment)
    assert re.search(remedy, refused.value.problems[0].remedy)


def test_a_request_says_that_its_reason_is_a_limit():
    event = ScalingEvent(at=0, action="requested", vms=2, reason="max_instances reached", **PLACE)
    assert sentence_of(event).endswith("in us-central1-a. Why not more: max_instances reached")


@pytest.mark.usefixtures("narrow")
def test_a_narrow_terminal_gets_whole_words_and_whole_commands(capsys, monkeypatch):
    command = "`dispatcher stop a-rather-long-name --project my-project`"
    status = replace(STATUS, reason=f"use {command} to end it")
    piped = describe(status, BACKEND)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = describe(status, BACKEND).splitlines()
    assert " ".join(lines).split() == piped.split()
    assert [line for line in lines if len(line) > 50] == [command]


@pytest.mark.usefixtures("narrow")
def test_the_echo_of_ctrl_c_cannot_wrap_the_live_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress(BACKEND) as draw:
        draw(replace(STATUS, pools=()))
        screen = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", capsys.readouterr().err)
    assert "100/1,000 done" in screen
    assert screen.endswith("\n")
