"""The rank tests are worked out here, to spare a run scipy's import. They give its values."""

import random

import pytest
from scipy import stats

from dispatcher.statistics.across import signed_rank
from dispatcher.statistics.significance import p_values


@pytest.mark.parametrize(
    ("n", "m", "digits"),
    [(1, 9, 12), (5, 5, 12), (12, 7, 12), (30, 30, 12), (3, 300, 12), (31, 31, 12), (80, 50, 1)],
)
@pytest.mark.parametrize("shift", [0, 0.5, -1])
def test_mann_whitney(n, m, digits, shift):
    draw = random.Random(n).gauss
    a, b = (
        sorted(round(draw(mean, 1), digits) for _ in range(k)) for k, mean in [(n, 0), (m, shift)]
    )
    theirs = stats.mannwhitneyu(a, b, method="exact" if n * m <= 900 else "asymptotic")
    assert p_values([(a, b)]) == [pytest.approx(theirs.pvalue, rel=1e-9)]


@pytest.mark.parametrize(("n", "digits"), [(6, 12), (50, 12), (51, 12), (300, 1)])
@pytest.mark.parametrize("shift", [0, 0.4])
def test_signed_rank(n, digits, shift):
    draw = random.Random(n).gauss
    differences = [round(draw(shift, 1), digits) for _ in range(n)]
    theirs = stats.wilcoxon(differences, correction=True)
    assert signed_rank(differences).p_value == pytest.approx(theirs.pvalue, rel=1e-9)
