from random import Random

import pytest

from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates

MANY_SLOTS = 1000
PAIRS = [(0, 1), (2, 3), (4, 5)]


def backlog_of(combinations, trials, hint_s=None, seed=0):
    cells = sum(map(len, combinations))
    known = Estimates(cells, hint_s)
    return Backlog(combinations, cells, trials, seed, known), known


def take(backlog, count):
    return [trial for _ in range(count) for trial in backlog.pop(MANY_SLOTS)]


def combinations_of(trials):
    """Of PAIRS, checking that each block's variants are side by side."""
    blocks = [(cell // 2, repetition) for cell, repetition in trials]
    assert blocks[::2] == blocks[1::2]
    return [combination for combination, _ in blocks[::2]]


def test_on_hosts_a_block_keeps_one_slot_however_many_are_idle():
    backlog = Backlog(PAIRS, 6, 2, 0, Estimates(6, None), never_splits=True)
    blocks = [backlog.pop(MANY_SLOTS) for _ in range(6)]
    assert sorted(combinations_of(block) for block in blocks) == [[0], [0], [1], [1], [2], [2]]


def test_first_repetitions_come_first_and_then_the_longest_blocks():
    backlog, _ = backlog_of(PAIRS, trials=3)
    first = take(backlog, 6)
    for cell, _ in first:
        backlog.learn(cell, [5.0, 500.0, 50.0][cell // 2])

    assert sorted(first) == [(cell, 1) for cell in range(6)]
    assert sorted(combinations_of(first)) == [0, 1, 2]
    assert (backlog.work_s, backlog.longest_s) == (4 * 555.0, 500.0)
    assert combinations_of(take(backlog, 12)) == [1, 1, 2, 2, 0, 0]
    assert backlog.pop(MANY_SLOTS) == []


def test_equally_long_combinations_take_turns():
    backlog, _ = backlog_of(PAIRS, trials=3)
    for cell, _ in take(backlog, 6):
        backlog.learn(cell, 10.0 + cell / 100)

    assert combinations_of(take(backlog, 12)) == [0, 1, 2, 0, 1, 2]


def test_a_combination_that_still_runs_goes_before_those_that_it_has_outlasted():
    backlog, _ = backlog_of(PAIRS, trials=3)
    take(backlog, 6)
    for cell in (0, 1, 2, 3, 4):
        backlog.learn(cell, 1.0 if cell == 4 else 10.0)
    backlog.watch([(5, 40.0)])

    assert combinations_of(take(backlog, 4)) == [2, 2]


def test_the_seed_fixes_the_order():
    orders = [take(backlog_of(PAIRS, 5, seed=seed)[0], 30) for seed in (1, 1, 2)]

    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_learned_each_trial_comes_once_and_the_work_adds_up(seed):
    random = Random(seed)
    backlog, known = backlog_of([(0, 1), (2,), (3, 4, 5), (6,)], 6, random.choice([None, 9.0]))
    left = {(cell, repetition) for cell in range(7) for repetition in range(1, 7)}
    while left:
        if random.random() < 0.2:
            trial = (random.randrange(7), random.randint(1, 6))
            assert backlog.strike(*trial) == (trial in left)
            left.discard(trial)
        else:
            for trial in backlog.pop(random.choice([1, MANY_SLOTS])):
                left.remove(trial)
        if random.random() < 0.5:
            backlog.learn(random.randrange(7), random.lognormvariate(2, 2))
        backlog.watch((random.randrange(7), random.lognormvariate(2, 2)) for _ in range(2))

        each_s = [known.of_cell(cell) for cell, _ in left]
        assert backlog.count == len(left)
        assert backlog.work_s == (None if None in each_s else pytest.approx(sum(each_s), abs=1e-6))
    assert backlog.pop(MANY_SLOTS) == []


@pytest.mark.parametrize("seed", range(5))
def test_variants_take_turns_at_each_place_in_a_block(seed):
    order = [cell for cell, _ in take(backlog_of([(0, 1, 2)], 6, seed=seed)[0], 18)]
    for place in range(3):
        assert sorted(order[place::3]) == [0, 0, 1, 1, 2, 2]


def test_a_block_keeps_one_slot_until_that_would_leave_others_idle():
    backlog, _ = backlog_of([(0, 1)], trials=4)
    assert [len(backlog.pop(most_slots=2)) for _ in range(5)] == [2, 2, 2, 1, 1]


def test_a_block_that_would_outlast_all_other_work_is_spread_over_slots():
    backlog, _ = backlog_of(PAIRS, trials=2)
    for cell, _ in take(backlog, 6):
        backlog.learn(cell, [500.0, 5.0, 5.0][cell // 2])
    assert [len(backlog.pop(most_slots=2)) for _ in range(3)] == [1, 1, 2]
