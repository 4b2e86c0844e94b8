import pytest

from measurer.shared.messages import Captured, Ended, Orders
from measurer.shared.results import Host, Outcome, Row
from measurer.shared.tasks import MAX_CHILDREN, TrialTask
from measurer.shared.worker_state import (
    RESEND_AFTER_S,
    SLOW_JOB_S,
    SLOW_TASK_S,
    AttemptState,
    WorkerState,
)

ORPHAN_S = 60.0


@pytest.fixture
def state():
    """Has had its first orders, at time 0."""
    state = WorkerState("w", Host(name="vm"), 0.0)
    order(state, 1)
    return state


def order(state, count, *, term=1, now=0.0, **fields):
    state.obey(Orders(stamp=(term, count), **fields), now)


def beat(state, now=0.0):
    return state.heartbeat(now, slots=1)


def take(state, job):
    state.start_taking()
    state.hold(job, 0.0)
    state.stop_taking()


def begin(state, name, job, *, now=0.0, last=False):
    task = TrialTask(id=name, number=1, params={}, repetition=1, seed=0)
    attempt = AttemptState(task, name, job)
    if state.begin(attempt, now, unix_time=now, last=last) is None:
        return None
    state.comply(attempt, state.generation)
    return attempt


def run(state, name="a"):
    take(state, name)
    return begin(state, name, name, last=True)


def end(state, attempt, now=0.0):
    state.end(Ended(task=attempt.task.id, attempt=attempt.id, outcome=Outcome()), now)


def numbers(heartbeat):
    return list(range(heartbeat.first_event, heartbeat.first_event + len(heartbeat.events)))


def test_no_job_is_taken_before_the_first_orders_or_after_redis_is_lost(state):
    assert not WorkerState("w", Host(name="vm"), 0.0).open_for_jobs
    take(state, "job")
    state.lose_touch()
    assert not state.open_for_jobs and not beat(state).jobs
    order(state, 2)
    assert state.open_for_jobs


def test_older_orders_are_ignored_even_with_a_higher_count(state):
    order(state, 1, term=2, paused=True)
    order(state, 9, term=1)
    heartbeat = beat(state)
    assert heartbeat.paused and heartbeat.obeyed == (2, 1)


def test_each_event_is_sent_once_until_it_is_overdue(state):
    end(state, run(state))
    assert numbers(beat(state)) == [0, 1]
    order(state, 2, acknowledged=1, now=1.0)
    run(state, "b")
    state.tick(RESEND_AFTER_S, ORPHAN_S)
    assert numbers(beat(state, RESEND_AFTER_S)) == [2]
    assert not state.has_news and beat(state, RESEND_AFTER_S).first_event == 3
    state.tick(RESEND_AFTER_S + 1, ORPHAN_S)
    order(state, 3, acknowledged=0)
    assert state.has_news and numbers(beat(state)) == [1, 2]


@pytest.mark.parametrize(
    "happen",
    [
        lambda state: order(state, 2, resend=True),
        lambda state: order(state, 1, term=2),
        WorkerState.lose_touch,
    ],
    ids=["a gap", "a new dispatcher", "a lost Redis"],
)
def test_unacknowledged_events_are_sent_again_after(state, happen):
    end(state, run(state))
    beat(state)
    happen(state)
    assert state.has_news and numbers(beat(state)) == [0, 1]


def test_an_attempt_that_is_over_adds_no_event(state):
    attempt = run(state)
    captured = Captured(task="a", attempt=attempt.id, index=0, time_s=1.0)
    assert state.record(captured) == 1
    end(state, attempt)
    end(state, attempt)
    assert state.record(captured) is None and numbers(beat(state)) == [0, 1, 2]


def test_a_pause_is_obeyed_once_every_attempt_has_frozen_or_lost_its_processes(state):
    first, second = run(state, "a"), run(state, "b")
    beat(state)
    order(state, 2, paused=True)
    assert not state.may_run(first)
    state.comply(first, state.generation)
    assert not state.has_news and beat(state).obeyed == (1, 1)
    state.comply(second, None)
    assert state.has_news and beat(state).obeyed == (1, 2)


def test_each_pause_is_lifted_by_its_own_resume(state):
    state.pause_here(True)
    order(state, 2, paused=True)
    order(state, 3)
    assert state.paused
    order(state, 4, paused=True)
    state.pause_here(False)
    assert state.paused


def test_a_job_that_a_drain_overtakes_is_named_and_then_given_back(state):
    take(state, "earlier")
    beat(state)
    state.start_taking()
    order(state, 2, drain=True)
    state.hold("late", 0.0)
    order(state, 3, drain=True, paused=True)
    heartbeat = beat(state)
    assert (heartbeat.jobs, heartbeat.obeyed) == (("late",), (1, 1))
    state.stop_taking()
    assert state.has_news
    heartbeat = beat(state)
    assert (heartbeat.jobs, heartbeat.obeyed) == ((), (1, 3))
    assert begin(state, "a", "late") is None


def test_a_job_is_named_until_its_last_task_starts(state):
    take(state, "job")
    end(state, begin(state, "a", "job"))
    assert beat(state).jobs == ("job",)
    begin(state, "b", "job", last=True)
    assert beat(state).jobs == ()


@pytest.mark.parametrize(("began_at", "slow_at"), [(0.0, SLOW_TASK_S), (1.9, SLOW_JOB_S)])
def test_a_slow_task_or_job_gives_the_rest_back(state, began_at, slow_at):
    take(state, "job")
    begin(state, "a", "job", now=began_at)
    state.tick(slow_at - 0.01, ORPHAN_S)
    assert beat(state).jobs == ("job",)
    state.tick(slow_at, ORPHAN_S)
    assert state.has_news and beat(state).jobs == ()


def test_a_revocation_outlasts_the_orders_that_brought_it(state):
    revoked, other = run(state, "a"), run(state, "b")
    order(state, 2, revoked=(revoked.id,))
    order(state, 3)
    assert state.loss_of(revoked).cause == "stopped" and state.loss_of(other) is None


def test_a_parent_gives_its_job_back_and_waits_for_every_row(state):
    take(state, "job")
    parent = begin(state, "parent", "job")
    children = sorted(state.spawn(parent, {}).child for _ in range(2))
    rows = [Row(trial=child, params={}, repetition=1, state="done") for child in children]
    state.start_waiting(parent, children)
    order(state, 2, rows=(rows[0],))
    heartbeat = beat(state)
    assert not heartbeat.jobs and heartbeat.running[0].needs_rows == (children[1],)
    assert not state.may_run(parent)
    order(state, 3, rows=(rows[1],))
    assert state.may_run(parent) and list(parent.rows.values()) == rows


def test_the_number_of_children_is_bounded(state):
    parent = run(state)
    assert len({state.spawn(parent, {}).child for _ in range(MAX_CHILDREN)}) == MAX_CHILDREN
    with pytest.raises(ValueError, match=f"{MAX_CHILDREN} children"):
        state.spawn(parent, {})


def test_an_orphan_leaves_only_once_it_has_nothing_to_run(state):
    attempt = run(state)
    state.tick(10 * ORPHAN_S, ORPHAN_S)
    end(state, attempt, 11 * ORPHAN_S)
    state.tick(12 * ORPHAN_S, ORPHAN_S)
    assert not state.leaving
    state.tick(12 * ORPHAN_S + 1, ORPHAN_S)
    assert state.leaving


def test_a_paused_orphan_leaves(state):
    run(state)
    order(state, 2, paused=True)
    state.tick(ORPHAN_S + 1, ORPHAN_S)
    assert state.leaving


def test_the_final_heartbeat_holds_all_that_was_not_acknowledged(state):
    run(state)
    beat(state)
    state.leave("preempted", "notice")
    state.leave("stopped", "the first cause counts")
    state.abandon_all(0.0)
    beat(state)
    final_heartbeat = state.final_heartbeat(0.0, slots=1)
    assert (
        final_heartbeat.leaving
        and not final_heartbeat.running
        and numbers(final_heartbeat) == [0, 1]
    )
    assert final_heartbeat.events[1].cause == "preempted"
    order(state, 2, acknowledged=2)
    assert state.final_heartbeat(0.0, slots=1) is None


def test_a_retiring_worker_finishes_the_jobs_that_it_holds_and_then_leaves(state):
    take(state, "block")
    first = begin(state, "a", "block")
    state.retire("preempted", "too little time")
    assert beat(state).leaving and not state.open_for_jobs and not state.loss_of(first)
    state.end(Ended(task="a", attempt=first.id, outcome=Outcome()), 0.0)
    state.tick(0.0, ORPHAN_S)
    second = begin(state, "b", "block", last=True)
    state.end(Ended(task="b", attempt=second.id, outcome=Outcome()), 0.0)
    assert not state.leaving
    state.tick(0.0, ORPHAN_S)
    assert state.leaving == ("preempted", "too little time")
