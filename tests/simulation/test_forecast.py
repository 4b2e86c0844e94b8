import subprocess
import sys
from dataclasses import replace

import pytest

from dispatcher.fleets.pace import CLOUD_PACE, LOCAL_PACE
from dispatcher.simulation import forecast as forecasting
from dispatcher.simulation.forecast import forecast
from tests.support.worlds import SPOT, STANDARD, scenario

POOLS = [replace(SPOT, slots=4), STANDARD]


def experiment(**keys):
    return scenario(**keys).experiment


def test_a_small_run_is_simulated_as_it_is():
    found = forecast(
        experiment(trials=16, max_instances=2, expected_duration=600), POOLS, CLOUD_PACE, 0.5
    )
    assert (found.peak_vms, found.scaled) == (2, False)
    assert found.finish_s == pytest.approx(90 + 1200, abs=3)
    assert found.cost_usd == pytest.approx(2.5 * found.finish_s / 3600, rel=0.01)


def test_a_time_limit_and_warmups_set_the_length_of_a_trial():
    limited = experiment(max_total_time=100, expected_duration=500, warmup=2)
    assert forecast(limited, POOLS, replace(CLOUD_PACE, boot_s=10)).finish_s == pytest.approx(
        310, abs=2
    )


def test_a_local_run_has_one_machine_and_no_price():
    local = experiment(trials=100, expected_duration=10, max_instances=1)
    found = forecast(local, [replace(SPOT, slots=2, price_per_hour=None)], LOCAL_PACE)
    assert (found.peak_vms, found.cost_usd) == (1, None)
    assert found.finish_s == pytest.approx(501, abs=2)


@pytest.mark.parametrize(("trials", "trial_s"), [(2000, 60), (160, 600), (2000, 0.1), (2000, 5)])
def test_a_scaled_forecast_is_close_to_the_whole_simulation(monkeypatch, trials, trial_s):
    large = experiment(trials=trials, max_instances=40, expected_duration=trial_s)
    whole = forecast(large, POOLS, CLOUD_PACE)
    monkeypatch.setattr(forecasting, "MOST_VMS", 10)
    monkeypatch.setattr(forecasting, "MOST_TRIALS", 400)
    scaled = forecast(large, POOLS, CLOUD_PACE)
    assert (whole.scaled, scaled.scaled) == (False, True)
    assert scaled.peak_vms == pytest.approx(whole.peak_vms, abs=4)
    assert scaled.finish_s == pytest.approx(whole.finish_s, rel=0.1)
    assert scaled.cost_usd == pytest.approx(whole.cost_usd, rel=0.15)


def test_a_million_trials_on_a_thousand_vms():
    huge = experiment(trials=1_000_000, max_instances=1000, expected_duration=60)
    found = forecast(huge, POOLS, CLOUD_PACE)
    assert (found.peak_vms, found.scaled) == (1000, True)
    assert found.finish_s == pytest.approx(90 + 250 * 60, rel=0.01)


def test_a_forecast_loads_no_client():
    program = "import sys, dispatcher.simulation.forecast; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {name.partition(".")[0] for name in modules} & {"redis", "rq", "google", "gcp"}
