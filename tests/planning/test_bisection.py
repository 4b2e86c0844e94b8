"""The search, on made-up histories. Each commit is a function that gives a row."""

from random import Random

import pytest

from benchmarks.bisect import History, search
from dispatcher.config.model import Revision
from dispatcher.planning.bisection import Bisection
from dispatcher.reporting.text.bisections import Finding
from dispatcher.revisions.between import Line
from dispatcher.statistics.sequential.bisect_steps import step_for
from dispatcher.statistics.sequential.decisions import Rule
from measurer.shared.causes import Cause
from measurer.shared.results import Row

RULE = Rule(threshold=0.02, max_pairs=200, directions={"rate": "higher", "wall_s": "lower"})
CAUSES = {"broken": Cause.BUILD, "crash": Cause.EXIT_CODE}


def row(value):
    known = {"trial": "", "params": {}, "repetition": 0, "attempts": int(value != "broken")}
    if isinstance(value, str):
        return Row(state="failed", cause=CAUSES[value], **known)
    metrics = value if isinstance(value, dict) else {}
    return Row(state="done", wall_s=1.0 if metrics else value, metrics=metrics, **known)


def bisect(
    *combinations, most=200, metric=None, is_unbroken=True, before_step=None, may_undo=lambda _: ()
):
    """A commit is its value, or a function that gives one. Returns the JSON, and the text."""
    count = len(combinations[0])
    bisection = Bisection(count, len(combinations), metric, 0.02, most, may_undo)
    while question := bisection.question:
        if before_step:
            before_step(question)
        steps = [step_for(question.plan, RULE) for _ in question.combinations]
        for step, index in zip(steps, question.combinations, strict=True):
            commits = [combinations[index][at] for at in question.commits]
            while step.is_open:
                assert 0 < step.need().surely <= most - len(step.blocks)
                step.add([row(each() if callable(each) else each) for each in commits])
        bisection.take(steps)
    line = Line([Revision(commit=str(at)) for at in range(count)], is_unbroken)
    finding = Finding("name", bisection, line, [{"n": str(n)} for n in range(len(combinations))])
    return finding.as_json(), "\n".join(finding.lines())


@pytest.mark.parametrize(("count", "at"), [(n, at) for n in (2, 3, 6) for at in range(1, n)])
def test_a_step_is_found_wherever_it_is(count, at):
    found, text = bisect([1.0] * at + [1.5] * (count - at))
    assert (found["culprit"], found["range"]) == (str(at), [str(at - 1), str(at)])
    assert (found["ratio"], found["ratio_ci"], found["explains"]) == (1.5, (1.5, 1.5), "all")
    assert f"The first bad commit is {at}\n" in text


@pytest.mark.parametrize(
    ("history", "culprit", "ends", "said"),
    [
        ([1, 1, 1], None, "02", "is not worse"),
        ([2, 3, 1], None, "02", "is not worse"),
        ([1, 1, 1.005], None, "02", "is not worse"),
        ([1, 1, "broken"], None, "02", "does not build"),
        (["crash"] * 3, None, "02", "no pair of values"),
        ([1, 1, "broken", "broken", 1, 2], "5", "45", "Stepped past: 2 and 3"),
        ([1, 1, "crash", 1, 2], "4", "34", "Stepped past: 2"),
        ([1, 1, "broken", 2, 2], None, "13", "No commit within the range"),
        ([1, 1, 1, "crash", "crash"], "3", "23", "worse by failing, in 20 of 20 pairs"),
        ([1, 1.1, 1.1, 1.5, 1.5], "3", "23", "explains only a part"),
        ([1, 1.1, 1.1, 1.5, 1.5], "3", "23", "A bad commit is 3"),
        ([1, 0.5, 0.5, 2, 2], "3", "23", "ratio of 4.00"),
        ([1, 0.5, 0.5, 1.1, 1.1], "3", "23", "The first bad commit is 3"),
        ([1, 2, 2, 1.8, 1.8], "1", "01", "The first bad commit is 1"),
        ([1, 2, 2, 1, 1.1], None, "04", "last left  1\nAgainst"),
        ([1, *[1.02] * 4, 1.028, 1.035, 1.042, 1.049], None, "08", "spread over many commits"),
    ],
)
def test_what_it_says_of_a_history(history, culprit, ends, said):
    found, text = bisect(history)
    assert (found["culprit"], found["range"]) == (culprit, list(ends))
    assert said in text


def test_a_commit_that_only_crashes_now_and_then_is_not_blamed():
    random = Random(1)

    def flaky():
        return random.choice((1, 1, "crash"))

    assert bisect([1, 1, flaky, 1, 1.1])[0]["culprit"] == "4"


def test_it_follows_the_metric_and_combination_that_got_worst():
    steady, small = [{"rate": 9}] * 4, [{"rate": rate} for rate in (9, 8, 8, 8)]
    found, _ = bisect(steady, small, [{"rate": rate} for rate in (8, 8, 4, 4)])
    assert (found["culprit"], found["metric"], found["where"]) == ("2", "rate", {"n": "2"})
    assert found["ratio"] == 0.5
    assert bisect(small, metric="wall_s")[0]["culprit"] is None


def test_values_of_zero_have_a_difference_and_no_ratio():
    found, text = bisect([{"rate": rate} for rate in (3, 3, 0)])
    assert (found["culprit"], found["ratio"], found["difference"]) == ("2", None, -3)
    assert "differs by -3" in text


def test_a_gradual_change_gets_a_range():
    random = Random(2)
    history = [lambda at=at: 1.004**at * random.lognormvariate(0, 0.03) for at in range(65)]
    found, text = bisect(history, most=40)
    low, high = map(int, found["range"])
    assert found["culprit"] is None
    assert 1 < high - low < 64
    assert "max_trials" in text


def test_on_noise_a_reverted_commit_is_not_named():
    random = Random(4)
    costs = [1] * 20 + [1.5] * 20 + [1] * 15 + [1.1] * 10
    history = [lambda cost=cost: cost * random.lognormvariate(0, 0.04) for cost in costs]
    for _ in range(5):
        found, _ = bisect(history)
        assert (found["culprit"], found["last_left"], found["range"]) == (None, "20", ["0", "64"])


@pytest.mark.parametrize(
    ("tenth", "again", "culprit"), [(1, 1.5, "13"), (1, 1.2, "13"), (1.5, 1.5, "3")]
)
def test_a_later_commit_that_is_good_again_moves_the_search_past_it(tenth, again, culprit):
    history = [1] * 3 + [1.5] * 7 + [tenth] + [1.5 if tenth == 1.5 else 1] * 2 + [again] * 4
    found, _ = bisect(history, may_undo=lambda at: [each for each in (5, 10) if each > at])
    assert found["culprit"] == culprit


def test_a_halving_that_erred_is_done_again():
    asked = []

    def middle():
        return 2 if len(asked) == 2 else 1

    found, _ = bisect([1, 1, middle, 1, 2], before_step=lambda each: asked.append(each.commits))
    assert asked[1:4] == [(0, 2, 4), (0, 1, 2), (0, 2, 4)]
    assert found["culprit"] == "4"


def test_the_commit_at_which_two_lines_part_is_never_blamed():
    assert bisect([1, 2, 2], is_unbroken=False)[0]["culprit"] is None
    assert bisect([1, 1, 2], is_unbroken=False)[0]["culprit"] == "2"


def test_on_noise_it_finds_a_step_and_none_where_there_is_none():
    random = Random(3)
    noise = [random.lognormvariate(0, 0.035) for _ in range(5000)]
    for seed in range(10):
        history = History(noise, 64, 0.1, seed)
        assert search(history).range == (history.culprit - 1, history.culprit)
        assert search(History(noise, 64, 0.0, seed)).last_left is None


@pytest.mark.parametrize(("later", "better"), [(0.6, "higher"), (0.99, "lower")])
def test_a_metric_with_no_known_direction_is_followed_either_way(later, better):
    found, _ = bisect([{"accuracy": each} for each in (0.9, 0.9, later, later)], metric="accuracy")
    assert (found["culprit"], found["better"], found["better_is_guessed"]) == ("2", better, True)


def test_the_metric_may_have_the_name_that_tables_show():
    history = [
        {"BenchmarkA (x.com/m) ns/op": a, "BenchmarkB (x.com/m) ns/op": b}
        for a, b in ((1.0, 1.0), (2.0, 1.0), (2.0, 1.5), (2.0, 1.5))
    ]
    assert bisect(history, metric="BenchmarkB ns/op")[0]["culprit"] == "2"
