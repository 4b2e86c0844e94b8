"""The measurements of snapshots. A trial has one due at a time, since STATE needs their order."""

from collections.abc import Collection

from dispatcher.loop.tasks.trials import Trials
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.tasks import MeasureTask


class Measurements:
    def __init__(self, state: LedgerState, trials: Trials) -> None:
        self._state = state
        self._trials = trials
        self._trial_of: dict[str, str] = {}
        self._due_for: dict[str, str] = {}

    @property
    def trials(self) -> Collection[str]:
        """Those that have one due."""
        return self._due_for.keys()

    def trial_of(self, task: str) -> str:
        return self._trial_of[task]

    def unmeasured(self, trial: str) -> int:
        history = self._state.history(trial)
        return len(history.snapshots) - history.measured

    def follow(self, trial: str) -> tuple[str | None, str | None]:
        """After its snapshots changed: the task that has ceased to be due, and the new one."""
        snapshot = self._state.history(trial).unmeasured
        before, due = self._due_for.get(trial), snapshot.measure_task if snapshot else None
        if before == due:
            return None, None
        if before:
            del self._trial_of[before], self._due_for[trial]
        if due:
            self._trial_of[due], self._due_for[trial] = trial, due
        return before, due

    def describe(self, task: str, number: int) -> MeasureTask:
        trial = self._trials.describe(self._trial_of[task], number)
        history = self._state.history(trial.id)
        earlier = (s.outcome for s in reversed(history.snapshots[: history.measured]))
        last = next((o for o in earlier if o and not o.failure), None)
        return MeasureTask(
            id=task,
            number=number,
            params=trial.params,
            builds=trial.builds,
            settings=trial.settings,
            trial=trial.id,
            repetition=trial.repetition,
            seed=trial.seed,
            snapshot=history.snapshots[history.measured].archive,
            time_s=history.snapshots[history.measured].time_s,
            state=last.archive if last else None,
            sets=last.sets if last else (),
        )
