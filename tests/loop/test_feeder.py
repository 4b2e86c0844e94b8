import pytest

from dispatcher.fleets.pace import CLOUD_PACE, LOCAL_PACE
from dispatcher.loop.workers.feeder import VANISHED_AFTER_S, Feeder
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from tests.loop.driver import Driver


def fed(**keys):
    bus, work = MemoryBus(VirtualClock()), Driver(**keys).work
    feeder = Feeder(bus, work, "job", most_slots=1, job_s=0.75)
    feeder.feed("main", slots=1, free_slots=1)
    return feeder, bus


def test_only_a_short_window_of_long_trials_is_queued():
    _, bus = fed(trials=1000, expected_duration=60)
    assert len(bus.queued("main")) == 2


def test_a_job_that_is_in_neither_the_queue_nor_a_heartbeat_is_offered_again():
    feeder, bus = fed(trials=1)
    bus.clear("main")
    for now, jobs in ((100.0, 0), (100.1 + VANISHED_AFTER_S, 1)):
        feeder.sweep(now)
        feeder.feed("main", slots=1, free_slots=1)
        assert len(bus.queued("main")) == jobs


def test_a_held_job_is_left_alone_until_its_worker_gives_it_back():
    feeder, bus = fed(trials=1)
    held = bus.queued("main")
    bus.clear("main")
    for holding, jobs in ((held, 0), ((), 1)):
        feeder.note_holding("worker", holding)
        feeder.sweep(0.0)
        feeder.sweep(100.0)
        feeder.feed("main", slots=1, free_slots=1)
        assert len(bus.queued("main")) == jobs


@pytest.mark.parametrize(("trial_s", "jobs", "tasks"), [(0.1, 2, 16), (0.3, 4, 4)])
def test_short_trials_share_a_job_and_longer_ones_do_not(trial_s, jobs, tasks):
    feeder, bus = fed(trials=1000, expected_duration=trial_s)
    assert (len(bus.queued("main")), feeder.queued_tasks) == (jobs, tasks)


@pytest.mark.parametrize(("chars", "tasks"), [(1, 1024), (100_000, 40)])
def test_a_job_of_very_short_trials_is_bounded_in_number_and_in_size(chars, tasks):
    feeder, bus = fed(matrix={"v": ["x" * chars]}, trials=100_000, expected_duration=0.0001)
    assert feeder.queued_tasks == tasks * len(bus.queued("main")) > 0


def test_the_trials_of_a_cell_that_may_be_slow_are_spread_over_jobs():
    driver = Driver(matrix={"v": ["a"], "n": [*"abcdefghijkl"]}, compare="v", trials=11)
    slow, *quick = [driver.take() for _ in range(12)]
    for task in quick:
        driver.run(task, wall_s=0.001)
    bus, jobs = MemoryBus(VirtualClock()), {}
    bus.enqueue = lambda lane, fresh: jobs.update(fresh)

    Feeder(bus, driver.work, "job", most_slots=2, job_s=1.5).feed("main", slots=2, free_slots=1)

    cell = slow.removesuffix("1")
    held = [sum(task.id.startswith(cell) for task in tasks) for tasks in jobs.values()]
    assert (sum(held), max(held)) == (10, 2)
    assert max(map(len, jobs.values())) > 10


def test_local_ticks_slow_down_only_while_the_queue_is_sure_to_last():
    usual = (LOCAL_PACE.tick_s, LOCAL_PACE.idle_s)
    for heartbeats_per_s in (0, 40, 800):
        assert LOCAL_PACE.next_tick(heartbeats_per_s, 1000, 2) == (LOCAL_PACE.stocked_tick_s, 0)
        assert LOCAL_PACE.next_tick(heartbeats_per_s, 3, 2) == usual
    assert LOCAL_PACE.next_tick(800, 100, 2) == LOCAL_PACE.next_tick(0, 100, 64) == usual
    assert CLOUD_PACE.next_tick(800, 1000, 2) == (CLOUD_PACE.tick_s, CLOUD_PACE.idle_s)


def test_with_an_empty_queue_a_local_loop_answers_at_once_unless_heartbeats_pour_in():
    assert LOCAL_PACE.next_tick(20, 0, 2).gap_s == LOCAL_PACE.empty_tick_s
    assert LOCAL_PACE.next_tick(800, 0, 2).gap_s == LOCAL_PACE.tick_s
    assert CLOUD_PACE.next_tick(20, 0, 2).gap_s == CLOUD_PACE.tick_s
