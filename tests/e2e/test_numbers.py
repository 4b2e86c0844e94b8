"""What a file says decides what its workers measure, and what they run again."""

import pytest

from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK


@pytest.mark.parametrize(("keys", "attempts"), [({}, 2), ({"max_total_time": 600}, 1)])
def test_a_paused_trial_runs_again_only_where_time_is_compared(lab, keys, attempts):
    matrix = {"tool": ["old", "new"]}
    lab.write(command=f"{MARK}; {HOLD}", matrix=matrix, compare="tool", trials=1, **keys)
    run = lab.start()
    lab.wait_for_starts(1)

    dispatcher("pause", "lab")
    dispatcher("resume", "lab")
    lab.open_gate()

    assert run.wait(120) == 0
    assert max(row["attempts"] for row in lab.rows()) == attempts
    assert any(row["paused_s"] for row in lab.rows()) == (attempts == 1)
    assert {row["peak_memory_bytes"] for row in lab.rows()} == {None}


def test_naming_either_metric_of_memory_has_the_whole_tree_measured(lab):
    lab.write(command="true", setup="sleep 600 &", metrics={"max_rss_bytes": "lower"})
    lab.run()

    (row,) = lab.rows()
    assert row["peak_memory_bytes"] >= row["max_rss_bytes"] and row["had_server"]
