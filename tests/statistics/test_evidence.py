from math import inf, nan
from random import Random

import pytest

from dispatcher.statistics.sequential.evidence import ABOVE, BELOW, Evidence, ever_reaches


@pytest.mark.parametrize("seed", range(20))
def test_intervals_rest_on_the_same_evidence_as_verdicts(seed):
    random, side = Random(seed), (ABOVE, BELOW)[seed % 2]
    values = [random.gauss(side, 1) for _ in range(40)] + [inf, -inf, nan]
    random.shuffle(values)
    scaled = [(value, random.uniform(0.5, 2)) for value in values]
    evidence = Evidence(side, 0.1)
    for pair in scaled:
        evidence.add(*pair)
    assert ever_reaches(evidence.peak * (1 - 1e-12), side, 0.1, scaled)
    assert not ever_reaches(evidence.peak * (1 + 1e-12), side, 0.1, scaled)
