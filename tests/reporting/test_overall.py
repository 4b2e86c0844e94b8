import random

import pytest
from scipy import stats

from tests.reporting.reading import HIGH, LOW, lines, report_of
from tests.reporting.runs import row, timed


def instances(count, seed=0, **factors):
    """One trial each. A factor of None fails."""
    noise, rows = random.Random(seed), []
    for n in range(count):
        size = noise.lognormvariate(0, 2)
        for tool, factor in factors.items():
            wall_s = factor and factor * size * noise.lognormvariate(0, 0.05)
            rows.append(
                row(tool, wall_s, where={"n": str(n)}, state="done" if factor else "failed")
            )
    return rows


def test_one_trial_each_of_many_instances_is_enough():
    rows = instances(20, slow=12, fast=1)

    (overall,) = report_of(rows)["overall"]

    assert (overall["a"], overall["verdict"], overall["combinations"]) == ("slow", "worse", 20)
    assert overall["p_value"] == pytest.approx(2 / 2**20)
    assert 11 < overall["ratio_ci"][0] < overall["ratio"] < overall["ratio_ci"][1] < 13
    assert lines(rows)[0].startswith("wall_s: fast is better than slow across 20 combinations")


@pytest.mark.parametrize(("better", "verdict"), [("lower", "better"), ("higher", "worse")])
def test_the_direction_counts(better, verdict):
    report = report_of(instances(8, a=1, b=2), directions={"wall_s": better})

    assert report["overall"][0]["verdict"] == verdict


def test_failures_rank_last_however_quick_the_successes():
    rows = instances(20, steady=1, quitter=None)
    rows += [each for n in "abcde" for each in timed({"n": n}, steady=[100], quitter=[1])]

    (overall,) = report_of(rows)["overall"]

    assert (overall["verdict"], overall["combinations"]) == ("better", 25)
    assert "steady is better than quitter" in lines(rows)[0]
    assert "Where both succeeded" in lines(rows)[0]


def test_equal_variants_seldom_differ_in_any_pair():
    def differs(seed):
        overall = report_of(instances(12, seed, a=1, b=1, c=1, d=1))["overall"]
        return any(each["verdict"] != "no difference found" for each in overall)

    assert sum(map(differs, range(150))) <= 12


def test_three_variants_get_friedmans_test_and_the_critical_difference():
    rows = instances(14, a=1, b=1.05, c=2)

    (test,) = report_of(rows)["friedman"]

    columns = [[each.wall_s for each in rows if each.params["tool"] == tool] for tool in "abc"]
    assert test["p_value"] == pytest.approx(stats.friedmanchisquare(*columns).pvalue)
    assert test["critical_difference"] == pytest.approx(2.343 * (12 / 84) ** 0.5, rel=1e-3)
    assert "critical difference 0.89" in lines(rows)[0]


def test_all_ties_are_no_difference():
    rows = [each for n in "12345678" for each in timed({"n": n}, a=[1], b=[1], c=[1])]

    report = report_of(rows)

    assert {(each["verdict"], each["p_value"]) for each in report["overall"]} == {
        ("no difference found", 1)
    }
    assert report["friedman"][0]["p_value"] == 1


def test_few_combinations_give_a_verdict_only_if_they_agree():
    rows = [each for n in "12" for each in timed({"n": n}, a=LOW, b=HIGH)]

    (agreed,) = report_of(rows)["overall"]
    (split,) = report_of(rows + timed({"n": "3"}, a=HIGH, b=LOW))["overall"]

    assert (agreed["verdict"], agreed["test"], agreed["ratio"]) == ("better", "unanimous", 0.5)
    assert (split["verdict"], split["combinations_needed"]) == ("mixed", 8)


def test_the_overall_verdict_does_not_hide_a_loss():
    rows = [each for n in range(12) for each in timed({"n": str(n)}, a=LOW * 2, b=HIGH * 2)]
    rows += timed({"n": "x"}, a=[2.0] * 10, b=[1.9] * 10)

    headline = lines(rows)[0]

    assert "a is better than b across 13 combinations" in headline
    assert "better in 12 and worse in 1" in headline


def test_in_mid_run_a_side_that_is_behind_is_not_judged_by_its_quickest():
    rows = [each for n in range(9) for each in timed({"n": str(n)}, a=[0.5], b=[1, 1])]

    (overall,) = report_of(rows, state="running", total_trials=36)["overall"]

    assert overall["verdict"] == "too few trials"
    assert overall["cautions"] == ["unfinished"]
