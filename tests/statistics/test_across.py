import random
from math import inf, log

import pytest
from scipy import stats

from dispatcher.config import Cells, Experiment
from dispatcher.statistics.across import combinations_needed, geometric_mean, signed_rank
from dispatcher.statistics.fewest import fewest_trials


@pytest.mark.parametrize("seed", range(5))
def test_the_signed_rank_test_is_exact_with_ties(seed):
    differences = random.Random(seed).choices([-2, -1, 0, 1, 1, 2, 3], k=9)

    expected = stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue

    assert signed_rank(differences).p_value == pytest.approx(expected)


@pytest.mark.parametrize("count", [6, 50, 80])
def test_a_failure_outranks_any_difference(count):
    assert signed_rank([inf] * count + [-1e9]) == signed_rank([2] * count + [-1])
    assert signed_rank([inf] * count).above
    assert signed_rank([inf] * count).p_value < 0.05


@pytest.mark.parametrize("family", [1, 3, 45])
def test_the_combinations_needed_are_just_enough(family):
    n = combinations_needed(family)

    assert family * signed_rank(range(1, n + 1)).p_value < 0.05
    assert family * signed_rank(range(1, n)).p_value >= 0.05


def test_the_geometric_mean_has_students_interval():
    ratios = [0.5, 1.5, 2.0, 4.0, 1.1]

    found = geometric_mean(ratios)

    expected = stats.ttest_1samp(list(map(log, ratios)), 0).confidence_interval()
    assert list(map(log, found.interval)) == pytest.approx(list(expected))
    assert found.value == pytest.approx(stats.gmean(ratios))
    assert geometric_mean([1.0, 0.0]) is None


@pytest.mark.parametrize(
    ("variants", "combinations", "keys", "expected"),
    [
        (1, 5, {}, None),
        (2, 1, {}, (4, 4)),
        (3, 2, {}, (6, 6)),
        (2, 20, {}, (7, 1)),
        (5, 2, {}, (7, 7)),
        (4, 2, {"baseline": "0"}, (6, 6)),
        (2, 1, {"metrics": {"bytes": "lower"}}, (5, 5)),
        (2, 1, {"metrics": {"a": "set", "b": "set", "c": "set", "d": "set"}}, (6, 6)),
        (2, 6, {"baseline": "0", "exclude": ({"v": "0", "n": "0"},)}, (5, 5)),
    ],
)
def test_the_fewest_trials_that_could_give_a_verdict(variants, combinations, keys, expected):
    matrix = {"v": tuple(map(str, range(variants))), "n": tuple(map(str, range(combinations)))}
    experiment = Experiment(experiment="x", matrix=matrix, compare="v", **keys)

    assert fewest_trials(experiment, Cells(experiment)) == expected
