"""What a command does with a launch, once its arguments are read."""

import shlex
import sys
from functools import partial
from pathlib import Path

from dispatcher.cli.output import span, tell, tell_wrapped
from dispatcher.cli.progress import progress
from dispatcher.cli.summary import summarise
from dispatcher.config import Cells, LoadedExperiment, Target, load_experiment
from dispatcher.reporting.wording import commit_of
from dispatcher.revisions.tags import tags_in
from dispatcher.run.complete import complete
from dispatcher.run.detach import detach as detach_run
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options, start
from dispatcher.statistics.sequential.rules import least_repetitions, pairs_needed
from dispatcher.wording import between, counted, listed


def load(
    file: Path, name: str | None, overrides: list[str] | None, target: Target = "file"
) -> LoadedExperiment:
    loaded = load_experiment(
        file, name=name, overrides=overrides or (), target=target, tags_in=tags_in
    )
    for warning in loaded.warnings:
        tell(f"warning: {warning}")
    return loaded


def carry_out(
    loaded: LoadedExperiment, options: Options, *, detach: bool = False, dated: bool = False
) -> None:
    if dated:
        from dispatcher.run.dated import start_dated

        launch = start_dated(loaded, options, tell)
    else:
        launch = start(loaded, options, tell)
    announce(launch)
    if detach:
        _detach(launch)
    else:
        sys.exit(attend(launch))


def announce(launch: Launch) -> None:
    experiment = launch.manifest.experiment
    cells = Cells(experiment)
    least, most = least_repetitions(experiment, cells), experiment.most_trials
    trials = between(len(cells) * least, len(cells) * most, "trial")
    if experiment.runs_groups:
        trials = f"up to {counted(most, 'value')} of each benchmark"
    where = launch.backend.describe(experiment, emulated=launch.manifest.emulated)
    tell_wrapped(f"{experiment.experiment}: {trials} {where}")
    if experiment.revisions:
        commits = (commit_of(value, each, "at") for value, each in experiment.revisions.items())
        tell_wrapped(f"It measures {listed([*commits])}.")
    if experiment.is_auto and most < (needed := pairs_needed(experiment, cells)):
        tell(f"warning: no verdict is possible unless max_trials is at least {needed}")
    if launch.is_running:
        tell("It is running already.")
    elif experiment.deadline is not None:
        budget = f", budget ${experiment.budget_usd:g}" if experiment.budget_usd else ""
        tell(f"The deadline is in {span(experiment.deadline)}{budget}.")


def _detach(launch: Launch) -> None:
    detach_run(launch)
    name = shlex.quote(launch.backend.entry.name)
    tell_wrapped(f"Detached. Follow it with `dispatcher status {name} --watch`.")


def attend(launch: Launch, *, has_file: bool = True) -> int:
    on_stop = partial(tell_wrapped, "Stopping: removing the workers, and keeping the results.")
    # A loop elsewhere outlives a closed terminal, or a laptop that shuts down.
    signals = stop_on_signals(on_stop, only_ctrl_c=not launch.backend.needs_this_machine)
    with signals as stop, progress(launch.backend) as on_status:
        status = complete(launch, stop, on_status)

    summarise(launch.manifest, launch.backend.entry.open(), status, has_file=has_file)
    if launch.manifest.series and (status.state != "finished" or status.exit_status == 5):
        name = shlex.quote(status.experiment)
        tell(f"To go on with this run, pass --name {name} in place of --dated.")
    assert status.exit_status is not None
    return status.exit_status
