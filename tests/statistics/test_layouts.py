"""The paired test on made-up layouts."""

from itertools import count, cycle
from random import Random

import pytest
from msgspec.structs import replace

from dispatcher.planning.layouts import layout_of_block, pairs_per_layout
from dispatcher.statistics.layout_spread import LayoutSpread
from tests.statistics.pairs import FAILED, row, run, summary


def two_modes(random):
    return random.choice([1.0, 1.3])


def in_layouts(seed, draw=two_modes, *, ratio=1.0, serves=1, noise=0.015, fault=lambda n: 1):
    random, speeds = Random(seed), {}
    for n in count(1):
        layout = layout_of_block(n, serves)
        a, b = speeds.setdefault(layout, (draw(random), draw(random)))
        values = (each * random.lognormvariate(0, noise) for each in (a * ratio * fault(n), b))
        yield [replace(row(each), layout=layout, repetition=n) for each in values]


def failing(pairs, side, period):
    for pair in pairs:
        if not (own := pair[side]).repetition % period:
            pair[side] = replace(FAILED, layout=own.layout, repetition=own.repetition)
        yield pair


def gate(pairs, **changes):
    return run(pairs, **{"gate": True, "min_pairs": 30, **changes}).gate


def test_a_sensitive_program_passes_unchanged_and_fails_with_more_work():
    assert {gate(in_layouts(seed)) for seed in range(15)} == {"pass"}
    assert {gate(in_layouts(seed, ratio=1.1)) for seed in range(15)} == {"fail"}


def test_a_better_best_layout_seldom_fails_a_gate_if_the_mean_is_the_same():
    """Two hot functions in one file, with 16 more unused bytes between them in the baseline."""

    def pairs(seed):
        sides = cycle([(24.3, 20.2, 20.1, 24.2), (18.5, 21.0, 19.3, 29.8)])
        return in_layouts(seed, lambda random: random.choice(next(sides)))

    gates = [gate(pairs(seed)) for seed in range(12)]
    assert gates.count("fail") <= 2 and gates.count("pass") > 6


def test_an_insensitive_program_takes_hardly_more_pairs_than_as_built():
    for ratio, pairs, layouts in ((1.0, 30, 24), (1.2, 10, 8)):
        steady = in_layouts(1, lambda _: 1.0, ratio=ratio, noise=0.005)
        found = summary(steady, gate=True, min_pairs=30)
        assert (found.pairs, found.layouts, len(found.differences)) == (pairs, layouts, layouts)


def test_pairs_that_share_a_layout_are_one_piece_of_evidence():
    def false_verdicts(change, most):
        runs = (in_layouts(s, lambda r: r.lognormvariate(0, 0.1), serves=10) for s in range(30))
        changed = (([change(a), change(b)] for a, b in pairs) for pairs in runs)
        return sum(bool(run(pairs, threshold=0.0, max_pairs=most).decisions) for pairs in changed)

    assert false_verdicts(lambda each: each, 17) <= 1
    assert false_verdicts(lambda each: replace(each, layout=None), 100) > 10


def test_max_trials_bounds_the_values_and_not_the_pairs():
    found = summary(in_layouts(1), threshold=0.001, max_pairs=25)
    assert found.verdict == "undecided"
    assert len(found.differences) == 25 < found.layouts < found.pairs


def test_the_mean_of_layouts_hides_no_fault_that_strikes_some_runs():
    for fault in (lambda n: 10 if n % 10 == 7 else 1, lambda n: 1.5 if n % 3 == 0 else 1):
        assert "pass" not in {gate(in_layouts(s, fault=fault), max_pairs=60) for s in range(4)}
    assert gate(failing(in_layouts(1), 0, 9), max_pairs=60) == "undecided"


def test_a_rare_failure_does_not_speak_for_all_pairs_of_its_layout():
    slower = in_layouts(1, lambda _: 1.0, ratio=1.03, serves=10)
    found = summary(failing(slower, 1, 11), threshold=0.01, max_pairs=40)
    assert found.ratio.value == pytest.approx(1.03, abs=0.01)
    assert found.lopsided


@pytest.mark.parametrize("side", [0, 1])
def test_a_side_that_always_fails_loses_over_layouts(side):
    assert summary(failing(in_layouts(1, serves=10), side, 1)).verdict == ("worse", "better")[side]


def test_a_flaky_baseline_does_not_let_a_slower_variant_pass():
    gates = [gate(failing(in_layouts(seed, ratio=1.07), 1, 6), max_pairs=60) for seed in range(10)]
    assert "pass" not in gates


def test_raising_max_trials_keeps_the_values_that_were_read():
    def values(seed, most):
        pairs = in_layouts(seed, lambda r: r.choice([1.0, 1.0, 1.15]), ratio=1.04)
        return summary(pairs, gate=True, min_pairs=30, max_pairs=most).differences

    for seed in range(6):
        fewer = values(seed, 40)
        assert values(seed, 400)[: len(fewer)] == fewer


def test_a_side_with_no_layouts_is_never_compared_with_the_mean_of_several():
    one_sided = ([a, replace(b, layout=None)] for a, b in in_layouts(1))
    found = summary(one_sided, threshold=0.001, max_pairs=40)
    assert found.layouts == len(found.differences)


def test_values_of_zero_or_less_give_a_difference():
    shifted = (
        [replace(each, metrics={"x": each.metrics["x"] - 1.0}) for each in pair]
        for pair in in_layouts(1, lambda _: 1.0, ratio=1.5)
    )
    assert summary(shifted).difference.value == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("serves", [1, 2, 7])
def test_a_layout_is_numbered_by_the_last_repetition_that_runs_it(serves):
    last = {layout_of_block(n, serves): n for n in range(1, 81)}
    assert all(layout == n for layout, n in last.items())
    assert sum(layout <= 10 for layout in last) == 8


def test_slow_links_serve_more_pairs():
    served = [pairs_per_layout(link_s, 1.0) for link_s in (0.0, 0.4, 1.0, 4.0, 600.0)]
    assert served == [1, 1, 2, 5, 10]


@pytest.mark.parametrize(("by_layout", "by_noise"), [(0.1, 0.01), (0.0, 0.05)])
def test_the_spread_of_layouts_is_told_from_noise(by_layout, by_noise):
    random, spread = Random(1), LayoutSpread()
    for _ in range(200):
        own = random.gauss(0, by_layout * 2**0.5)
        spread.add([own + random.gauss(0, by_noise * 2**0.5) for _ in range(2)])
    least, most = spread.bounds()
    assert least == pytest.approx(by_layout, abs=0.02)
    assert most == pytest.approx(max(by_layout, by_noise), rel=0.2)


def test_noise_that_comes_in_bursts_is_not_blamed_on_layouts():
    random, blamed = Random(2), 0
    for _ in range(500):
        spread = LayoutSpread()
        for layout in range(24):
            spread.add(
                [
                    random.gauss(0, 0.02) + random.choice([-0.6, 0.6] + [0] * 10)
                    for _ in range(1 + (layout % 4 == 3))
                ]
            )
        blamed += spread.bounds()[0] > 0
    assert blamed <= 2
