import subprocess
import sys

import pytest

from dispatcher.config import Experiment, Prices
from dispatcher.errors import ConfigError
from dispatcher.fleets.gce.machines.machine_types import overhead_per_hour, pools_for


def experiment(**keys):
    return Experiment(
        experiment="x",
        **{"cloud_compute_zone": ("us-central1-a",), "local_experiment": False} | keys,
    )


@pytest.mark.parametrize(
    ("machine", "cores", "slots"),
    [
        ("n2d-standard-4", 1, 2),
        ("n1-standard-1", 1, 1),
        ("t2d-standard-4", 1, 4),
        ("c3-highcpu-22", 4, 2),
        ("c3-standard-8-lssd", 2, 2),
        ("n2-custom-12-49152", 3, 2),
        ("custom-6-8192", 1, 3),
        ("e2-medium", 1, 1),
        ("m9-newkind-1x", 4, 1),
        ("t2a-standard-4", 1, 4),
    ],
)
def test_slots_are_whole_physical_cores(machine, cores, slots):
    (pool,) = pools_for(experiment(runner_machine_type=machine, runner_num_cpu_cores=cores))
    assert pool.slots == slots


def test_googles_count_replaces_a_name_that_does_not_say():
    (pool,) = pools_for(experiment(runner_machine_type="m9-newkind-1x"), {"m9-newkind-1x": 12})
    assert pool.slots == 6


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"runner_num_cpu_cores": 3}, "use at most 2"),
        (
            {"runner_machine_type": ("t2d-standard-4", "n2-standard-4"), "runner_num_cpu_cores": 3},
            "n2-standard-4 has 2",
        ),
        ({"budget_usd": 5, "runner_machine_type": "n2-highmem-4"}, "prices: {spot"),
        ({"budget_usd": 5, "prices": Prices(spot=0)}, "a price of 0 is given"),
        ({"budget_usd": 5, "cloud_compute_zone": ("asia-east1-a",)}, "asia-east1"),
    ],
)
def test_what_cannot_work_is_refused_with_a_remedy(keys, words):
    with pytest.raises(ConfigError, match=words):
        pools_for(experiment(**keys))


def test_each_zone_has_a_spot_pool_and_a_standard_fallback():
    zones = ("us-central1-a", "europe-west4-b")
    pools = pools_for(experiment(cloud_compute_zone=zones, on_demand_fallback=0.1))
    assert [(pool.zone, pool.lane, pool.price_per_hour) for pool in pools] == [
        (zones[0], "main", 0.0489),
        (zones[1], "main", 0.0651),
        (zones[0], "fallback", 0.169),
        (zones[1], "fallback", 0.186),
    ]


def test_the_arm_prices_are_of_the_same_date_as_the_others():
    zones, types = ("us-central1-a", "europe-west4-b"), ("t2a-standard-4", "c4a-standard-4")
    pools = pools_for(experiment(cloud_compute_zone=zones, runner_machine_type=types))
    assert [pool.price_per_hour for pool in pools] == [0.0656, 0.0966, 0.0776, 0.0297]


def test_standard_vms_need_no_fallback_and_given_prices_win():
    prices = Prices(spot=1, standard=2, dispatcher=0.5)
    given = experiment(preemptible_runners=False, on_demand_fallback=1, prices=prices)
    assert [(pool.lane, pool.price_per_hour) for pool in pools_for(given)] == [("main", 2)]
    assert (overhead_per_hour(given), overhead_per_hour(experiment())) == (0.5, 0.0335)


def test_planning_and_help_load_no_google_client():
    code = (
        "import sys, dispatcher.fleets.gce.backend, dispatcher.cli.app, "
        "measurer.shared.stored.bucket_store;"
        "print([m for m in sys.modules if m.startswith(('google.', 'googleapiclient'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
