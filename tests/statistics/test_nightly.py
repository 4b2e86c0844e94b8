import random
from math import log

import pytest

from dispatcher.statistics.nightly import NightlyChange, change_of_pairs, margins, running_sums


def total_of(nights, effect, chance):
    """Each night has noise of its own size, and one run in twenty is hit by a spike."""

    def pair(noise):
        spikes = [0.5 * (chance.random() < 0.05) for _ in "ab"]
        return chance.gauss(effect, noise) + spikes[0] - spikes[1]

    noises = [chance.uniform(0.003, 0.015) for _ in range(nights)]
    total = running_sums(change_of_pairs([pair(noise) for _ in range(12)]) for noise in noises)[-1]
    return total.size, margins([total], 1)[0]


@pytest.mark.parametrize("nights", [2, 20])
def test_the_interval_holds_the_true_total(nights):
    chance = random.Random(nights)
    totals = [total_of(nights, 0.005, chance) for _ in range(600)]
    assert sum(abs(size - nights * 0.005) > margin for size, margin in totals) <= 0.065 * 600
    if nights == 20:
        assert sum(size > margin for size, margin in totals) >= 0.9 * 600


def test_exact_steps_have_no_margin_and_a_step_of_few_trials_leaves_none():
    exact = [change_of_pairs([0.25] * 8), change_of_pairs([log(2)] * 5)]
    sums = running_sums([*exact, change_of_pairs([0.1, float("inf")]), NightlyChange(0, 0.1, 5)])
    assert sums[1].size == pytest.approx(0.25 + log(2))
    assert margins(sums, 1) == [0, 0, None, None]
