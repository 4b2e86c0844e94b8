"""What one attempt of a model worker does, and when.

Every file name holds the attempt that made it, and every outcome names all the snapshots that led
to it, so that the audit can tell where each number in a result came from.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dispatcher.simulation.scenario import Scenario
from measurer.shared import messages
from measurer.shared.causes import Cause
from measurer.shared.messages import Event
from measurer.shared.results import Metrics, Outcome
from measurer.shared.tasks import (
    BlockTask,
    BuildTask,
    Checkpoint,
    MeasureTask,
    Task,
    TrialTask,
    attempt_folder,
)
from measurer.shared.worker_state import AttemptState


class TimedEvents(NamedTuple):
    """At this trial time these events happen, or it spawns these children and waits for them."""

    time_s: float
    events: Sequence[Event]
    children: Sequence[dict[str, str]] = ()


class ModelAttempt(AttemptState):
    """Takes its task from `rest`, the unstarted tasks of its job."""

    def __init__(self, rest: deque[Task], token: str, job: str, scenario: Scenario) -> None:
        super().__init__(task := rest.popleft(), token, job)
        self.rest = rest
        self.steps = _steps(task, self.id, scenario)
        self.step = next(self.steps)
        self.has_slot = self.runs = False
        self.timer = 0  # raised to cancel a step that was planned
        if isinstance(task, TrialTask) and task.restore:
            self.set_time(task.restore.time_s, running_since=None)


def _steps(task: Task, attempt: str, scenario: Scenario) -> Iterator[TimedEvents]:
    folder = attempt_folder(task.id, attempt)
    match task:
        case TrialTask():
            yield from _trial_steps(task, attempt, scenario)
            return
        case BlockTask():
            ends = {trial.id: _outcome(trial, scenario) for trial in task.trials}
            seconds = sum(end.slot_s or 0.0 for end in ends.values())
            outcome = Outcome(slot_s=seconds, trials=ends)
        case BuildTask():
            seconds = scenario.build_s(task.params)
            outcome = Outcome(archive=folder, slot_s=seconds)
            if task.records_links:
                outcome = scenario.with_programs(task.params, outcome)
            if task.lists:
                listed = dict.fromkeys(scenario.benchmarks(task.params), "")
                startup_s = scenario.duration_s(task.params, 1)
                outcome = replace(outcome, benchmarks=listed, startup_s=startup_s)
        case MeasureTask():
            seconds, state = scenario.measure_s, f"{task.state or ''} {task.snapshot}"
            outcome = Outcome(archive=state, slot_s=seconds, measured={"seen": state.split()})
    if not outcome.trials and scenario.fails(task):
        outcome = Outcome(failure="exit code 1", cause=Cause.EXIT_CODE, exit_code=1, slot_s=seconds)
    yield TimedEvents(seconds, [messages.Ended(task=task.id, attempt=attempt, outcome=outcome)])


def _trial_steps(task: TrialTask, attempt: str, scenario: Scenario) -> Iterator[TimedEvents]:
    experiment, restore = scenario.experiment, task.restore
    start_s = restore.time_s if restore else 0.0
    outcome = _outcome(task, scenario)
    end_s = outcome.wall_s or 0.0
    snapshots = restore.archive.split() if restore else []
    children = scenario.children(task)

    def capture(time_s: float) -> list[Event]:
        if not experiment.snapshot:
            return []
        index = len(snapshots)
        snapshots.append(f"{attempt_folder(task.id, attempt)}/{index}")
        return [
            messages.Captured(
                task=task.id, attempt=attempt, index=index, time_s=time_s, archive=snapshots[-1]
            )
        ]

    time_s = start_s
    while True:
        period_s = experiment.snapshot_period if experiment.snapshot or experiment.checkpoint else 0
        before_s, time_s = time_s, min(end_s, time_s + period_s) if period_s else end_s
        if children and time_s >= end_s / 2:
            yield TimedEvents(max(before_s, end_s / 2), (), children)
            children = ()
        events = capture(time_s)
        if time_s == end_s:
            break
        if experiment.checkpoint:
            saved = Checkpoint(archive=" ".join(snapshots), time_s=time_s, snapshots=len(snapshots))
            events.append(messages.Checkpointed(task=task.id, attempt=attempt, checkpoint=saved))
        yield TimedEvents(time_s, events)
    if snapshots:
        outcome = replace(outcome, metrics={"snapshots": snapshots})
    yield TimedEvents(
        end_s, [*events, messages.Ended(task=task.id, attempt=attempt, outcome=outcome)]
    )


def _outcome(task: TrialTask, scenario: Scenario) -> Outcome:
    wall_s, failed = scenario.duration_s(task.params, task.repetition), scenario.fails(task)
    wall_s *= scenario.slowness(task)
    measured: Metrics = {}
    for name in scenario.benchmarks(task.params) if task.benchmarks is None else task.benchmarks:
        metrics, seconds = scenario.run_benchmark(task, name)
        measured |= metrics
        wall_s += seconds
    return Outcome(
        measured={} if failed else measured,
        failure="exit code 1" if failed else None,
        cause=Cause.EXIT_CODE if failed else None,
        exit_code=int(failed),
        wall_s=wall_s,
        layout=task.layout,
        slot_s=wall_s - (task.restore.time_s if task.restore else 0.0),
    )
