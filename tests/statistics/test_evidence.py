from itertools import product
from math import inf, nan
from random import Random
from statistics import fmean

import pytest

from dispatcher.statistics.sequential.evidence import ABOVE, BELOW, Evidence, ever_reaches


@pytest.mark.parametrize("seed", range(20))
def test_intervals_rest_on_the_same_evidence_as_verdicts(seed):
    random, side = Random(seed), (ABOVE, BELOW)[seed % 2]
    values = [random.gauss(side, 1) for _ in range(40)] + [inf, -inf, nan]
    random.shuffle(values)
    scaled = [(value, random.uniform(0.5, 2)) for value in values]
    evidence = Evidence(side, 0.1)
    stretches = [scaled[: 2 * seed], scaled[2 * seed :]]
    for stretch in stretches:
        evidence.level()
        for pair in stretch:
            evidence.add(*pair)
    assert ever_reaches(evidence.peak * (1 - 1e-12), side, 0.1, stretches)
    assert not ever_reaches(evidence.peak * (1 + 1e-12), side, 0.1, stretches)


def test_levelling_adds_no_evidence():
    """Over all the ways in which six fair signs can fall, the evidence has a mean of 1."""
    total = 0.0
    for signs in product((1, -1), repeat=6):
        evidence = Evidence(ABOVE, 0.0)
        for count, sign in enumerate(signs):
            if count == 3:
                evidence.level()
            evidence.add(sign, 1.0)
        total += fmean(evidence._products)
    assert total == pytest.approx(2**6)
