"""Faults that similar tools are known for. Every run here is also under the audit."""

from collections import Counter
from random import Random

import msgspec
import pytest

from dispatcher.run.end import record_end
from dispatcher.simulation.scenario import Stockout
from dispatcher.store.ledger import records
from dispatcher.store.status import read_status
from measurer.shared.messages import Ended
from measurer.shared.recipe import PROTOCOL, Refusal
from measurer.shared.tasks import TrialTask
from tests.support.worlds import OTHER_ZONE, SPOT, STANDARD, audited


def stored(world, kind):
    return [record for record in world.audit.records if isinstance(record, kind)]


def rows(world):
    return [result.row for result in world.audit.results.values()]


def attempts(world):
    """Each running attempt, and the VM that it is on."""
    return [(a, w.host.name) for w in world.workers() for a in w.state.attempts.values()]


def wait_for_attempts(world, count=1):
    assert world.run_until(lambda: len(world.audit.state.running) >= count, world.now + 600)
    return list(world.audit.state.running.values())


def finish(world, state="finished"):
    status = world.run().status
    assert status.state == state, status.reason
    return status


def test_a_trial_that_always_dies_fails_and_the_run_ends():
    world = audited(trials=10, retries=2, fails=lambda task: task.repetition == 4)
    status = finish(world)
    assert (status.trials.done, status.trials.failed, status.exit_status) == (9, 1, 1)
    [failed] = [row for row in rows(world) if row.state == "failed"]
    assert (failed.reason, failed.attempts) == ("exit code 1", 3)


def test_vms_that_vanish_are_noticed_and_their_trials_run_again():
    world = audited(200, trials=4)
    victims = wait_for_attempts(world, 4)[:2]
    world.clock.sleep(30)
    for began in victims:
        world.fleet.vanish(began.host.name)
    assert world.run_until(lambda: len(stored(world, records.Lost)) == 2, world.now + 10)
    assert finish(world).trials.done == 4
    assert {row.trial for row in rows(world) if row.attempts == 2} == {b.task for b in victims}


def test_a_vm_that_vanishes_between_two_calls_is_replaced_once():
    world = audited(trials=1)
    delete, vanished = world.fleet.delete, []

    def delete_too_late(pool, names):
        vanished.extend(names)
        world.fleet.vanish(*names)
        delete(pool, names)

    world.fleet.delete = delete_too_late
    [began] = wait_for_attempts(world)
    world.fleet.preempt(began.host.name)
    assert finish(world).trials.done == 1
    assert set(vanished) == {began.host.name}
    assert len(world.fleet.history) == 2


@pytest.mark.parametrize("notice", [True, False])
def test_preemptions_and_failures_are_counted_apart(notice):
    world = audited(matrix={"t": ("A", "B")}, fails=lambda task: task.params["t"] == "B")
    for number in (1, 2, 3):

        def hosts(number=number):
            found = attempts(world)
            return [vm for a, vm in found if (a.task.params["t"], a.task.number) == ("A", number)]

        assert world.run_until(hosts, world.now + 600)
        world.clock.sleep(2)
        world.fleet.preempt(hosts()[0], notice=notice)
    finish(world)
    found = {row.params["t"]: (row.state, row.attempts, row.lost_attempts) for row in rows(world)}
    assert found == {"A": ("done", 4, 3), "B": ("failed", 1, 0)}


@pytest.mark.parametrize("lifetime_s", [2, 15], ids=["while booting", "while working"])
def test_trials_move_to_standard_vms_when_every_spot_vm_is_preempted(lifetime_s):
    world = audited(
        trials=3, on_demand_fallback=1.0, pools=[SPOT, STANDARD], lifetime_s=lambda _: lifetime_s
    )
    assert finish(world).trials.done == 3
    standard = {vm.listed.name for vm in world.fleet.history if vm.listed.pool == STANDARD}
    assert all(row.host in standard and row.lost_attempts <= 2 for row in rows(world))


@pytest.mark.parametrize("lifetime_s", [2, 15], ids=["while booting", "while working"])
def test_without_fallback_endless_preemption_meets_a_stated_limit(lifetime_s):
    world = audited(
        trials=3, max_lost_attempts=4, pools=[SPOT, STANDARD], lifetime_s=lambda _: lifetime_s
    )
    status = world.run().status
    assert status.exit_status != 0
    assert all("the limit" in why for why in [r.reason for r in rows(world)] or [status.reason])
    assert {vm.listed.pool for vm in world.fleet.history} == {SPOT}


def test_twenty_preemptions_in_a_row_are_no_broken_fleet():
    lifetimes = iter([15] * 20)
    world = audited(trials=2, max_instances=1, lifetime_s=lambda _: next(lifetimes, 9999))
    status = finish(world)
    assert (status.trials.done, status.preemptions) == (2, 20)


def test_workers_that_never_come_up_are_a_broken_fleet():
    world = audited(trials=10, max_instances=2, boots=False, boot_timeout=60)
    status = finish(world, "stopped")
    assert "3 workers in a row failed" in status.reason
    assert "the worker did not start" in status.reason
    assert len(world.fleet.history) <= 4


def test_workers_that_powered_off_during_an_outage_are_no_broken_fleet():
    world = audited(trials=4, orphan_s=20)
    world.bus.is_up = False
    world.clock.at(60, lambda: setattr(world.bus, "is_up", True))
    assert finish(world).trials.done == 4
    assert len(world.fleet.history) > 4


def test_vms_that_vanish_while_nothing_can_be_listed_are_no_broken_fleet():
    world = audited(trials=4)
    assert world.run_until(lambda: len(world.workers()) == 4)
    world.clock.sleep(0.01)
    world.out_until["fleet"] = world.now + 100
    for name in list(world.fleet.vms):
        world.fleet.vanish(name)
    assert finish(world).trials.done == 4


def test_a_killed_workers_trial_returns_without_waiting_for_its_time_limit():
    world = audited(23 * 3600, max_total_time=23 * 3600)
    wait_for_attempts(world)
    world.workers()[0].kill()
    assert world.run_until(lambda: len(stored(world, records.Began)) == 2, world.now + 90)
    assert [loss.cause for loss in stored(world, records.Lost)] == ["silent"]


def test_a_job_whose_worker_stopped_as_it_took_it_yields_one_result():
    world = audited()
    assert world.run_until(world.workers)
    [worker] = world.workers()
    worker.take = lambda job, tasks: world.fleet.power_off(worker.host.name)
    finish(world)
    assert worker.has_exited
    assert [(row.state, row.attempts) for row in rows(world)] == [("done", 1)]


def test_a_job_that_reaches_its_worker_8_s_late_yields_one_result():
    world = audited(60)
    assert world.run_until(world.workers)
    [worker] = world.workers()
    take, late = worker.take, []
    worker.take = lambda job, tasks: take(job, tasks) if late else late.append((job, tasks))
    assert world.run_until(lambda: late)
    world.clock.sleep(8)
    assert stored(world, records.Began), "it was offered again meanwhile"
    take(*late[0])
    finish(world)
    assert [(row.state, row.attempts) for row in rows(world)] == [("done", 1)]


def test_a_stale_job_for_a_finished_trial_changes_nothing():
    world = audited(trials=2, max_instances=1)
    assert world.run_until(lambda: rows(world))
    [first] = rows(world)
    stale = TrialTask(id=first.trial, number=2, params={}, repetition=first.repetition, seed=1)
    world.workers()[0].take("stale", [stale])
    world.clock.sleep(3)
    assert first.trial not in [attempt.task.id for attempt, _ in attempts(world)]
    finish(world)
    assert rows(world)[0] == first
    assert [row.attempts for row in rows(world)] == [1, 1]


def test_a_worker_presumed_dead_cannot_commit():
    world = audited(trials=2)
    world.fleet.delete = lambda pool, names: None  # so that it lives to finish
    stale = wait_for_attempts(world)[0]
    worker = world.fleet.vms[stale.host.name].worker
    worker.freeze(True)
    assert world.run_until(lambda: stored(world, records.Lost))
    worker.obey = lambda orders: None
    worker.freeze(False)
    world.clock.sleep(31)
    assert stale.attempt in [e.attempt for e in worker.unacknowledged if isinstance(e, Ended)]
    del worker.obey
    finish(world)
    row = world.audit.results[stale.task].row
    assert (row.attempts, row.lost_attempts) == (2, 1)
    assert stale.attempt not in row.folder


def test_a_new_worker_under_an_old_name_takes_its_place():
    world = audited(max_instances=1)
    [began] = wait_for_attempts(world)
    world.fleet.start_worker(world.fleet.vms[began.host.name])
    assert world.run_until(lambda: len(stored(world, records.Began)) == 2, world.now + 10)
    assert finish(world).trials.done == 1
    assert max(sampled.sample.slots for sampled in stored(world, records.Sampled)) == 1
    assert len(world.fleet.history) == 1


def test_a_dead_workers_late_report_does_not_shut_out_its_successor():
    world = audited(100, max_instances=1)
    [began] = wait_for_attempts(world)
    vm = world.fleet.vms[began.host.name]
    vm.worker.beat(0.0)
    late = world.bus.receive(0.0)[-1]
    world.fleet.start_worker(vm)
    world.kill_dispatchers()
    assert world.run_until(lambda: len(stored(world, records.Began)) == 2)
    world.bus.publish(late)
    assert finish(world).trials.done == 1
    assert len(world.fleet.history) == 1


@pytest.mark.parametrize("keeps_data", [True, False])
def test_pause_and_stop_take_effect_after_redis_restarts(keeps_data):
    world = audited(100, trials=4, max_instances=2)
    wait_for_attempts(world, 2)
    world.bus.is_up = False
    world.clock.sleep(20)
    world.bus.is_up = True
    if not keeps_data:
        world.bus.wipe()
    world.request(paused=True)
    assert world.run_until(lambda: read_status(world.store).state == "paused", world.now + 10)
    clocks = [attempt.time_s(world.now) for attempt, _ in attempts(world)]
    world.clock.sleep(200)
    assert [attempt.time_s(world.now) for attempt, _ in attempts(world)] == clocks
    assert (len(clocks), stored(world, records.Lost)) == (2, [])
    world.request(stop=True)
    assert finish(world, "stopped").reason == "stopped on request"
    world.run_again()
    assert finish(world).trials.done == 4


def test_a_stockout_moves_the_run_to_the_other_zone():
    world = audited(trials=4, pools=[SPOT, OTHER_ZONE], stockouts=[Stockout(SPOT.zone, 0, 9999)])
    assert world.run().finish_s < 150
    assert {row.zone for row in rows(world)} == {OTHER_ZONE.zone}


def test_a_stockout_in_the_only_zone_backs_off_and_says_why():
    world = audited(stockouts=[Stockout(SPOT.zone, 0, 900)])
    world.clock.sleep(899)
    assert "stockout: region-a" in read_status(world.store).notes[0]
    assert 3 <= sum(vm.stage == "requested" for vm in stored(world, records.VmChanged)) <= 8
    assert world.run().finish_s < 900 + 240 + 60


def test_a_quota_leaves_the_run_to_the_vms_that_it_allows():
    world = audited(200, trials=6, quota=2)
    status = finish(world)
    assert status.trials.done == 6
    assert status.notes == ("quota: region allows no more VMs",)


def test_preempted_attempts_are_listed_and_their_partial_data_is_left_out():
    world = audited(100, trials=20, max_instances=20, snapshot=("c",), snapshot_period=30)
    victims = wait_for_attempts(world, 20)[:5]
    world.clock.sleep(70)
    for began in victims:
        world.fleet.preempt(began.host.name)
    finish(world)
    assert (len(rows(world)), sum(row.attempts for row in rows(world))) == (20, 25)
    assert len(stored(world, records.SnapshotStored)) == 20 * 4 + 5 * 2
    for result in world.audit.results.values():
        assert [snapshot.time_s for snapshot in result.row.snapshots] == [30, 60, 90, 100]
        assert all(name.startswith(result.row.folder) for name in result.snapshot_archives)


def test_a_trial_goes_on_from_its_checkpoint():
    world = audited(100, snapshot=("c",), checkpoint=("c",), measure="m", snapshot_period=30)
    [began] = wait_for_attempts(world)
    world.clock.sleep(70)
    world.fleet.preempt(began.host.name)
    finish(world)
    [result] = world.audit.results.values()
    assert result.row.restored
    assert [began.attempt in name for name in result.snapshot_archives] == [1, 1, 0, 0]


def test_parents_that_wait_for_children_do_not_block_the_only_slot():
    world = audited(trials=2, max_instances=1, children=lambda t: [{"n": "1"}] * 2 * (t.depth < 2))
    assert finish(world).trials.done == 2 * (1 + 2 + 4)


def test_a_child_on_standard_vms_has_its_new_build_made_there():
    world = audited(
        matrix={"n": ("0",)},
        build=[{"command": "make", "per": ["n"]}],
        max_instances=1,
        on_demand_fallback=1.0,
        pools=[SPOT, STANDARD],
        lifetime_s=lambda _: 15,
        children=lambda task: [] if task.depth else [{"n": "1"}],
    )
    assert finish(world).trials.done == 2


def test_a_vm_that_came_and_went_unseen_is_in_the_estimate():
    world = audited(100)
    world.clock.at(0.5, lambda: world.fleet.vanish(*world.fleet.vms))
    assert finish(world).estimated_spend_usd >= world.cost_usd() - 1e-6
    assert len(world.fleet.history) == 2


def test_variants_run_side_by_side_in_an_order_that_the_seed_fixes():
    def order(seed):
        world = audited(3, seed=seed, matrix={"v": ("A", "B")}, trials=10, max_instances=1)
        finish(world)
        return [
            (r.repetition, r.params["v"]) for r in sorted(rows(world), key=lambda r: r.started_at)
        ]

    first = order(1)
    assert [repetition for repetition, _ in first] == sorted(2 * list(range(1, 11)))
    assert {variant for _, variant in first[::2]} == {"A", "B"}
    assert first == order(1) != order(2)


def test_a_restarted_dispatcher_adopts_the_fleet_and_repeats_nothing():
    world = audited(200, trials=10, max_instances=2)
    assert world.run_until(lambda: len(rows(world)) == 6)
    world.kill_dispatchers()
    world.bus.wipe()
    finish(world)
    assert len(stored(world, records.Opened)) == 2
    assert [row.attempts for row in rows(world)] == [1] * 10
    assert len(world.fleet.history) == 2


def test_a_result_that_outlived_its_dispatcher_and_its_worker_still_counts():
    world = audited(orphan_s=20)
    wait_for_attempts(world)
    start_dispatcher, world.start_dispatcher = world.start_dispatcher, lambda: None
    world.kill_dispatchers()
    assert world.run_until(lambda: not world.workers())
    world.bus.wipe()
    start_dispatcher()
    finish(world)
    assert [row.attempts for row in rows(world)] == [1]
    assert not list(world.store.list("parting"))


def test_final_heartbeats_do_not_pile_up():
    world = audited(600, trials=10)
    for began in wait_for_attempts(world, 10):
        world.fleet.preempt(began.host.name)
    assert len(list(world.store.list("parting"))) == 10
    assert world.run_until(lambda: not list(world.store.list("parting")), world.now + 10)


def test_a_worker_that_refuses_to_go_on_stops_the_run():
    world = audited(trials=2)
    name = wait_for_attempts(world, 2)[0].host.name
    refusal = Refusal(protocol=PROTOCOL, instance=name, reason="its disk is full")
    world.store.write(f"refusals/{name}.json", msgspec.json.encode(refusal))
    world.fleet.power_off(name)
    assert "its disk is full" in finish(world, "stopped").reason
    assert len(world.fleet.history) == 2


@pytest.mark.parametrize("budget_usd", [0.01, 0.2, 1.0])
def test_the_run_stops_within_its_budget(budget_usd):
    world = audited(100, trials=200, budget_usd=budget_usd, overhead_per_hour=0.5, delete_s=20)
    status = finish(world, "stopped")
    assert status.reason.startswith("out of budget")
    assert status.exit_status == 3
    assert budget_usd - 0.2 < world.cost_usd() <= budget_usd


def test_the_run_stops_at_its_deadline_and_keeps_what_it_has():
    world = audited(trials=100, max_instances=2, deadline=100)
    status = finish(world, "stopped")
    assert status.reason.startswith("the deadline was reached")
    assert status.trials.done == len(rows(world)) == 6
    assert max(vm.stopped_at for vm in world.fleet.history) <= 101


@pytest.mark.parametrize(("slow_s", "exit_status"), [(2, 4), (1, 3)])
def test_a_failed_gate_outranks_the_deadline(slow_s, exit_status):
    def duration_s(params, _):
        return 5000 if params["n"] == "long" else slow_s if params["v"] == "new" else 1

    world = audited(
        matrix={"v": ("old", "new"), "n": ("short", "long")},
        compare="v",
        baseline="old",
        trials="auto",
        max_trials=200,
        threshold=0.05,
        gate=True,
        deadline=600,
        duration_s=duration_s,
    )
    status = finish(world, "stopped")
    assert (status.comparisons.open, status.exit_status) == (1, exit_status)
    assert record_end(world.store, status).exit_status == exit_status


@pytest.mark.parametrize("seed", range(10))
def test_variants_share_the_vms_evenly_whatever_the_order(seed):
    noise = Random(seed)
    keys = {"matrix": {"v": ("A", "B")}, "trials": 8, "max_instances": 2, "expected_duration": 30}
    world = audited(seed=seed, duration_s=lambda *_: noise.uniform(20, 40), **keys)
    finish(world)
    counts = Counter((row.host, row.params["v"]) for row in rows(world))
    assert len(counts) == 4
    assert all(abs(counts[host, "A"] - counts[host, "B"]) <= 1 for host, _ in counts)
