from itertools import combinations

import pytest

from dispatcher.statistics import survival
from dispatcher.statistics.survival import Times

# Weeks of remission in leukaemia, as `lifelines.datasets.load_leukemia` publishes them, from
# Kleinbaum's anderson.dat. The expected values are what lifelines 0.30.3 gives.
TREATED = Times(
    [6, 6, 6, 7, 10, 13, 16, 22, 23], [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35], horizon_s=35
)
PLACEBO = Times([1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23], [], 35)


def test_curves_means_and_the_test_agree_with_lifelines():
    times, shares = zip(*survival.kaplan_meier(TREATED), strict=True)
    assert times == (6, 7, 10, 13, 16, 22, 23)
    assert shares == pytest.approx(
        [0.85714286, 0.80672269, 0.75294118, 0.69019608, 0.62745098, 0.53781513, 0.44817927]
    )
    assert dict(survival.kaplan_meier(PLACEBO))[8] == pytest.approx(0.38095238)
    assert survival.restricted_mean(TREATED) == pytest.approx(23.287394957983185)
    assert survival.restricted_mean(PLACEBO) == pytest.approx(8.666666666666666)
    test = survival.log_rank(PLACEBO, TREATED)
    assert test.p_value == pytest.approx(4.168809109334511e-05)
    assert test.sooner > 0


@pytest.mark.parametrize(
    ("times", "first"),
    [([1, 2, 3, 4, 5, 6], 3), ([1, 2, 3, 4, 5, 6, 7, 8, 9], 1), ([1, *[None] * 8], 1)],
)
def test_few_trials_that_do_not_differ_get_a_verdict_in_at_most_5_percent_of_all_deals(
    times, first
):
    def side(places):
        own = [times[at] for at in places]
        return Times([each for each in own if each], [10] * own.count(None), 10)

    plain, confirmed, everyone = [], [], set(range(len(times)))
    for places in combinations(everyone, first):
        a, b = side(places), side(everyone - set(places))
        plain.append((test := survival.log_rank(a, b)).p_value < 0.05)
        confirmed.append(survival.confirmed_p(a, b, test) < 0.05)
    assert sum(confirmed) <= 0.05 * len(confirmed)
    assert sum(confirmed) < sum(plain)


def test_the_exact_test_is_fishers_where_all_events_are_at_one_time():
    from scipy.stats import fisher_exact

    a, b = Times([5] * 9, [5], 5), Times([5] * 2, [5] * 8, 5)
    exact = survival.confirmed_p(a, b, survival.log_rank(a, b))
    assert exact == pytest.approx(fisher_exact([[9, 1], [2, 8]]).pvalue)


def test_the_approximation_for_many_events_errs_a_little_on_the_safe_side(monkeypatch):
    a, b = Times(range(1, 71, 2), [99] * 5, 99), Times(range(12, 92, 3), [99] * 13, 99)
    test = survival.log_rank(a, b)
    approximate = survival.confirmed_p(a, b, test)
    monkeypatch.setattr(survival, "_EXACT_EVENTS", 100)
    exact = survival.confirmed_p(a, b, test)
    assert test.p_value < exact <= approximate < 1.25 * exact


def test_an_early_end_after_every_event_changes_neither_ratio_nor_interval():
    other = Times([2, 3, 5, 8], [], 10)
    early, whole = (Times([1, 4, 6], [end, end], 10) for end in (9, 10))
    ratios = [survival.ratio_of_means(each, other) for each in (early, whole)]
    assert ratios[0].value == pytest.approx(6.2 / 4.5)
    assert ratios[0].interval == pytest.approx(ratios[1].interval)
