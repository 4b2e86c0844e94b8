"""The statistics against examples worked by hand, and against plain enumeration."""

import math
import random
import statistics
from fractions import Fraction
from itertools import combinations, product

import pytest

from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.significance import a12, holm, p_values, smallest_p, trials_needed


def wins(a, b):
    return Fraction(sum(2 * (x > y) + (x == y) for x in a for y in b), 2)


def enumerated_p(a, b):
    pool = [*a, *b]
    deals = [
        wins([pool[i] for i in hand], [x for i, x in enumerate(pool) if i not in hand])
        for hand in combinations(range(len(pool)), len(a))
    ]
    seen = wins(a, b)
    tail = min(sum(u <= seen for u in deals), sum(u >= seen for u in deals))
    return float(min(1, Fraction(2 * tail, len(deals))))


@pytest.mark.parametrize(
    ("a", "b", "p", "effect"),
    [
        # One of the 20 deals is as low.
        ([1, 2, 3], [4, 5, 6], 2 / 20, 0),
        # U is 3. Of 126 deals, 1, 1, 2 and 3 have a U of 0, 1, 2 and 3.
        ([1, 2, 4, 6], [3, 5, 7, 8, 9], 2 * 7 / 126, 3 / 20),
        # Of 20 deals, {1, 2, 2} comes up three times and none is lower.
        ([1, 2, 2], [2, 3, 4], 2 * 3 / 20, 1 / 9),
        # Fisher's tea tasting: 16 of 70 deals hold one 1, and one holds none.
        ([0, 0, 0, 1], [0, 1, 1, 1], 2 * 17 / 70, 4 / 16),
        # A metric that never varies within a cell, such as a file's size.
        ([9] * 10, [7] * 10, 2 / 184_756, 1),
        ([9] * 30, [7] * 30, 2 / 118_264_581_564_861_424, 1),
        ([5] * 10, [5] * 10, 1, 0.5),
        ([1], [2], 1, 0),
    ],
)
def test_examples_worked_by_hand(a, b, p, effect):
    assert p_values([(a, b), (b, a)]) == pytest.approx([p, p], rel=1e-9, abs=0)
    assert a12(a, b) == pytest.approx(effect)


@pytest.mark.parametrize("distinct_values", [2, 4, 9, 10**9])
def test_small_samples_equal_enumeration(distinct_values):
    noise = random.Random(distinct_values)
    pairs = [
        [sorted(noise.randrange(distinct_values) for _ in range(size)) for size in sizes]
        for sizes in [*product(range(1, 7), repeat=2), (2, 20), (5, 5), (5, 5)]
    ]

    assert p_values(pairs) == pytest.approx([enumerated_p(a, b) for a, b in pairs])
    assert [a12(a, b) for a, b in pairs] == [
        float(wins(a, b) / (len(a) * len(b))) for a, b in pairs
    ]


def test_large_samples_use_the_normal_approximation_with_its_correction_for_ties():
    a, b = [0] * 25 + [1] * 15, [0] * 15 + [1] * 25
    u = 15 * 15 + (25 * 15 + 15 * 25) / 2
    variance = 40 * 40 / 12 * (81 - 2 * (40**3 - 40) / (80 * 79))
    z = (abs(u - 800) - 0.5) / math.sqrt(variance)

    assert p_values([(a, b)]) == pytest.approx([math.erfc(z / math.sqrt(2))])


def test_the_approximation_never_claims_more_than_a_perfect_split_shows():
    assert p_values([([1], [2] * 999)]) == pytest.approx([2 / 1000])


def test_holm_worked_by_hand():
    # Sorted and multiplied by 5, 4, 3, 2, 1: 0.025, 0.04, 0.09, 0.08 (raised to 0.09), 0.7.
    assert holm([0.04, 0.005, 0.7, 0.03, 0.01]) == pytest.approx([0.09, 0.025, 0.7, 0.09, 0.04])
    assert holm([0.6, 0.9]) == [1, 1]


# A perfect split of 4, 5, 6 and 10 a side has p = 1/35, 1/126, 1/462 and 1/92,378.
@pytest.mark.parametrize(("family", "trials"), [(1, 4), (2, 5), (6, 5), (7, 6), (1500, 10)])
def test_more_comparisons_need_more_trials(family, trials):
    assert trials_needed(family) == trials
    assert family * smallest_p(trials - 1, trials - 1) > 0.05


@pytest.mark.parametrize(("n", "m"), [(15, 15), (16, 20)])
def test_the_interval_matches_a_plain_bootstrap(n, m):
    noise = random.Random(n)
    a = sorted(noise.gauss(12, 1) for _ in range(n))
    b = sorted(noise.gauss(10, 1) for _ in range(m))
    plain = sorted(
        statistics.median(noise.choices(a, k=n)) / statistics.median(noise.choices(b, k=m))
        for _ in range(8000)
    )

    ratio = ratio_of_medians([(a, b)])

    assert ratio.value == statistics.median(a) / statistics.median(b)
    assert ratio.interval == pytest.approx((plain[200], plain[-200]), rel=0.01)


@pytest.mark.parametrize(("trials", "cells"), [(4, 1), (5, 1), (10, 1), (20, 1), (10, 8)])
def test_the_interval_holds_the_true_ratio_about_as_often_as_it_says(trials, cells):
    noise = random.Random(0)

    def sample(scale):
        return sorted(scale * noise.lognormvariate(0, 0.1) for _ in range(trials))

    intervals = [
        ratio_of_medians([(sample(1.1), sample(1)) for _ in range(cells)]).interval
        for _ in range(500)
    ]

    assert 0.92 < sum(low <= 1.1 <= high for low, high in intervals) / 500 < 0.995


def test_a_ratio_over_combinations_is_their_geometric_mean():
    assert ratio_of_medians([([2], [1]), ([8], [1])]).value == pytest.approx(4)


def test_what_cannot_be_known_of_a_ratio_is_left_out():
    assert ratio_of_medians([([1, 2, 3], [1, 2, 3, 4])]).interval is None
    assert ratio_of_medians([([1, 2, 3, 4], [0, 1, 2, 3])]).interval is None
    assert ratio_of_medians([([1], [0])]) is None
    assert ratio_of_medians([([-1], [2])]) is None
    assert ratio_of_medians([([1e299], [1e-299])]) is None
