"""The seeds run the real worker's side of the protocol, so they catch a fault planted in it."""

import pytest
from msgspec.structs import replace

from measurer.shared.worker_state import WorkerState
from tests.faults.seeds import is_found

SEEDS = range(1000)  # a pause that meets a slow worker is rare


def obey_stale_orders(patch):
    obey = WorkerState.obey

    def obey_any(state, orders, now):
        state.orders = replace(state.orders, stamp=min(state.orders.stamp, orders.stamp))
        obey(state, orders, now)

    patch(WorkerState, "obey", obey_any)


def forget_events_once_sent(patch):
    heartbeat = WorkerState.heartbeat

    def send_and_forget(state, now, slots):
        sent = heartbeat(state, now, slots)
        state.acknowledged, state._events, state._sent = sent.first_event + len(sent.events), [], 0
        return sent

    patch(WorkerState, "heartbeat", send_and_forget)


def never_send_again(patch):
    heartbeat = WorkerState.heartbeat

    def send_only_the_new(state, now, slots):
        if not state.leaving:
            state._sent = max(getattr(state, "ever_sent", 0) - state.acknowledged, 0)
        state.ever_sent = state.acknowledged + len(state._events)
        return heartbeat(state, now, slots)

    patch(WorkerState, "heartbeat", send_only_the_new)


def call_a_drain_obeyed_while_taking_a_job(patch):
    patch(WorkerState, "_orders_are_in_force", lambda state: state.all_complied)


def call_a_pause_obeyed_before_the_freeze(patch):
    patch(WorkerState, "all_complied", True)


def keep_jobs_through_a_drain(patch):
    patch(WorkerState, "_give_back_if_closed", lambda state: None)


def ignore_revocations(patch):
    patch(WorkerState, "loss_of", lambda state, attempt: state.leaving)


def ignore_the_rows_of_children(patch):
    obey = WorkerState.obey
    patch(WorkerState, "obey", lambda state, got, now: obey(state, replace(got, rows=()), now))


def part_with_only_the_unsent_events(patch):
    patch(WorkerState, "final_heartbeat", WorkerState.heartbeat)


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (obey_stale_orders, "went back from the orders"),
        (forget_events_once_sent, "which was not acknowledged"),
        (never_send_again, "did not end"),
        (call_a_drain_obeyed_while_taking_a_job, "said that it had drained"),
        (call_a_pause_obeyed_before_the_freeze, "said that it had paused"),
        (keep_jobs_through_a_drain, "against its orders"),
        (ignore_revocations, "kept the revoked"),
        (ignore_the_rows_of_children, "did not end"),
        (part_with_only_the_unsent_events, "of its .* unacknowledged events"),
    ],
)
def test_a_fault_planted_in_the_workers_protocol_is_caught(plant, finding, monkeypatch):
    plant(monkeypatch.setattr)
    assert is_found(finding, SEEDS)
