from types import SimpleNamespace

import pytest

from dispatcher.store import liveness
from dispatcher.store.status import Status

HOUR_S = 3600


@pytest.fixture
def clock(monkeypatch):
    """`now` is the true time, and `step` what our wall clock is off by."""
    clock = SimpleNamespace(now=1e6, step=0)
    clock.monotonic, clock.time = lambda: clock.now - 5e5, lambda: clock.now + clock.step
    monkeypatch.setattr(liveness, "time", clock)
    return clock


def written(at):
    return Status(experiment="exp", state="running", updated_at=at, stale_at=at + 120)


@pytest.mark.parametrize("step", [-HOUR_S, 0, HOUR_S])
def test_a_step_of_the_wall_clock_neither_ends_nor_extends_a_lease(clock, step):
    watched = liveness.Liveness()
    assert watched.holds(written(clock.now))
    clock.step = step
    for _ in range(30):
        clock.now += 10
        assert watched.holds(last := written(clock.now))
    clock.now += 100
    assert watched.holds(last)
    clock.now += 21
    assert not watched.holds(last)


def test_a_status_that_is_new_to_a_rare_look_may_still_be_stale(clock):
    watched, began = liveness.Liveness(), clock.now
    assert watched.holds(written(began))
    clock.now += HOUR_S
    assert not watched.holds(written(began + 10))
