"""Runs that ask the emulator for Google's advice, through Google's own client."""

import socket
import time

import pytest

from dispatcher.config import load_experiment
from dispatcher.fleets.gce.machines import adviser
from dispatcher.planning.advice import Advice
from dispatcher.store.ledger.records import Priced
from dispatcher.store.ledger.segments import Listing
from gcp import clients
from tests.fleets.gce.world import (
    PROJECT,
    ZONE_A,
    ZONE_B,
    calls,
    experiment_file,
    files_of,
    status_of,
    workers,
)
from tests.support.cli import dispatcher, results, status
from tests.support.waiting import wait_until

CHEAP, DEAR = "n2d-standard-2", "n2-standard-2"  # by the table


@pytest.fixture
def ask(emulator, tmp_path, monkeypatch):
    """Gives the advice for a file once every question has had its answer."""
    monkeypatch.setattr(adviser, "FIRST_ANSWER_S", 60.0)

    def asked(**keys):
        experiment = load_experiment(experiment_file(tmp_path, **keys)).experiment
        asking = adviser.Adviser(PROJECT, experiment)
        asking.settle()
        return asking.latest()

    return asked


def prices_in(found):
    return {p["machine_type"]: (p["usd_per_hour"], p["source"]) for p in found["prices"]}


def test_the_run_buys_the_type_that_is_cheaper_today_and_says_so(emulator, tmp_path, command):
    emulator.settings.spot_prices = {CHEAP: 0.09, DEAR: 0.018}
    done = dispatcher("run", experiment_file(tmp_path, runner_machine_type=[CHEAP, DEAR]), "--here")

    (row,) = results("exp")
    assert row["machine_type"] == DEAR
    assert row["cost_usd"] == pytest.approx(0.018 * row["wall_s"] / 3600, rel=1e-4)
    assert prices_in(status("exp")) == {CHEAP: (0.09, "google"), DEAR: (0.018, "google")}
    command("report", "exp", "-o", tmp_path / "page.html")
    for text in (
        done.stderr,
        command("status", "exp").stdout,
        (tmp_path / "page.html").read_text(),
    ):
        assert "Prices are from the emulator." in text


def test_without_advice_the_run_finishes_at_the_built_in_prices(emulator, tmp_path):
    emulator.settings.gives_advice = False
    done = dispatcher("run", experiment_file(tmp_path, runner_machine_type=[DEAR, CHEAP]), "--here")

    assert {call.status for call in emulator.calls if ".advice." in call.method} == {403}
    assert [row["machine_type"] for row in results("exp")] == [CHEAP]
    assert prices_in(status("exp")) == {CHEAP: (0.02445, "built in"), DEAR: (0.04605, "built in")}
    assert "Prices are built in." in done.stderr
    assert emulator.inventory() == []


def test_the_report_says_if_earlier_trials_had_another_source_of_prices(
    emulator, tmp_path, command
):
    emulator.settings.gives_advice = False
    dispatcher("run", experiment_file(tmp_path, trials=1), "--here")
    emulator.settings.gives_advice = True
    dispatcher("run", experiment_file(tmp_path, trials=2), "--here")

    command("report", "exp", "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Prices are partly built in and partly from the emulator." in page


def test_a_price_that_doubles_stops_the_run_and_its_resume_within_the_budget(
    records, run_here, monkeypatch
):
    # The budget holds back 180 s of the VM: $0.225 at first, and then $0.45.
    monkeypatch.setattr(adviser, "PRICE_PERIOD_S", 0.2)
    monkeypatch.setattr(adviser, "FIRST_ANSWER_S", 60.0)
    records.settings.spot_prices[CHEAP] = 4.5
    running = run_here(budget_usd=0.42)
    wait_until(lambda: running.done() or workers(records))
    assert not running.done()
    records.change_spot_price(CHEAP, 9.0)
    ending = running.result(120)

    assert ending.reason.startswith("out of budget")
    assert 4.5 / 60 < ending.estimated_spend_usd <= 0.42
    assert records.inventory() == []
    stored = [r.price for r in Listing.of(files_of(records)).records() if isinstance(r, Priced)]
    assert [price.usd_per_hour for price in stored] == [0.02445, 4.5, 9.0]

    # At the table's price there would be plenty left.
    records.settings.gives_advice = False
    made = len(calls(records, "createInstances"))
    resumed = run_here(budget_usd=0.42).result(120)
    assert resumed.reason.startswith("out of budget")
    assert resumed.estimated_spend_usd == pytest.approx(ending.estimated_spend_usd)
    assert [(p.usd_per_hour, p.source) for p in resumed.prices] == [(9.0, "google")]
    assert len(calls(records, "createInstances")) == made


def test_a_run_starts_its_vms_while_google_keeps_silent(records, run_here, monkeypatch):
    usual = clients.compute_client
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = {"api_endpoint": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        unanswered = type(usual("AdviceClient"))(
            credentials=clients.credentials(), client_options=options
        )
        monkeypatch.setattr("gcp.advice.REQUEST_TIMEOUT_S", 3600.0)
        monkeypatch.setattr(
            clients, "compute_client", lambda n: unanswered if n == "AdviceClient" else usual(n)
        )
        run_here(runner_machine_type=[DEAR, CHEAP])
        found = wait_until(lambda: workers(records) and status_of(records), 120)
        assert not calls(records, "capacityHistory")
    assert {price.source for price in found.prices} == {"built in"}


def test_each_zone_and_type_gets_its_advice(emulator, ask):
    settings = emulator.settings
    settings.obtainability[ZONE_B], settings.preempted_shares[DEAR] = 0.1, 0.4
    changed_at = time.time()
    emulator.change_spot_price(DEAR, 1.25)
    advice = ask(runner_machine_type=[CHEAP, DEAR], cloud_compute_zone=[ZONE_A, ZONE_B])

    assert {p: (a.usd_per_hour, a.obtainability, a.preempted_share) for p, a in advice.items()} == {
        (ZONE_A, CHEAP): (0.024, 0.9, 0.05),
        (ZONE_A, DEAR): (1.25, 0.9, 0.4),
        (ZONE_B, CHEAP): (0.024, 0.1, 0.05),
        (ZONE_B, DEAR): (1.25, 0.1, 0.4),
    }
    assert advice[ZONE_A, CHEAP].since < changed_at - 1e-6 <= advice[ZONE_A, DEAR].since


@pytest.mark.parametrize("usd", [0.0, -0.05, 1e-9, 1e9])
def test_absurd_advice_counts_as_none(emulator, ask, usd):
    settings = emulator.settings
    settings.spot_prices[CHEAP], settings.preempted_shares[CHEAP] = usd, 7.0
    settings.obtainability[ZONE_A] = -1.0
    assert ask(cloud_compute_zone=[ZONE_A, ZONE_B])[ZONE_A, CHEAP] == Advice()


@pytest.mark.parametrize("fault", [{"status": 500}, {"status": 200}, {"drop": True}])
def test_a_failed_or_empty_answer_counts_as_none(emulator, ask, fault):
    emulator.faults.fail("compute.advice.*", times=None, **fault)
    assert set(ask(cloud_compute_zone=[ZONE_A, ZONE_B]).values()) == {Advice()}


def test_a_custom_type_has_no_price(ask):
    assert list(ask(runner_machine_type="n2-custom-2-4096").values()) == [Advice()]


@pytest.mark.parametrize("keys", [{"prices": 0.05}, {"preemptible_runners": False}])
def test_google_is_not_asked_what_the_run_cannot_use(emulator, ask, keys):
    assert list(ask(**keys).values()) == [Advice()]
    assert not emulator.calls
