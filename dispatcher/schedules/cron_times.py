"""When a schedule runs. A cron time is a time on the wall clock that matches its cron line.

A time that occurs twice, when the clocks go back, counts once. A time that does not occur, when
they go forward, is due at the moment of the change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

# A delivery that comes later than this after its cron time starts nothing.
LATEST_START = timedelta(hours=1)

_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)
_CALENDAR_CYCLE_YEARS = 28


def is_ambiguous(cron: str) -> bool:
    """With both day fields set, crons disagree on whether `*/2` makes them "or" or "and"."""
    days = cron.split()[2::2]
    return "*" not in days and any(day.startswith("*") for day in days)


@dataclass(frozen=True)
class Timetable:
    """Cron times are naive datetimes. Instants are aware ones."""

    cron: str
    zone: ZoneInfo

    def due_at(self, cron_time: datetime) -> datetime:
        while not self._occurs(cron_time):
            cron_time += _MINUTE
        return cron_time.replace(tzinfo=self.zone).astimezone(UTC)

    def time_for(self, delivered_at: datetime) -> datetime | None:
        """The one time that a delivery stands for: the latest. Earlier ones are never made up."""
        cron_time = next(self.times_back_from(delivered_at))
        again_at = cron_time.replace(tzinfo=self.zone, fold=1).astimezone(UTC)
        times = (
            (self.due_at(cron_time), again_at)
            if self._occurs(cron_time)
            else (self.due_at(cron_time),)
        )
        in_time = any(timedelta(0) <= delivered_at - time <= LATEST_START for time in times)
        return cron_time if in_time else None

    def times_back_from(self, instant: datetime) -> Iterator[datetime]:
        """Newest first, with the cron times of a skipped hour as one."""
        last_due_at = None
        for cron_time in CronSim(self.cron, self._wall(instant) + _SECOND, reverse=True):
            if (due_at := self.due_at(cron_time)) != last_due_at:
                last_due_at = due_at
                yield cron_time

    def next_due_at(self, instant: datetime) -> datetime:
        coming = map(self.due_at, CronSim(self.cron, self._wall(instant)))
        return next(due_at for due_at in coming if due_at > instant)

    def gap_cron(self, now: datetime) -> str | None:
        """A second line, which fires as the clocks go forward over a time; None if they never do.

        Cloud Scheduler may skip such a time. This line also fires on a few days around the change,
        since cron cannot say "the last Sunday", and those deliveries find nothing to do.
        """

        def first_from(time: datetime) -> datetime:
            return next(CronSim(self.cron, time - _SECOND))

        ends = {end for start, end in self._gaps(now) if first_from(start) < end < first_from(end)}
        if not ends:
            return None
        columns = zip(*((end.minute, end.hour, end.day, end.month) for end in ends), strict=True)
        return " ".join(",".join(map(str, sorted({*column}))) for column in columns) + " *"

    def _gaps(self, now: datetime) -> Iterator[tuple[datetime, datetime]]:
        """The first time that each change of the clocks skips, and the first that it does not."""

        def offset(instant: datetime) -> timedelta:
            return instant.astimezone(self.zone).utcoffset() or timedelta(0)

        today = now.astimezone(UTC).replace(second=0, microsecond=0)
        for day in range(366 * _CALENDAR_CYCLE_YEARS):
            instant = today + timedelta(days=day)
            before, after = offset(instant), offset(instant + timedelta(days=1))
            if after > before:
                while offset(instant) == before:
                    instant += _MINUTE
                yield self._wall(instant) - (after - before), self._wall(instant)

    def _wall(self, instant: datetime) -> datetime:
        return instant.astimezone(self.zone).replace(tzinfo=None, microsecond=0, fold=0)

    def _occurs(self, cron_time: datetime) -> bool:
        return self._wall(cron_time.replace(tzinfo=self.zone).astimezone(UTC)) == cron_time
