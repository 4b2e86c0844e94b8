import json
from random import Random

import pytest

from benchmarks.lifetimes import at_rate
from benchmarks.scaling.__main__ import main
from benchmarks.scaling.baselines import BASELINES, release_when_idle
from benchmarks.scaling.cluster import Cluster
from benchmarks.scaling.production import plan_release_when_idle, run_production
from benchmarks.scaling.table import run_baseline
from benchmarks.scaling.workloads import Case, Workload, draw, workloads, young_vms_die_sooner


def case_of(*durations_s):
    workload = Workload("small", len(durations_s), 1, 0.0)
    return Case(workload, 0, tuple((seconds,) for seconds in durations_s))


def first_time_with(outcome, vms):
    return next(at_s for at_s, count, _ in outcome.fleet if count >= vms)


@pytest.mark.parametrize("lifetimes", [None, at_rate(0.5)])
def test_the_two_engines_agree_and_any_difference_favours_the_baselines(lifetimes):
    case = draw(Workload("even", 30, 2, 3600.0, trial_sigma=0, lifetimes=lifetimes), seed=1)

    model = Cluster(case).run(release_when_idle)
    loop = run_production(case, planner=plan_release_when_idle)

    assert model.vm_seconds <= loop.vm_seconds < 1.01 * model.vm_seconds
    assert model.finish_s <= loop.finish_s < 1.01 * model.finish_s


@pytest.mark.parametrize(
    ("name", "full_at_s"),
    [
        ("fuzzbench", 0),
        ("fuzzbench-repaired", 0),
        ("dask", 0),
        ("ray", 40),  # 1, 2, 4, 8, 16, and then 10 more each time
        ("keda", 75),  # 1, 4, 8, 16, 32
        ("keda-tuned", 75),  # 1, 5, 10, 20, 40
        ("cluster-autoscaler", 0),
        ("karpenter", 1),
    ],
)
def test_each_baseline_grows_at_its_own_pace(name, full_at_s):
    assert first_time_with(run_baseline(name, case_of(*[20.0] * 600)), 50) == full_at_s


@pytest.mark.parametrize(
    ("name", "idle_s"),
    [("dask", 3), ("karpenter-when-empty", 15), ("ray", 300), ("cluster-autoscaler", 600)],
)
def test_each_baseline_releases_an_idle_vm_after_its_own_delay(name, idle_s):
    outcome = run_baseline(name, case_of(3000.0, *[200.0] * 4))

    idle_at = next(at_s for at_s, _, busy in outcome.fleet if at_s > 200 and busy == 1)
    released_at = next(at_s for at_s, vms, _ in outcome.fleet if at_s > 200 and vms == 1)
    assert idle_s - 10 <= released_at - idle_at <= idle_s + 10


def test_a_rule_that_sees_no_running_work_never_finishes_long_trials():
    assert run_baseline("keda", case_of(*[3600.0] * 8)).finish_s is None


def test_the_default_lifetimes_have_the_two_rates():
    random = Random(0)
    hours = [young_vms_die_sooner(random) / 3600 for _ in range(20_000)]

    old = [h - 1 for h in hours if h > 1]
    assert (len(hours) - len(old)) / sum(min(h, 1) for h in hours) == pytest.approx(0.18, rel=0.05)
    assert len(old) / sum(old) == pytest.approx(0.033, rel=0.05)


def test_the_command_prints_a_row_for_each_policy(capsys):
    main(["--json", "--seeds", "7-7", "--workload", workloads()[0].name])

    rows = {row["policy"]: row for row in json.loads(capsys.readouterr().out)}
    assert {name for name in rows if not name.startswith("ablation-")} == {"dispatcher", *BASELINES}
    assert all(list(row) == ["workload", "policy", "cost", "finish"] for row in rows.values())
    products = {name: row["cost"] * row["finish"] for name, row in rows.items()}
    assert 1 < products["dispatcher"] < 0.8 * min(products[name] for name in BASELINES)


def test_a_list_of_types_gets_round_a_scarce_one(capsys):
    main(["--json", "--seeds", "1", "--workload", "scarce-type"])

    one, three = (row["cost"] * row["finish"] for row in json.loads(capsys.readouterr().out))
    assert three < 0.7 * one


def test_advice_gains_where_the_table_is_stale(capsys):
    main(["--json", "--seeds", "1", "--workload", "stale-prices"])

    costs = {row["policy"]: row["cost"] for row in json.loads(capsys.readouterr().out)}
    assert costs["noisy-advice"] < costs["no-advice"]


@pytest.mark.parametrize("arguments", [["--seeds", "5-1"], ["--lifetimes", "missing.csv"]])
def test_bad_arguments_are_refused(arguments, capsys):
    with pytest.raises(SystemExit) as refusal:
        main(arguments)

    assert refusal.value.code == 2
    assert arguments[1] in capsys.readouterr().err
