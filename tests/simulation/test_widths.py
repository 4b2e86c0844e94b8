"""Trials of different widths on one VM."""

from dataclasses import replace

import pytest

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
