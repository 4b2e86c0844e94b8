"""`trials: auto` on real processes. Trials give their own `cost`, so no verdict rests on time."""

import json
from collections import Counter, defaultdict

import pytest

import dispatcher as package
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU
from tests.support.waiting import wait_until

COST = """printf '{"cost": %d}' "${v#*-}" """
PLAIN = {"command": ["true"], "measure": COST, "metrics": {"cost": "lower"}, "trials": "auto"}
# Above and below the baseline in turn, so that it stays undecided.
UNCLEAR = """printf '{"cost": %d}' "$((100 + (${v#*-} - 100) * (TRIAL_REPETITION % 2 * 2 - 1)))" """


def write(lab, *variants, **keys):
    lab.write(**PLAIN | {"matrix": {"v": ["old-100", *variants]}} | keys)


def comparisons(lab):
    report = json.loads(dispatcher("report", lab.name, "--json").stdout)
    return {(each["a"], *each["where"].values()): each for each in report["comparisons"]}


def blocks(lab):
    found = defaultdict(list)
    for row in lab.rows():
        found[row["params"].get("n"), row["repetition"]].append(row)
    return found


def test_it_stops_when_it_knows_and_running_again_changes_nothing(lab):
    write(lab, "slow-150", "fast-50", "same-100", command=MARK)
    lab.run()
    found = comparisons(lab)
    assert {key: (each["b"], each["verdict"]) for key, each in found.items()} == {
        ("slow-150",): ("old-100", "worse"),
        ("fast-50",): ("old-100", "better"),
        ("same-100",): ("old-100", "within threshold"),
    }
    assert [found[v,]["pairs"] for v in ("slow-150", "fast-50", "same-100")] == [10, 14, 10]
    ran = len(lab.lines())
    assert 48 <= ran <= 56  # how many blocks go out rests on a forecast
    for rows in blocks(lab).values():
        assert len({(row["host"], *row["cpus"], row["launch"]) for row in rows}) == 1
    assert len({tuple(row["params"]["v"] for row in rows) for rows in blocks(lab).values()}) > 1
    assert lab.status()["comparisons"]["decided"] == 3

    lab.run()
    assert (len(lab.lines()), comparisons(lab)) == (ran, found)
    assert "running" not in dispatcher("logs", lab.name).stdout


@pytest.mark.parametrize(
    ("keys", "variant", "gate", "exit_status"),
    [
        ({}, "new-100", "pass", 0),
        ({}, "new-110", "fail", 4),
        ({"command": '[ "$v" = old-100 ]'}, "crashes-1", "fail", 4),
        ({"build": [{"per": ["v"], "command": '[ "$v" = old-100 ]'}]}, "broken-1", "fail", 4),
        ({"command": '[ "$v" = old-100 ] || sleep 600', "timeout": "1s"}, "hangs-1", "fail", 4),
        ({"command": ["false"]}, "new-100", "undecided", 1),
        ({"max_trials": 3}, "new-110", "undecided", 5),
        ({"metrics": {"misspelt": "lower"}}, "new-110", "undecided", 5),
    ],
)
def test_the_gate_gives_the_exit_status(lab, keys, variant, gate, exit_status):
    write(lab, variant, **{"gate": True, "threshold": "5%", "min_trials": 3} | keys)
    lab.run(exit_status=exit_status)
    assert [each["gate"] for each in comparisons(lab).values()] == [gate]
    assert lab.status()["comparisons"]["gate"] == gate
    assert len(lab.rows()) <= 2 * (10 + 1)  # a round is of two blocks by then, so one may be spare


def test_a_gate_watches_the_time_unless_it_is_ignored(lab):
    keys = {"gate": True, "min_trials": 12, "command": '[ "$v" = old-100 ] || sleep 0.3'}
    write(lab, "slow-100", **keys | {"min_trials": 100})
    assert "The gate failed on wall_s of slow-100" in lab.run(exit_status=4).stdout

    write(lab, "slow-100", **keys, metrics={"cost": "lower", "wall_s": "ignore"})
    assert "Not judged: wall_s" in lab.run().stdout


def test_a_run_grows_by_max_trials_a_combination_and_a_variant(lab):
    def counts():
        return Counter((row["params"]["v"], row["params"]["n"]) for row in lab.rows())

    def run(variants, combinations, max_trials):
        matrix = {"v": ["old-100", *variants], "n": combinations}
        lab.write(**PLAIN, matrix=matrix, max_trials=max_trials)
        lab.run()
        return comparisons(lab)

    assert run(["a-150"], [1], 5)["a-150", "1"]["verdict"] == "undecided"
    first = run(["a-150"], [1], 50)["a-150", "1"]
    assert (first["verdict"], counts()["a-150", "1"]) == ("worse", 8)

    grown = run(["a-150", "b-50"], [1, 2], 50)
    assert (grown["a-150", "1"]["pairs"], counts()["a-150", "1"]) == (8, 8)
    assert grown["a-150", "1"]["ratio_ci"] == first["ratio_ci"]
    assert [grown["b-50", n]["verdict"] for n in "12"] == ["better", "better"]
    assert counts()["old-100", "1"] == 8 + counts()["b-50", "1"]
    assert all(len({row["launch"] for row in rows}) == 1 for rows in blocks(lab).values())


def test_a_decided_variant_leaves_its_blocks(lab):
    measure = f"case $v in slow-*) {COST};; *) {UNCLEAR};; esac"
    write(lab, "slow-150", "unclear-120", measure=measure, max_trials=40)
    lab.run()
    counts = Counter(row["params"]["v"] for row in lab.rows())
    assert counts["old-100"] == counts["unclear-120"] == 40
    assert counts["slow-150"] <= comparisons(lab)["slow-150",]["pairs"] + 2


def test_a_pause_in_mid_block_runs_the_whole_block_again(lab):
    second_waits = f'[ "$(wc -l < "$SYNC/starts")" != 2 ] || {HOLD}'
    write(lab, "new-150", command=f"{MARK}; {second_waits}", max_trials=2)
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(2)
    package.Run(lab.name).pause()
    wait_until(lambda: lab.status()["lost_attempts"] == 1)
    package.Run(lab.name).resume()
    assert run.wait(60) == 0
    assert [(row["attempts"], row["paused_s"]) for row in blocks(lab)[None, 1]] == [(2, 0)] * 2
    assert sorted(Counter(lab.lines()).values()) == [1, 1, 2, 2]


def test_a_retry_runs_the_whole_block_again(lab):
    write(
        lab,
        "new-150",
        command=f'{MARK}; [ "$(wc -l < "$SYNC/starts")" != 2 ]',
        retries=1,
        max_trials=1,
    )
    lab.run()
    assert [(row["state"], row["attempts"]) for row in lab.rows()] == [("done", 2)] * 2
    assert sorted(row["retried_failures"] for row in lab.rows()) == [0, 1]
    assert len(lab.lines()) == 4
    assert "not counted: its block failed" in dispatcher("logs", lab.name).stdout


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"trials": 20}, "trials changed from auto to 20"),
        ({"baseline": "new-150"}, "baseline changed"),
        ({"max_trials": 1}, "max_trials fell"),
    ],
)
def test_a_change_that_would_break_the_pairs_is_refused(lab, change, named):
    write(lab, "new-150", max_trials=2)
    lab.run()
    write(lab, "new-150", **{"max_trials": 2} | change)
    assert named in lab.run(exit_status=2).stderr


def test_plan_gives_the_least_and_the_most(lab):
    write(lab, "new-150", expected_duration="10s")
    plan = json.loads(dispatcher("plan", lab.file, "--json").stdout)
    assert (plan["least_trials"], plan["trials"]) == (16, 400)
    assert 5 * plan["least_forecast"]["finish_s"] < plan["forecast"]["finish_s"]
    assert "16 to 400 trials" in dispatcher("plan", lab.file).stdout


@pytest.mark.parametrize(("keys", "needed"), [({"trials": 4}, 6), ({"max_trials": 4}, 10)])
def test_plan_says_how_many_repetitions_any_verdict_takes(lab, keys, needed):
    lab.write(**PLAIN | keys, matrix={"v": ["a", "b", "c"], "target": [1, 2]})
    said = dispatcher("plan", lab.file).stdout
    assert f"No verdict is possible with so few repetitions: it takes at least {needed}." in said


def test_a_combination_may_bring_a_new_axis(lab):
    write(lab, "new-100", gate=True, min_trials=8)
    lab.run()
    write(
        lab,
        "new-100",
        gate=True,
        min_trials=8,
        include=[{"v": v, "o": 1} for v in ("old-100", "new-100")],
    )
    assert "The gate passed" in lab.run().stdout
    assert comparisons(lab).keys() == {("new-100", ""), ("new-100", "1")}
