import pytest

from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.statistics.failures import build_failed, machine_failed, variant_failed
from measurer.shared.messages import Abandoned, Captured, Ended, Spawned
from measurer.shared.results import Outcome
from tests.loop.driver import Driver

CLOUD = {"local_experiment": False, "on_demand_fallback": 1.0}


def test_of_two_starts_of_one_trial_only_the_first_counts():
    driver = Driver()
    trial = driver.take()
    assert driver.start(trial, attempt="1-a")
    assert not driver.start(trial, attempt="1-b")
    assert not driver.start(trial, 2)
    for attempt, wall_s in (("1-b", 9.0), ("1-a", 1.0), ("1-a", 2.0)):
        driver.send(Ended, trial, attempt, outcome=Outcome(wall_s=wall_s))
    assert [row.wall_s for row in driver.rows()] == [1.0]
    assert driver.work.is_complete


def test_a_lost_attempt_can_neither_end_nor_start_again():
    driver = Driver()
    trial = driver.take()
    driver.start(trial)
    driver.work.counting.lose_all_on("vm", "silent", "")
    driver.send(Ended, trial, outcome=Outcome())
    assert driver.rows() == []
    assert not driver.start(trial)
    assert driver.work.tasks.describe(driver.take()).number == 2


def test_a_successor_offers_only_what_has_neither_ended_nor_started():
    first = Driver(trials=3)
    first.run(first.take())
    first.start(running := first.take())
    first.rows()
    second = Driver(first.store, trials=3)
    assert second.take().endswith("-3")
    assert second.take() is None
    second.send(Ended, running, outcome=Outcome())
    counts = second.work.counts()
    assert (counts.done, counts.running, counts.pending) == (2, 0, 1)


def test_builds_go_first_in_the_order_of_their_steps_and_a_failed_one_fails_its_trials():
    steps = [{"command": "shared"}, {"command": "own", "per": ["v"]}]
    driver = Driver(matrix={"v": ["a"]}, build=steps)
    shared = driver.take()
    assert driver.take() is None
    driver.run(shared, archive="shared.tar")
    own = driver.take()
    assert driver.work.tasks.describe(own).builds == ("shared.tar",)
    driver.run(own, failure="exit code 2")
    assert driver.work.counting.fail_if_unbuilt(driver.take())
    assert [row.reason for row in driver.rows()] == ["build 2 v=a failed: exit code 2"]
    assert all(map(build_failed, driver.rows()))


def test_an_arm_build_that_loses_its_machines_is_no_fault_of_the_variant():
    arm = {"local_experiment": False, "runner_machine_type": ["t2a-standard-4"]}
    driver = Driver(build=[{"command": "one"}, {"command": "two"}], max_lost_attempts=1, **arm)
    assert driver.start(driver.take())
    driver.work.counting.lose_all_on("vm", "preempted", "")
    while task := driver.take():
        assert driver.work.counting.fail_if_unbuilt(task)

    (row,) = driver.rows()

    assert row.reason.startswith("build 1 for arm64 failed: lost 1 times")
    assert row.cause == "build_lost" and machine_failed(row)
    assert not variant_failed(row) and not build_failed(row)


def test_a_result_waits_for_its_snapshots_which_are_measured_one_at_a_time():
    driver = Driver(snapshot=["corpus"], measure="count")
    driver.start(trial := driver.take())
    for index in (0, 0, 1):
        driver.send(Captured, trial, index=index, time_s=index + 1.0, archive=f"{index}.tar")
    driver.send(Ended, trial, outcome=Outcome())
    for edges, state in ((5, None), (8, "state-5")):
        assert driver.rows() == []
        assert (driver.work.counts().running, driver.work.awaiting_measurement()) == (0, 1)
        measurement = driver.take()
        assert driver.take() is None
        assert kind_of(measurement) is Kind.MEASUREMENT
        assert driver.work.tasks.describe(measurement).state == state
        driver.run(measurement, measured={"edges": edges}, archive=f"state-{edges}")
    [row] = driver.rows()
    assert [snapshot.metrics["edges"] for snapshot in row.snapshots] == [5, 8]


def preempted_twice(**keys):
    driver = Driver(**keys)
    trial = driver.take()
    for number in (1, 2):
        driver.start(trial, number)
        driver.send(Abandoned, trial, f"{number}-a", cause="preempted")
    return driver, trial


def test_a_trial_that_spot_vms_keep_losing_moves_and_its_child_follows():
    driver, trial = preempted_twice(**CLOUD)
    assert (driver.take("main"), driver.take("fallback")) == (None, trial)
    driver.start(trial, 3)
    driver.send(Spawned, trial, "3-a", child="child-1", params={})
    assert (driver.take("main"), driver.take("fallback")) == (None, "child-1")


@pytest.mark.parametrize("change", [{"on_demand_fallback": 0.0}, {"preemptible_runners": False}])
def test_a_moved_trial_still_runs_once_the_file_has_no_fallback(change):
    driver, trial = preempted_twice(**CLOUD)
    driver.rows()
    assert Driver(driver.store, **CLOUD | change).take("main") == trial


def test_a_trial_that_outlasts_a_job_asks_for_more_time_and_fails_once_it_has_had_it_all():
    driver = Driver()
    driver.start(trial := driver.take())
    driver.send(Abandoned, trial, cause="preempted", outlasted_s=100.0)
    assert driver.work.waiting.needed_s(trial) == 200.0
    driver.start(driver.take(), 2, attempt="2-a")
    driver.send(Abandoned, trial, "2-a", cause="preempted", detail="too long", never_fits=True)
    assert [(row.state, row.reason) for row in driver.rows()] == [("failed", "too long")]
