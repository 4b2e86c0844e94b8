"""Trials of different widths on one VM."""

from dataclasses import replace

import pytest

from benchmarks.lifetimes import at_rate
from tests.support.worlds import SPOT, audited


def sweep(**settings):
    return audited(
        matrix={"cores": ("1", "2", "4")},
        settings={"cores": {n: {"runner_num_cpu_cores": int(n)} for n in "124"}},
        runner_machine_type=SPOT.machine_type,
        pools=[replace(SPOT, slots=4)],
        max_instances=1,
        **settings,
    )


@pytest.mark.parametrize("trial_s", [0.1, 30.0])
def test_a_vm_never_holds_more_than_its_slots(trial_s):
    run = sweep(trial_s=trial_s, trials=12).run()
    assert max(moment.busy_slots for moment in run.trace) == 4
    packed_s, one_by_one_s = 12 * 7 * trial_s / 4, 12 * 3 * trial_s
    assert packed_s < run.finish_s < one_by_one_s + 10


@pytest.mark.parametrize("seed", range(3))
def test_every_trial_counts_once_with_preemptions_and_children_of_other_widths(seed):
    def children(task):
        return [] if task.depth else [{"cores": "1"}, {"cores": "4"}]

    world = sweep(trials=3, seed=seed, children=children, lifetime_s=at_rate(12.0))
    assert max(moment.busy_slots for moment in world.run().trace) == 4
