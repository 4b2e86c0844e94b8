"""`schedule` and `timezone`, by Cloud Scheduler's rules."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from dispatcher.config.findings import Refused, closest, quoted

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_VALUE = "([0-9]{1,2}|[A-Z]{3})"
_TERM = rf"(\*|{_VALUE}(-{_VALUE})?)(/[0-9]{{1,2}})?"


def cron_line(text: str) -> str:
    """The line as Cloud Scheduler takes it: five fields, with names in capitals."""
    from cronsim import CronSim, CronSimError

    def refused(why: str) -> Refused:
        return Refused(
            f"{quoted(text)} is not a usable cron line: {why}",
            'write minute, hour, day, month and weekday in quotes, as in "30 2 * * MON-FRI"',
        )

    fields = _SHORTHANDS.get(text.lower(), text).upper().split(maxsplit=5)
    if len(fields) != 5:
        raise refused("it does not have five fields")
    for field in fields:
        if len(field) > 200 or not re.fullmatch(rf"{_TERM}(,{_TERM})*", field):
            raise refused(f"Cloud Scheduler does not take {quoted(field)}")
    line = " ".join(fields)
    try:
        next(CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise refused(str(error).lower()) from None
    except StopIteration:
        raise refused("that day never comes") from None
    return line


def time_zone(text: str) -> str:
    # A system's zone folder also has files, such as localtime, that Google does not know.
    if re.fullmatch(r"[A-Z][\w+/-]{0,63}", text, re.ASCII):
        try:
            return ZoneInfo(text).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            pass
    zones = sorted(available_timezones() - {"localtime"})
    city = (zone for zone in zones if zone.lower().endswith("/" + text.lower().replace(" ", "_")))
    guess = next(city, None) or closest(text, zones)
    raise Refused(
        f"{quoted(text)} is not a time zone of the tz database",
        f"did you mean `{guess}`?" if guess else "write one such as Europe/Berlin or UTC",
    )
