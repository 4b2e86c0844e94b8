"""Tasks of different widths on a real worker with two cores."""

import pytest
from msgspec.structs import replace

from measurer.shared.cores import allowed_cpus, read_cores
from measurer.shared.messages import Ended, Started
from measurer.shared.tasks import TaskSettings
from tests.measurer.stand_in import trial
from tests.support.waiting import wait_until

CPUS = tuple(core.cpu for core in read_cores(allowed_cpus()))[:2]
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two physical cores")
HELD = 'echo > "$SHARED/$TRIAL_ID"; until [ -e "$SHARED/go" ]; do sleep 0.02; done'


def start(boss):
    boss.start("--cpus", ",".join(map(str, CPUS)), command=HELD, cores_by_type={"": (1, 2)})


def wide(name):
    return replace(trial(name), settings=TaskSettings(cores=2), width=2)


def hold_a_wide_job(boss):
    boss.submit(trial("first"))
    boss.line("first")
    job = boss.submit(wide("wide"))
    wait_until(lambda: job in boss.heartbeats[-1].jobs)
    return job


def test_narrow_trials_do_not_pass_a_wide_one_that_waits(boss):
    start(boss)
    hold_a_wide_job(boss)
    boss.submit(trial("later"))
    boss.await_heartbeats(2)
    boss.touch("go")
    assert len(boss.outcome("later").cpus) == 1 and boss.outcome("wide").cpus == CPUS
    order = [(type(event), event.task) for event in boss.events]
    assert order == [(kind, t) for t in ("first", "wide", "later") for kind in (Started, Ended)]


def test_a_pause_gives_a_waiting_job_back_and_a_wide_trial_resumes_on_its_cores(boss):
    start(boss)
    job = hold_a_wide_job(boss)
    assert job not in boss.enforce(paused=True).jobs
    boss.enforce(paused=False)
    boss.touch("go")
    boss.outcome("first")
    (boss.shared / "go").unlink()
    boss.submit(wide("again"))
    boss.line("again")
    assert [each.width for each in boss.enforce(paused=True).running] == [2]
    boss.enforce(paused=False, cpus=CPUS[:1])  # too few, so it stays
    boss.touch("go")
    assert boss.outcome("again").cpus == CPUS and not boss.all(Started, "wide")
