from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dispatcher.fleets.gce.cleanup.reapers import reaper_cron
from dispatcher.schedules.cron_times import Timetable

BERLIN = ZoneInfo("Europe/Berlin")
NIGHTLY = Timetable("30 2 * * *", BERLIN)


def deliveries(lines, start, days, *, folds):
    """A scheduler that skips the missing hour, and fires in the given passes of a repeated one."""
    for minute in range(0, days * 24 * 60, 30):
        instant = start + timedelta(minutes=minute)
        local = instant.astimezone(BERLIN)
        wall = local.replace(tzinfo=None, fold=0)
        repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
        matches = any(next(CronSim(line, wall - timedelta(seconds=1))) == wall for line in lines)
        if matches and (not repeated or local.fold in folds):
            yield instant + timedelta(seconds=5)


@pytest.mark.parametrize("folds", [{0}, {1}, {0, 1}])
@pytest.mark.parametrize(("month", "day"), [(3, 26), (10, 29)])
def test_each_delivery_across_both_clock_changes_stands_for_that_days_one_time(month, day, folds):
    start = datetime(2027, month, day, tzinfo=UTC)
    lines = [NIGHTLY.cron, NIGHTLY.gap_cron(start)]
    cron_times = [NIGHTLY.time_for(instant) for instant in deliveries(lines, start, 5, folds=folds)]
    first = start.replace(hour=2, minute=30, tzinfo=None)
    # Both jobs fire in late March. test_clock_changes.py shows that a time still runs only once.
    each_day = [2, 2, 1, 2, 2] if month == 3 else [1, 1, len(folds), 1, 1]
    assert cron_times == [first + timedelta(days=n) for n in range(5) for _ in range(each_day[n])]


def test_a_time_in_the_missing_hour_is_due_when_the_clocks_change():
    due_at = NIGHTLY.next_due_at(datetime(2027, 3, 27, 12, tzinfo=UTC))
    assert due_at.astimezone(BERLIN).isoformat() == "2027-03-28T03:00:00+02:00"
    assert NIGHTLY.gap_cron(due_at) == "0 3 25,26,27,28,29,30,31 3 *"


@pytest.mark.parametrize(
    ("cron", "zone"),
    [("30 4 * * *", "Europe/Berlin"), ("* * * * *", "Europe/Berlin"), ("30 2 * * *", "UTC")],
)
def test_other_schedules_need_no_second_job(cron, zone):
    assert Timetable(cron, ZoneInfo(zone)).gap_cron(datetime(2027, 1, 1, tzinfo=UTC)) is None


def test_a_late_delivery_stands_for_the_latest_cron_time_or_for_none():
    due_at = datetime(2027, 1, 10, 1, 30, tzinfo=UTC)
    assert NIGHTLY.time_for(due_at).isoformat() == "2027-01-10T02:30:00"
    assert NIGHTLY.time_for(due_at + timedelta(minutes=59)) == NIGHTLY.time_for(due_at)
    assert NIGHTLY.time_for(due_at + timedelta(minutes=61)) is None


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(1_800_000_000, 2_000_000_000), st.integers(0, 119 * 86_400))
@example(int(datetime(2027, 12, 31, 23, 58, 30, tzinfo=UTC).timestamp()), 86_400)
@example(int(datetime(2028, 2, 29, 23, 59, 50, tzinfo=UTC).timestamp()), 0)
def test_a_reaper_first_fires_just_after_the_deadline(deadline_at, armed_s_before):
    armed_at = datetime.fromtimestamp(deadline_at - armed_s_before, UTC)
    first = next(CronSim(reaper_cron(deadline_at), armed_at))
    assert 0 < first.timestamp() - deadline_at <= 75
