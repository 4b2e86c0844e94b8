"""The test of one metric: its formula, its error rate, and the values that could mislead it."""

from collections import Counter
from itertools import chain, count, cycle, islice, repeat
from math import inf, log, log1p, sin
from random import Random
from statistics import median

import pytest

from dispatcher.statistics.sequential.evidence import least_pairs
from tests.statistics.pairs import FAILED, LOST, noisy, outcome, run, summary


def ever_reached(differences, side, point, comparisons):
    products = dict.fromkeys((0.04, 0.15, 0.35, 0.65, 0.95), 1.0)
    for i, difference in enumerate(differences, 1):
        if i <= 4:
            score = (difference > point) - (difference < point)
        else:
            earlier = differences[: max(k for k in (4, 8, 16, 32, 64) if k < i)]
            middle = median(earlier)
            scale = median(abs(each - middle) for each in earlier)
            score = max(-1, min(1, (difference - point) / scale))
        products = {w: product * (1 + w * side * score) for w, product in products.items()}
        if sum(products.values()) / 5 >= 2 * comparisons / 0.05:
            return True
    return False


def by_the_formula(differences, comparisons, gate):
    for n in range(1, len(differences) + 1):

        def shown(side, point, n=n):
            return ever_reached(differences[:n], side, point, comparisons)

        if gate:
            has_reached = median(differences[:n]) >= log1p(0.05)
            if has_reached and shown(1, log1p(0.025)):
                return "fail", n
            may_pass = not has_reached and n >= least_pairs(comparisons)
            if may_pass and ever_reached(differences[:n], -1, log1p(0.05), 0.5):  # evidence of 20
                return "pass", n
        elif shown(1, -log1p(0.05)) and shown(-1, log1p(0.05)):
            return "within threshold", n
        elif shown(1, 0) or shown(-1, 0):
            return "worse" if shown(1, 0) else "better", n
    return "undecided", len(differences)


@pytest.mark.parametrize("seed", range(40))
def test_decisions_and_intervals_follow_the_formula(seed):
    random = Random(seed)
    ratio, comparisons = random.choice((0.9, 0.97, 1, 1.03, 1.1)), random.choice((1, 40))
    pairs = list(islice(noisy(random, ratio), 60))
    differences = [log(a / b) for a, b in pairs]
    found = summary(pairs, candidates=comparisons, gate=seed % 2 == 1)

    expected = by_the_formula(differences, comparisons, gate=seed % 2 == 1)
    assert (found.gate or found.verdict, found.pairs) == expected
    assert found.ratio.interval[0] <= found.ratio.value <= found.ratio.interval[1]
    for side, end in zip((1, -1), map(log, found.ratio.interval), strict=True):
        assert ever_reached(differences[: found.pairs], side, end - side * 1e-8, comparisons)
        assert not ever_reached(differences[: found.pairs], side, end + side * 1e-8, comparisons)
    if found.verdict != "within threshold":
        assert (found.p_adjusted <= 0.05) == (found.verdict != "undecided")


def test_the_least_pairs_are_what_a_clear_effect_takes():
    for comparisons, pairs in ((1, 8), (10, 12), (100, 15), (1000, 19)):
        assert least_pairs(comparisons) == pairs
        assert run(repeat((2, 1)), candidates=comparisons).pairs == pairs


def drifting(random):
    level = 1.0
    for block in count():
        level = random.choice((1.0, 1.4)) if random.random() < 0.1 else level
        # The second to run is 1% slower, and the order is shuffled.
        times = [
            level * (2 + sin(block / 9)) * k * random.lognormvariate(0, 0.01) for k in (1, 1.01)
        ]
        yield random.sample(times, 2)


def each_side(draw):
    return lambda random: ((draw(random), draw(random)) for _ in count())


NO_DIFFERENCE = {
    "drift": drifting,
    "heavy tails": each_side(lambda random: random.paretovariate(0.8)),
    "unequal noise": lambda r: (
        (r.lognormvariate(0, 0.25), r.lognormvariate(0, 0.05)) for _ in count()
    ),
    "coarse ties": each_side(lambda random: random.choice((10, 10, 20))),
    "around zero": each_side(lambda random: random.gauss(0.5, 1)),
    "a rare zero": each_side(lambda random: 0 if random.random() < 0.05 else random.random()),
    "failures": each_side(lambda random: FAILED if random.random() < 0.2 else random.random()),
}


@pytest.mark.parametrize("noise", NO_DIFFERENCE)
def test_false_verdicts_are_rare(noise):
    outcomes = Counter(
        outcome(NO_DIFFERENCE[noise](Random(seed)), threshold=0.001, max_pairs=80)
        for seed in range(160)
    )
    assert outcomes["better"] + outcomes["worse"] <= 160 * 0.05


def test_a_gate_stops_a_slowdown_of_its_threshold_and_passes_none():
    def gates(ratio):
        return Counter(outcome(noisy(Random(seed), ratio), gate=True) for seed in range(200))

    assert gates(1.0) == {"pass": 200}
    assert gates(1.05)["pass"] <= 10
    assert gates(1.075) == {"fail": 200}


@pytest.mark.parametrize("noise", NO_DIFFERENCE)
@pytest.mark.parametrize("ratio", [1, 1.02, 3])
def test_swapping_the_sides_or_the_direction_mirrors_the_result(noise, ratio):
    drawn = islice(NO_DIFFERENCE[noise](Random(1)), 40)
    pairs = [(a if a is FAILED else a * ratio, b) for a, b in drawn]
    plain = summary(pairs)
    swapped = summary((b, a) for a, b in pairs)
    higher = summary(pairs, directions={"x": "higher"})

    opposite = {"better": "worse", "worse": "better"}.get(plain.verdict, plain.verdict)
    assert (swapped.verdict, swapped.pairs) == (opposite, plain.pairs)
    assert swapped.p_value == plain.p_value
    if plain.ratio:
        assert 1 / swapped.ratio.value == pytest.approx(plain.ratio.value)
        assert 1 / swapped.ratio.interval[1] == pytest.approx(plain.ratio.interval[0])
    else:
        assert -swapped.difference.interval[1] == pytest.approx(plain.difference.interval[0])
    if noise != "failures":  # which lose in either direction
        assert (higher.verdict, higher.pairs) == (opposite, plain.pairs)
        effect, same = plain.ratio or plain.difference, higher.ratio or higher.difference
        assert same.interval == pytest.approx(effect.interval)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (1000, 1000, "within threshold"),
        (1001, 1000, "within threshold"),
        (10**12 + 1, 10**12, "within threshold"),
        (1100, 1000, "worse"),
        (1e299, 1e-299, "worse"),
        (0, 0, "within threshold"),
        (1, 0, "worse"),
        (-1001, -1000, "within threshold"),
        (-1100, -1000, "better"),
        (-1, 1, "better"),
    ],
)
def test_constants_close_at_once(a, b, verdict):
    found = summary(repeat((a, b)))
    assert (found.verdict, found.pairs) == (verdict, 8)
    effect, value = (found.ratio, a / b) if min(a, b) > 0 else (found.difference, a - b)
    assert (effect.value, *effect.interval) == pytest.approx((value,) * 3)
    assert not effect.changed and not effect.overall_outside


def test_identical_values_are_exactly_equal_even_under_a_threshold_of_zero():
    found = summary(repeat((7, 7)), threshold=0)
    assert (found.verdict, found.ratio.interval, found.p_value) == ("within threshold", (1, 1), 1)


def test_ties_of_a_coarse_clock_do_not_hide_a_difference():
    pairs = [(10, 10), (10, 10), (10, 10), (10, 10), (20, 10)]
    assert outcome(cycle(pairs)) == "worse"
    assert outcome(cycle(pairs), gate=True) == "undecided"  # the median pair is level
    assert outcome(cycle([(0, 0), (0, 0), (0, 0), (3, 0)]), gate=True) == "undecided"


def test_a_late_zero_keeps_the_evidence_and_gives_a_difference():
    found = summary(chain(repeat((12, 10), 7), [(2, 0)], repeat((12, 10))))
    assert (found.verdict, found.pairs, found.ratio) == ("worse", 8, None)
    assert found.difference.interval == (2, 2)


def test_the_interval_of_a_difference_holds_the_truth():
    def shifted(random):
        return ((random.gauss(0.5, 1), random.gauss(0, 1)) for _ in range(30))

    effects = [summary(shifted(Random(seed))).difference for seed in range(40)]
    assert sum(each.interval[0] <= 0.5 <= each.interval[1] for each in effects) >= 38


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_a_failure_loses_its_pair(better):
    found = summary(repeat((FAILED, 1)), directions={"x": better}, gate=True)
    assert (found.verdict, found.gate, found.failed_a, found.ratio) == ("worse", "fail", 8, None)
    assert outcome(repeat((1, FAILED)), directions={"x": better}) == "better"


def test_a_quick_variant_that_mostly_gives_up_is_worse():
    found = summary(cycle([(0.1, 1), (FAILED, 1), (FAILED, 1), (FAILED, 1)]))
    assert (found.verdict, found.lopsided, found.ratio.value) == ("worse", True, None)


def test_failures_of_both_sides_or_of_the_machine_say_nothing():
    found = summary(chain([(FAILED, FAILED), (LOST, 1), (1, LOST)], repeat((1, 1))))
    assert (found.verdict, found.pairs, found.measured) == ("within threshold", 11, 8)
    assert (found.failed_a, found.failed_b, found.lost) == (1, 1, 2)


@pytest.mark.parametrize("gap", [FAILED, None, "text", True, {}])
def test_nothing_passes_while_failures_or_missing_values_are_lopsided(gap):
    pairs = [(gap, 1), *[(1, 1)] * 19]
    assert outcome(cycle(pairs), gate=True) == "undecided"
    assert outcome(cycle(pairs)) != "within threshold"
    assert outcome((b, a) for a, b in cycle(pairs)) != "within threshold"
    assert outcome(((b, a) for a, b in cycle(pairs)), gate=True) == "pass"


def test_a_stray_failure_only_delays_a_pass():
    found = summary(chain([(FAILED, 1)], repeat((1, 1))), gate=True, min_pairs=30)
    assert (found.gate, found.pairs) == ("pass", 80)


def test_a_variant_cannot_win_by_giving_only_its_good_values():
    found = summary(cycle([(1, 2), (None, 2)]))
    assert (found.verdict, found.missing_a, found.failed_a) == ("undecided", 100, 0)
    assert found.ratio.interval == (0, inf)


def test_a_changed_effect_has_no_interval_and_does_not_pass():
    # The failure holds the gate open while the effect turns round.
    pairs = chain([(FAILED, 100)], repeat((101, 100), 8), repeat((90, 100)))
    found = summary(pairs, gate=True)
    assert (found.verdict, found.gate) == ("undecided", "undecided")
    assert found.ratio.changed and found.ratio.interval is None


def test_rare_slow_runs_are_flagged():
    found = summary(chain([(1.9, 1)], noisy(Random(0), sigma=0.005)))
    assert found.verdict == "within threshold"
    assert found.ratio.overall_outside and found.ratio.overall > 1.05
    assert not summary(noisy(Random(0))).ratio.overall_outside


@pytest.mark.parametrize(
    ("a", "verdict", "gate"),
    [(100, "within threshold", "pass"), (150, "worse", "fail"), (50, "better", "undecided")],
)
def test_no_gate_passes_on_an_assumed_direction(a, verdict, gate):
    candidate = run(repeat((a, 100)), directions={}, instrumented=True, gate=True)
    (found,) = candidate.summaries()
    assert (found.verdict, found.gate, found.pairs) == (verdict, gate, 8)
    assert found.metric.assumed and candidate.gate == gate


def test_a_gate_asks_for_no_more_than_min_trials_against_a_baseline_that_fails():
    assert run([(1.0, FAILED)] * 8, gate=True, min_pairs=30).need() == (22, 22)


def test_raising_min_trials_reopens_a_gate_whose_baseline_failed_at_first():
    pairs = [(1.0, FAILED)] * 16 + [(1.0, 1.0)] * 84
    closed = run(pairs, gate=True, min_pairs=30)
    assert (closed.gate, closed.pairs) == ("undecided", 30)
    assert run(pairs, closed.decisions, gate=True, min_pairs=60).gate == "pass"
