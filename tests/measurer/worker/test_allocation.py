"""What a worker makes of its Slurm job's time and CPUs."""

import pytest

from measurer.errors import Unfit
from measurer.shared.messages import Abandoned
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import BuildTask, TrialTask
from measurer.worker.allocation import TIME_IS_UP, Allocation
from measurer.worker.slurm_job import SlurmJob, cpus_of, parse_job

HOUR = 3600.0
CUT = Abandoned(task="t", attempt="1-a", cause="preempted", detail=TIME_IS_UP)


def allocation(**recipe):
    """It begins at 0, and its trials must end by 3,480 s."""
    made = Allocation(Recipe(experiment="e", **recipe), HOUR, 0.0, 0.0)
    made.watch(0.0, in_touch=True, paused=False)
    return made


def trial(expected_s=0.0, cell="a", **more):
    params = {"x": cell}
    return TrialTask(
        id="t", number=1, params=params, repetition=1, seed=0, expected_s=expected_s, **more
    )


def test_a_task_starts_only_with_time_to_spare_but_a_new_job_tries_any():
    assert allocation().fits([trial(1000)], 0, 2200)
    assert not allocation().fits([trial(1000)], 0, 2300)
    assert allocation().fits([trial()], 0, 3470)
    assert allocation().fits([trial(10 * HOUR)], 0, 59)


def test_a_block_starts_only_if_all_its_trials_fit():
    tasks = [trial(500, keeps_job=True), trial(500), trial(5000)]
    assert allocation().fits(tasks, 0, 2200)
    assert not allocation().fits(tasks, 0, 2300)
    assert allocation().fits(tasks, 1, 2800)


def test_a_worker_knows_the_length_of_what_it_has_just_run():
    job = allocation()
    job.learn(trial(), 1000)
    assert not job.fits([trial()], 0, 2300)
    assert job.fits([trial(cell="b")], 0, 2300)


def test_a_checkpoint_lets_a_trial_span_jobs_but_not_a_build():
    job = allocation(checkpoint=("state",), max_total_time_s=10 * HOUR)
    assert job.fits([trial(10 * HOUR)], 0, 3000)
    assert job.explained(CUT, trial(), 1.0, waited=False) == CUT
    assert not job.fits([BuildTask(id="b", number=1, params={}, step=0, expected_s=900)], 0, 3000)
    with pytest.raises(Unfit, match="has 3420 s for a trial"):
        allocation(max_total_time_s=HOUR)


def test_only_a_trial_that_had_the_whole_job_to_itself_never_fits():
    job = allocation()
    assert job.explained(CUT, trial(), 1.0, waited=False).never_fits
    assert not job.explained(CUT, trial(), 1.0, waited=True).never_fits
    late = job.explained(CUT, trial(), 3000.0, waited=False)
    assert (late.never_fits, late.outlasted_s) == (False, 480.0)
    job.watch(2000.0, in_touch=True, paused=True)
    assert not job.explained(CUT, trial(), 1.0, waited=False).never_fits


def test_slurms_description_of_a_job_is_read():
    text = "RunTime=00:01:02 TimeLimit=2-04:00:00 TimeMin=N/A\n Nodes=n1 CPU_IDs=0-1,4 Mem=0"
    assert parse_job(text) == SlurmJob(52 * HOUR, 62, frozenset({0, 1, 4}))
    assert parse_job("RunTime=00:00:00 TimeLimit=UNLIMITED").limit_s is None


@pytest.mark.parametrize(
    ("allowed", "count", "ids", "expected"),
    [
        ({1, 5}, 2, {2, 3}, {1, 5}),  # bound by Slurm
        ({1, 5}, 1, {1}, {1, 5}),  # likewise, where a core counts as one CPU
        (range(8), 2, {2, 3}, {1, 5}),  # not bound
        (range(8), 4, None, {0, 4, 1, 5}),
        (range(8), 8, range(8), set(range(8))),
    ],
)
def test_a_job_gets_its_own_cpus_of_four_cores_with_two_threads(allowed, count, ids, expected):
    job = SlurmJob(cpu_ids=ids and frozenset(ids))
    assert cpus_of(job, count, frozenset(allowed), 8, lambda cpu: (0, cpu % 4)) == expected
