"""`run --dated`: starts the next run of a series, under a name with the date and time."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from dispatcher.config import Experiment, LoadedExperiment
from dispatcher.config.findings import Refused
from dispatcher.config.names import experiment_name
from dispatcher.config.secret_values import in_shell
from dispatcher.errors import DispatcherError, Stopped, UsageError
from dispatcher.run.notify import catch_up, notify_of_no_start
from dispatcher.run.start import Launch, Options, start
from dispatcher.series import places
from dispatcher.series.store import STAMP, Series
from dispatcher.series.summary import Summary
from dispatcher.store.manifest import PATH


def start_dated(loaded: LoadedExperiment, options: Options, tell: Callable[[str], None]) -> Launch:
    experiment, name = loaded.experiment, None
    if options.restart or options.retry_failed:
        raise UsageError(
            "--dated always starts a new run, so there is nothing to restart or retry\n"
            "  -> to go on with an earlier one, give its whole name to --name in place of --dated"
        )
    options = replace(options, series=experiment.experiment)
    series = Series.beside(options.backend(experiment).entry.filestore, experiment.experiment)
    try:
        for note in catch_up(series, experiment, in_shell(experiment)):
            tell(note)
        name = _claim_name(series, experiment)
        dated = dataclasses.replace(loaded, experiment=replace(experiment, experiment=name))
        launch = start(dated, options, tell)
    except BaseException as error:
        with contextlib.suppress(OSError):
            if name and not series.run(name).exists(PATH):
                series.forget(name)
        # Under cron, nobody reads the error.
        if isinstance(error, DispatcherError | OSError) and not isinstance(error, Stopped):
            reason, secrets = str(error), in_shell(experiment)
            if warning := notify_of_no_start(
                series, experiment, name or series.name, reason, secrets
            ):
                tell(warning)
        raise
    places.remember(series, is_emulated=launch.manifest.emulated)
    return launch


def _claim_name(series: Series, experiment: Experiment) -> str:
    now = datetime.now(ZoneInfo(experiment.timezone))
    for number in itertools.count(1):
        name = f"{series.name}-{now:{STAMP}}" + f"-{number}" * (number > 1)
        try:
            experiment_name(name)
        except Refused:
            problem = "the name is too long to have a date added"
            raise UsageError(f"--dated: {problem}\n  -> choose a shorter --name") from None
        summary = Summary(name=name, started_at=now.timestamp())
        if not series.run(name).exists(PATH) and series.claim(summary):
            break
    return name
