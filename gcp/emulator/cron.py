"""When a Cloud Scheduler job is next due."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from gcp.emulator.errors import invalid, not_emulated

_NAMES = re.compile(r"JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT")


def next_due(schedule: str, time_zone: str, after: float, *, literal_wall_clock: bool) -> float:
    """With `literal_wall_clock`, a time that a clock change skips or repeats has 0 or 2 runs."""
    zone = _zone(time_zone)
    if schedule.startswith("every "):
        raise not_emulated("schedules in English")
    # cronsim also knows seconds, L, W and #, which Cloud Scheduler does not.
    if len(schedule.split()) != 5 or not re.fullmatch(r"[-\d*,/ ]+", _NAMES.sub("0", schedule)):
        raise invalid("schedule", schedule, "Must be five fields in the unix-cron format.")
    start = datetime.fromtimestamp(after, zone)
    try:
        if literal_wall_clock:
            return _next_on_the_wall(schedule, start)
        return next(CronSim(schedule, start)).timestamp()
    except (CronSimError, StopIteration) as error:
        raise invalid("schedule", schedule, f"{error or 'It never matches'}.") from None


def _next_on_the_wall(schedule: str, start: datetime) -> float:
    after, times = start.timestamp(), []
    # From a little earlier, since the clock may be about to go back.
    readings = CronSim(schedule, start.replace(tzinfo=None) - timedelta(hours=2))
    while True:
        reading = next(readings)
        first, second = (reading.replace(tzinfo=start.tzinfo, fold=f).timestamp() for f in (0, 1))
        if first > second:
            continue  # the clock jumps over this reading
        times += [due for due in (first, second) if due > after]
        if first > after:
            return min(times)


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "utc" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise invalid("timeZone", name, "Must be a name from the tz database.") from None
