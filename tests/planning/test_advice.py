"""How Google's advice changes the choice of VMs, and whole runs in which a price changes."""

from dataclasses import replace

import pytest

from dispatcher.planning.advice import PRICE_PERIOD_S, Advice
from dispatcher.planning.planner import plan
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import PoolView
from tests.planning.views import launched, run, waiting
from tests.support.worlds import SPOT, audited

FIRST, SECOND = Pool("a", "first", "main", 4, 1.0), Pool("a", "second", "main", 4, 1.1)
ELSEWHERE = replace(FIRST, zone="b")
GOOD = Advice(obtainability=0.9, preempted_share=0.05)
SCARCE = Advice(obtainability=0.1, preempted_share=0.05)
RISKY = Advice(obtainability=0.9, preempted_share=0.6)


def view(pool, advice=GOOD, **seen):
    return PoolView(pool, **{"open": True, "troubled": False, "advice": advice} | seen)


def planned(*views):
    return plan(run(waiting(16, 3600.0), pools=views))


@pytest.mark.parametrize("advice", [SCARCE, RISKY])
def test_a_type_or_zone_that_google_warns_of_is_passed_over(advice):
    other_type = planned(view(FIRST, advice), view(SECOND))
    assert launched(other_type) == {SECOND: 4}
    assert "according to Google, so second is used" in other_type.reason
    assert launched(planned(view(FIRST, advice), view(ELSEWHERE))) == {ELSEWHERE: 4}


def test_a_warning_does_not_outweigh_a_much_lower_price_or_keep_the_only_pool_empty():
    assert launched(planned(view(FIRST, SCARCE), view(SECOND, usd_per_hour=2.0))) == {FIRST: 4}
    assert launched(planned(view(FIRST, Advice(None, 0.0, 0.0, 1.0)))) == {FIRST: 4}


def test_a_warning_of_preemptions_does_not_make_short_trials_buy_a_dearer_type():
    views = (view(FIRST, RISKY), view(SECOND))
    assert set(launched(plan(run(waiting(1600, 30.0), pools=views)))) == {FIRST}


def test_zones_that_are_nearly_as_good_share_the_vms():
    similar = Advice(obtainability=0.8, preempted_share=0.1)
    for advice in (similar, None):
        assert launched(planned(view(FIRST, advice), view(ELSEWHERE))) == {FIRST: 2, ELSEWHERE: 2}
    assert launched(planned(view(FIRST), view(ELSEWHERE, usd_per_hour=1.5))) == {FIRST: 4}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (view(FIRST, SCARCE, has_delivered=True), view(SECOND)),
        (view(FIRST, RISKY, vm_hours=100.0), view(SECOND, vm_hours=100.0)),
        (view(FIRST, SCARCE), view(SECOND, troubled=True)),
        (view(FIRST, RISKY), view(SECOND, preemptions_per_hour=1.0, vm_hours=5.0)),
    ],
)
def test_what_the_run_has_seen_overrides_the_advice(first, second):
    assert launched(planned(first, second)) == {FIRST: 4}


def doubling(at_s, **settings):
    """The table says $1 an hour. Truly it is $2 and then $4, which the advice tells late."""
    steps = [(0.0, 2.0), (at_s, 4.0)]

    def advice(now):
        since, usd = steps[now >= at_s + PRICE_PERIOD_S]
        return {(SPOT.zone, SPOT.machine_type): Advice(usd, since)}

    return audited(spot_prices={SPOT.machine_type: steps}, advice=advice, **settings)


@pytest.mark.parametrize("at_s", [100, 220, 270, 340])
def test_the_true_cost_stays_within_the_budget_when_a_price_doubles(at_s):
    world = doubling(at_s, trials=200, max_instances=2, budget_usd=0.5, delete_s=55)
    assert world.run().status.reason.startswith("out of budget")
    assert 0.25 < world.cost_usd() <= 0.5


def test_a_price_that_doubled_while_no_dispatcher_ran_is_charged_from_its_date():
    world = doubling(120, trials=200, max_instances=2, budget_usd=1.2)
    world.clock.at(100, world.kill_dispatchers)
    world.clock.at(300, world.start_dispatcher)
    status = world.run().status
    assert status.reason.startswith("out of budget")
    assert world.cost_usd() <= 1.2
    assert status.estimated_spend_usd == pytest.approx(world.cost_usd(), rel=0.02)


def test_a_trial_pays_each_price_for_the_time_that_it_held():
    world = doubling(105, trial_s=300, trials=1)
    world.run()
    (row,) = (result.row for result in world.audit.results.values())
    before_s = 105 - row.started_at
    assert row.cost_usd == pytest.approx((2 * before_s + 4 * (300 - before_s)) / 3600, rel=1e-4)
