from dataclasses import replace

from dispatcher.fleets.protocol import Obstacle
from dispatcher.loop.vms.shortages import TROUBLED_FOR_S, Shortages
from dispatcher.planning.pools import Pool

FIRST = Pool("us-central1-a", "n2d-standard-2", "main", slots=1, price_per_hour=1.0)
POOLS = {
    "itself": FIRST,
    "zone": replace(FIRST, zone="us-central1-b"),
    "region": replace(FIRST, zone="europe-west1-b"),
    "size": replace(FIRST, machine_type="n2d-standard-8"),
    "family": replace(FIRST, machine_type="c3-standard-4"),
    "standard": replace(FIRST, spot=False),
}


def refused(obstacle):
    shortages = Shortages(list(POOLS.values()))
    shortages.note(FIRST, obstacle, "", 0.0)
    return shortages


def closed(shortages, now):
    return {name for name, view in zip(POOLS, shortages.views(now), strict=True) if not view.open}


def test_a_stockout_closes_one_pool_and_a_quota_its_family_in_the_region():
    assert closed(refused(Obstacle.STOCKOUT), 1.0) == {"itself"}
    assert closed(refused(Obstacle.QUOTA), 1.0) == {"itself", "zone", "size"}


def test_the_wait_doubles_to_four_minutes():
    shortages, now = refused(Obstacle.STOCKOUT), 0.0
    for wait_s in (15, 30, 60, 120, 240, 240):
        now += wait_s
        assert (closed(shortages, now - 1), closed(shortages, now)) == ({"itself"}, set())
        shortages.note(FIRST, Obstacle.STOCKOUT, "", now)


def test_a_pool_is_trusted_again_after_a_later_launch_boots_or_in_time():
    shortages = refused(Obstacle.STOCKOUT)
    assert not shortages.views(TROUBLED_FOR_S + 1)[0].troubled
    for launched_at, troubled in ((-1.0, True), (20.0, False)):
        shortages.note_boot(FIRST, launched_at)
        assert shortages.views(30.0)[0].troubled == troubled


def test_a_vm_that_goes_frees_quota_but_no_stock():
    for obstacle, still in ((Obstacle.QUOTA, set()), (Obstacle.STOCKOUT, {"itself"})):
        shortages = refused(obstacle)
        shortages.note_release()
        assert closed(shortages, 1.0) == still
