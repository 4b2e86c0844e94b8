"""What one attempt of a model worker does, and when.

Every file name holds the attempt that made it, and every outcome names all the snapshots that led
to it, so that the audit can tell where each number in a result came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dispatcher.simulation.scenario import Scenario
from measurer.shared import messages
from measurer.shared.messages import Event
from measurer.shared.results import Outcome
from measurer.shared.tasks import (
    BuildTask,
    Checkpoint,
    MeasureTask,
    Task,
    TrialTask,
    attempt_folder,
    child_id,
)

# At this trial time, these events happen.
Step = tuple[float, Sequence[Event]]


@dataclass(eq=False, slots=True)
class Attempt:
    task: Task
    id: str
    job: str
    steps: Iterator[Step]
    step: Step  # the next one
    elapsed_s: float
    since: float | None = None  # from when its clock has run on; None while it is frozen
    timer: int = 0  # raised to cancel a step that was planned
    waiting: bool = False
    needs_rows: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, task: Task, name: str, job: str, scenario: Scenario) -> "Attempt":
        steps = _steps(task, name, scenario)
        restore = task.restore if isinstance(task, TrialTask) else None
        return cls(task, name, job, steps, next(steps), restore.time_s if restore else 0.0)

    def time_s(self, now: float) -> float:
        return self.elapsed_s if self.since is None else self.elapsed_s + now - self.since


def _steps(task: Task, attempt: str, scenario: Scenario) -> Iterator[Step]:
    folder = attempt_folder(task.id, attempt)
    match task:
        case TrialTask():
            yield from _trial_steps(task, attempt, scenario)
            return
        case BuildTask():
            seconds, outcome = scenario.build_s, Outcome(archive=folder, slot_s=scenario.build_s)
        case MeasureTask():
            seconds, state = scenario.measure_s, f"{task.state or ''} {task.snapshot}"
            outcome = Outcome(archive=state, slot_s=seconds, measured={"seen": state.split()})
    if scenario.fails(task):
        outcome = Outcome(failure="exit code 1", exit_code=1, slot_s=seconds)
    yield seconds, [messages.Ended(task=task.id, attempt=attempt, outcome=outcome)]


def _trial_steps(task: TrialTask, attempt: str, scenario: Scenario) -> Iterator[Step]:
    experiment, restore = scenario.experiment, task.restore
    start_s = restore.time_s if restore else 0.0
    end_s = scenario.duration_s(task.params, task.repetition)
    snapshots = restore.archive.split() if restore else []
    spawns = [
        messages.Spawned(
            task=task.id, attempt=attempt, child=child_id(task.id, axes, n), params=axes
        )
        for n, axes in enumerate(scenario.children(task))
    ]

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
        if spawns and time_s >= end_s / 2:
            yield max(before_s, end_s / 2), spawns
            spawns = []
        events = capture(time_s)
        if time_s == end_s:
            break
        if experiment.checkpoint:
            saved = Checkpoint(archive=" ".join(snapshots), time_s=time_s, snapshots=len(snapshots))
            events.append(messages.Checkpointed(task=task.id, attempt=attempt, checkpoint=saved))
        yield time_s, events
    failed = scenario.fails(task)
    outcome = Outcome(
        failure="exit code 1" if failed else None,
        exit_code=int(failed),
        wall_s=end_s,
        slot_s=end_s - start_s,
        metrics={"snapshots": snapshots} if snapshots else {},
    )
    yield end_s, [*events, messages.Ended(task=task.id, attempt=attempt, outcome=outcome)]
