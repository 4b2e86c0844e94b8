"""Runs on several machine types, on the emulator and with real workers."""

import json

import pytest

from dispatcher.config import load_experiment
from dispatcher.fleets.choose import backend_for
from tests.fleets.gce.world import ZONE_A, ZONE_B, experiment_file, files_of
from tests.support.cli import dispatcher, results, status

TYPES = ["n2d-standard-2", "c3-standard-4", "t2a-standard-1"]


@pytest.mark.parametrize("max_instances", [3, 2])
def test_each_trial_of_an_axis_runs_on_its_own_type(emulator, tmp_path, max_instances):
    file = experiment_file(
        tmp_path,
        runner_machine_type=None,
        matrix={"runner_machine_type": TYPES},
        trials=2,
        max_instances=max_instances,
        build='echo made > "$BUILD/product"',
        command='cat "$BUILD/product"',
    )
    done = dispatcher("run", file, "--here")

    assert "cost_usd" in done.stdout.partition("\n\n")[0]
    assert "\ncost_usd: " in done.stdout
    rows, files = results("exp"), files_of(emulator)
    assert sorted(row["machine_type"] for row in rows) == sorted(TYPES * 2)
    assert all(row["machine_type"] == row["params"]["runner_machine_type"] for row in rows)
    assert all(row["cost_usd"] > 0 for row in rows)
    arm_image = json.loads(files.read("pins.json"))["arm"]["worker_image"]
    on_arm_image = [row for row in rows if arm_image.endswith(f"-arm64@{row['image_digest']}")]
    assert [row["machine_type"] for row in on_arm_image] == ["t2a-standard-1"] * 2
    assert emulator.inventory() == []


def test_with_the_cheaper_type_out_of_stock_the_run_ends_on_the_other(emulator, tmp_path):
    cheap, dear = "n2d-standard-2", "n2-standard-2"
    emulator.settings.stockout_types.add(cheap)
    zones = [ZONE_A, ZONE_B]
    file = experiment_file(tmp_path, runner_machine_type=[dear, cheap], cloud_compute_zone=zones)
    done = dispatcher("run", file, "--here")

    why = f"{cheap} is out of stock, so {dear} is used"
    assert [row["machine_type"] for row in results("exp")] == [dear]
    assert why in done.stderr.partition("exp finished")[2]
    assert any(why in note for note in status("exp")["notes"])
    assert emulator.inventory() == []


@pytest.mark.parametrize(
    ("other", "prices", "words"),
    [
        ("c3-standard-8", None, None),
        ("c3-standard-8", {"spot": 0.05}, "gives every machine type one price"),
        ("c3-highcpu-8", None, "no price is known for c3-highcpu-8 in us-central1"),
        ("c3-highcpu-8", {"c3-highcpu-8": 0.05}, None),
    ],
)
def test_prices_that_spoil_a_comparison_of_costs_are_warned_of(tmp_path, other, prices, words):
    matrix = {"runner_machine_type": ["n2d-standard-2", other]}
    file = experiment_file(tmp_path, runner_machine_type=None, matrix=matrix, prices=prices)
    experiment = load_experiment(file).experiment

    warnings = backend_for(experiment).check(experiment, None)
    assert [words in warning for warning in warnings] == [True] * bool(words)
