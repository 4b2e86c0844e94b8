import pytest

from dispatcher.planning.estimates import Estimates


def test_nothing_is_guessed_before_a_trial_ends():
    known = Estimates(2, hint_s=None)
    known.watch([(0, 30.0), ("build", 30.0)])

    assert (known.of_cell(0), known.of_cell(1), known.of_kind("build")) == (None, None, None)


@pytest.mark.parametrize("hint_s", [None, 1.0, 1000.0])
def test_ended_trials_replace_the_hint(hint_s):
    known = Estimates(3, hint_s)
    assert known.of_cell(0) == hint_s

    for cell, seconds in [(0, 10.0), (0, 30.0), (1, 60.0)]:
        known.learn_cell(cell, seconds)

    assert [known.of_cell(cell) for cell in range(3)] == [20.0, 60.0, 40.0]


def test_a_hint_that_is_too_short_gives_way_before_any_trial_ends():
    known = Estimates(2, hint_s=10.0)
    known.watch([(0, 5.0)])
    assert known.of_cell(1) == 10.0

    known.watch([(0, 100.0)])
    assert known.of_cell(0) == known.of_cell(1) > 100.0


def test_a_running_cell_is_expected_to_be_like_those_that_outlasted_it():
    known = Estimates(5, hint_s=None)
    for cell, seconds in enumerate([1.0, 100.0, 300.0]):
        known.learn_cell(cell, seconds)
    known.watch([(3, 50.0)])

    assert known.of_cell(3) == 200.0
    assert known.of_cell(4) == pytest.approx((1 + 100 + 300 + 200) / 4)


def test_one_early_crash_does_not_make_a_cell_look_short():
    known = Estimates(1, hint_s=None)
    known.learn_cell(0, 0.1)
    known.learn_kind("child", 0.1)
    known.watch([(0, 600.0)] * 9 + [("child", 600.0)] * 9)

    assert known.of_cell(0) > 600.0
    assert known.of_kind("child") > 600.0


def test_a_lost_trial_still_says_how_long_its_cell_is_at_least():
    known = Estimates(2, hint_s=None)
    known.learn_cell(0, 1.0)
    known.watch([(1, 500.0)])
    known.watch([])

    assert known.of_cell(1) > 500.0
