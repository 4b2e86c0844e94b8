from dispatcher.statistics.failures import machine_failed
from dispatcher.store.ledger.records import Decided, Lost
from dispatcher.store.ledger.segments import Listing
from measurer.shared.messages import Ended, Started
from measurer.shared.results import Host, Outcome
from tests.loop.driver import Driver

AUTO = {
    "matrix": {"v": ["old", "new"]},
    "compare": "v",
    "trials": "auto",
    "baseline": "old",
    "threshold": 0.05,
    "max_trials": 50,
}


def begin(driver, block=None):
    task = driver.work.tasks.describe(block or driver.take())
    trials = tuple(trial.id for trial in task.trials)
    event = Started(
        task=task.id, attempt=f"{task.number}-a", number=task.number, at=0, trials=trials
    )
    assert driver.work.counting.start(event, "worker", Host(name="vm"))
    return task


def end(driver, task, new_s=2.0):
    ends = {t.id: Outcome(wall_s=new_s if t.params["v"] == "new" else 1.0) for t in task.trials}
    driver.send(Ended, task.id, f"{task.number}-a", outcome=Outcome(trials=ends))


def stored(driver, kind):
    driver.work.ledger.commit()
    return [record for record in Listing.of(driver.store).records() if isinstance(record, kind)]


def test_at_first_only_the_blocks_that_any_verdict_takes_are_handed_out():
    driver = Driver(**AUTO)
    assert [block.rpartition("-")[2] for block in iter(driver.take, None)] == list("12345678")


def test_nothing_is_read_past_a_block_that_has_not_ended_also_after_a_restart():
    driver = Driver(**AUTO)
    first, *others = (begin(driver) for _ in range(8))
    for task in others:
        end(driver, task)
    assert (stored(driver, Decided), driver.take()) == ([], None)

    successor = Driver(driver.store, **AUTO)
    assert (successor.work.is_complete, successor.take()) == (False, None)
    end(successor, first)
    assert [each.decision.verdict for each in stored(successor, Decided)] == ["worse"]
    assert successor.work.is_complete


def test_a_lost_block_keeps_its_number_and_gets_an_order_of_its_own():
    driver, orders = Driver(**AUTO), set()
    for _ in range(20):
        task = begin(driver)
        assert task.id.endswith("-1")
        orders.add(tuple(trial.params["v"] for trial in task.trials))
        driver.work.counting.lose_all_on("vm", "preempted", "")
    assert len(orders) == 2


def test_a_block_that_is_lost_too_often_is_no_failure_of_its_variants():
    driver = Driver(**AUTO, max_lost_attempts=1)
    begin(driver)
    driver.work.counting.lose_all_on("vm", "preempted", "")
    assert [machine_failed(row) for row in driver.rows()] == [True, True]


def test_a_block_that_turns_out_needless_is_ended_and_is_no_lost_attempt():
    driver = Driver(**AUTO)
    tasks = [begin(driver) for _ in range(8)]
    ninth = begin(driver, tasks[0].id.removesuffix("1") + "9")
    for task in (*tasks, ninth):
        end(driver, task)
    assert [(lost.task, lost.cause) for lost in stored(driver, Lost)] == [(ninth.id, "unneeded")]
    assert (len(driver.rows()), driver.work.ledger.state.lost_attempts) == (16, 0)


def test_another_threshold_reads_the_stored_pairs_anew():
    driver = Driver(**AUTO)
    for _ in range(8):
        end(driver, begin(driver), new_s=1.03)
    driver.rows()
    stricter = Driver(driver.store, **AUTO | {"threshold": 0.01})
    verdicts = [each.decision.verdict for each in stored(stricter, Decided)]
    assert (verdicts, stricter.work.is_complete) == (["within threshold", "worse"], True)
