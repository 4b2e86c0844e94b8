"""What a schedule keeps in the bucket, at `<experiment_filestore>/.schedules/<name>/`.

`schedule.json` has its settings. `file-*/` is a prepared experiment that never runs, and that each
run starts as a copy of. `slots/` has one create-only claim for each cron time that started a run.
"""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.schedules.cron_times import Timetable
from dispatcher.series.store import STAMP, Series
from dispatcher.store.versioned import read_versioned
from measurer.shared.scratch import scratch_folder
from measurer.shared.stored.filestore import Filestore, open_filestore

FORMAT = 1

_FOLDER = "/.schedules/"  # no experiment's name starts with a dot
_SETTINGS = "schedule.json"


class ScheduleSettings(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    cron: str
    timezone: str
    template: str
    since: float = 0.0  # from when this timetable has been in force

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, ZoneInfo(self.timezone))


class _Claim(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    vm_id: str


def run_name(schedule: str, cron_time: datetime) -> str:
    return f"{schedule}-{cron_time:{STAMP}}"


class ScheduleStore:
    def __init__(self, url: str) -> None:
        self.url = url
        self._results_url, _, self.name = url.rpartition(_FOLDER)
        self._store = open_filestore(url)

    @classmethod
    def beside(cls, experiment: Experiment) -> "ScheduleStore":
        return cls(f"{experiment.experiment_filestore}{_FOLDER}{experiment.experiment}")

    @classmethod
    def of(cls, series: Series) -> "ScheduleStore":
        return cls(f"{series.results_url}{_FOLDER}{series.name}")

    @property
    def series(self) -> Series:
        return Series(self._results_url, self.name)

    def runs(self) -> dict[str, float]:
        """When each was due. Those of release 0.1.0 are known only by this."""
        if not (claimed := self.claimed()):
            return {}
        due_at = self.settings().timetable.due_at
        return {run_name(self.name, each): due_at(each).timestamp() for each in claimed}

    def settings(self) -> ScheduleSettings:
        settings = read_versioned(self._store, _SETTINGS, ScheduleSettings, FORMAT)
        if settings is None:
            raise DispatcherError(f"{self.url}/{_SETTINGS} is missing\n  -> add the schedule again")
        return settings

    def write_settings(self, settings: ScheduleSettings, *, now: datetime, is_update: bool) -> bool:
        """Say whether the timetable is new, and so in force from `now`."""
        before = (
            read_versioned(self._store, _SETTINGS, ScheduleSettings, FORMAT) if is_update else None
        )
        since = before.since if before and before.timetable == settings.timetable else None
        settings = msgspec.structs.replace(settings, since=since or now.timestamp())
        self._store.write(_SETTINGS, msgspec.json.encode(settings))
        return since is None

    def template(self, folder: str) -> Filestore:
        return open_filestore(f"{self.url}/{folder}")

    def run(self, cron_time: datetime) -> Filestore:
        return open_filestore(f"{self._results_url}/{run_name(self.name, cron_time)}")

    def claim(self, cron_time: datetime, vm_id: str) -> bool:
        """True for the first VM that asks, and for the same one after a reboot."""
        claim = msgspec.json.encode(_Claim(vm_id=vm_id))
        return self._store.create(f"slots/{cron_time:{STAMP}}.json", claim)

    def claimed(self) -> list[datetime]:
        """Oldest first. Cron times are times on the wall clock, so they have no zone."""
        stamps = (Path(path).stem for path in self._store.list("slots"))
        return [datetime.strptime(stamp, STAMP) for stamp in stamps]  # noqa: DTZ007


def copy_file(path: str, source: Filestore, target: Filestore) -> None:
    with scratch_folder("schedule") as folder:
        source.download(path, Path(folder, "file"))
        target.upload(path, Path(folder, "file"))
