"""What a command does with a launch, once its arguments are read."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dispatcher.cli.output import span, tell
from dispatcher.wording import between, listed

if TYPE_CHECKING:
    from dispatcher.config import LoadedExperiment, Target
    from dispatcher.run.start import Launch, Options


def load(
    file: Path, name: str | None, overrides: list[str] | None, target: "Target" = "file"
) -> "LoadedExperiment":
    from dispatcher.config import load_experiment

    loaded = load_experiment(file, name=name, overrides=overrides or (), target=target)
    for warning in loaded.warnings:
        tell(f"warning: {warning}")
    return loaded


def carry_out(
    loaded: "LoadedExperiment", options: "Options", *, detach: bool = False, dated: bool = False
) -> None:
    if dated:
        from dispatcher.run.dated import start_dated as start
    else:
        from dispatcher.run.start import start

    launch = start(loaded, options, tell)
    _announce(launch)
    if detach:
        _detach(launch)
    else:
        sys.exit(_attend(launch))


def _announce(launch: "Launch") -> None:
    from dispatcher.config import Cells
    from dispatcher.statistics.sequential.rules import least_repetitions, pairs_needed

    experiment = launch.manifest.experiment
    cells = Cells(experiment)
    least, most = least_repetitions(experiment, cells), experiment.most_trials
    trials = between(len(cells) * least, len(cells) * most, "trial")
    where = launch.backend.describe(experiment, emulated=launch.manifest.emulated)
    tell(f"{experiment.experiment}: {trials} {where}")
    if experiment.revisions:
        commits = (f"{value} at {each.commit[:12]}" for value, each in experiment.revisions.items())
        tell(f"It measures {listed([*commits])}.")
    if experiment.is_auto and most < (needed := pairs_needed(experiment, cells)):
        tell(f"warning: no verdict is possible unless max_trials is at least {needed}")
    if launch.is_running:
        tell("It is running already.")
    elif experiment.deadline is not None:
        budget = f", budget ${experiment.budget_usd:g}" if experiment.budget_usd else ""
        tell(f"The deadline is in {span(experiment.deadline)}{budget}.")


def _detach(launch: "Launch") -> None:
    from dispatcher.run.detach import detach

    detach(launch)
    name = shlex.quote(launch.backend.entry.name)
    tell(f"Detached. Follow it with `dispatcher status {name} --watch`.")


def _attend(launch: "Launch") -> int:
    from dispatcher.cli.progress import progress
    from dispatcher.run.complete import complete
    from dispatcher.run.signals import stop_on_signals

    announce = partial(tell, "Stopping: removing the workers, and keeping the results.")
    # A loop elsewhere outlives a closed terminal, or a laptop that shuts down.
    signals = stop_on_signals(announce, only_ctrl_c=not launch.backend.needs_this_machine)
    with signals as stop, progress(launch.backend) as on_status:
        status = complete(launch, stop, on_status)

    from dispatcher.cli.summary import summarise

    summarise(launch.manifest, launch.backend.entry.open(), status)
    if launch.manifest.series and (status.state != "finished" or status.exit_status == 5):
        name = shlex.quote(status.experiment)
        tell(f"To go on with this run, pass --name {name} in place of --dated.")
    assert status.exit_status is not None
    return status.exit_status
