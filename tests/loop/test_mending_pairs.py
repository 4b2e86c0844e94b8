"""Under `trials: auto`, a value that only failed is corrected and runs as a new one."""

import pytest

from dispatcher.reporting.stored.logs import Logs
from dispatcher.store.manifest import write_manifest
from dispatcher.store.resuming.continuing import continuation, reopen
from measurer.shared.messages import Ended
from measurer.shared.results import Outcome
from tests.loop.driver import Driver
from tests.loop.test_blocks import AUTO, begin

SECONDS = {"old": 2.0, "new": 1.0, "other": 4.0}


def finish(driver, broken=None):
    while block := driver.take():
        task = begin(driver, block)
        ends = {
            trial.id: Outcome(failure="exit code 1")
            if broken in trial.params.values()
            else Outcome(wall_s=SECONDS[trial.params["v"]])
            for trial in task.trials
        }
        driver.send(Ended, task.id, f"{task.number}-a", outcome=Outcome(trials=ends))
    assert driver.work.is_complete
    return driver.rows()


@pytest.mark.parametrize(("axis", "value"), [("v", "new"), ("file", "b")])
def test_the_failures_of_a_corrected_value_leave_no_row_and_no_decision(axis, value):
    def keys(flag):
        matrix = {"v": list(SECONDS), "file": ["a", "b"]}
        return AUTO | {"matrix": matrix, "settings": {axis: {value: {"env": {"FLAG": flag}}}}}

    first = Driver(**keys("-marhc"))
    kept = [row for row in finish(first, broken=value) if row.state == "done"]
    corrected = Driver(**keys("-march")).manifest.experiment
    way = continuation(first.manifest, corrected, {}, first.store, retry_failed=False)
    assert way.mends
    reopen(first.store, way)

    second = Driver(first.store, **keys("-march"))
    rows = finish(second)
    assert rows[: len(kept)] == kept and {row.state for row in rows} == {"done"}
    assert len({row.trial for row in rows}) == len(rows)
    decisions = second.work.ledger.state.decisions
    assert sorted((d.params["file"], d.params["v"], d.decision.verdict) for d in decisions) == [
        ("a", "new", "better"),
        ("a", "other", "worse"),
        ("b", "new", "better"),
        ("b", "other", "worse"),
    ]
    assert Driver(first.store, **keys("-march")).work.is_complete
    write_manifest(first.store, second.manifest)
    logs = Logs(first.store)
    assert not any(map(logs.explains_a_failure, logs.attempts()))
