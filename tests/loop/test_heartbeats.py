import pytest

from measurer.shared.messages import Running
from tests.loop.parts import Parts


@pytest.mark.parametrize(
    ("heartbeat", "lost"),
    [
        ({"worker": "restarted"}, 1),
        ({"sequence": 2, "first_event": 1}, 1),
        ({"sequence": 3, "first_event": 2}, 0),  # its end may be in the heartbeat that is missing
    ],
)
def test_an_attempt_is_lost_only_when_its_worker_surely_lacks_it(heartbeat, lost):
    parts = Parts(trials=1)
    parts.beat(parts.busy_vm(), **heartbeat)
    assert parts.ledger.state.lost_attempts == lost


def test_an_attempt_that_was_never_granted_is_revoked():
    parts = Parts(trials=1)
    vm = parts.add()
    parts.beat(vm, running=(Running(task=parts.driver.take(), attempt="1-stale"),))
    assert vm.link.revoked == ("1-stale",)


def test_a_late_heartbeat_does_not_bring_a_replaced_worker_back():
    parts = Parts(trials=1)
    vm = parts.add()
    for worker in ("old", "new", "old"):
        parts.beat(vm, worker)
    assert vm.link.worker == "new"
