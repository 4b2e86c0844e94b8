"""The time that a worker in a Slurm job has left, and which tasks still fit in it."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from measurer.errors import Unfit
from measurer.shared.messages import Abandoned
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import BlockTask, Task, TrialTask
from measurer.shared.time_limits import closing_s, longest_task_s, opening_s

TIME_IS_UP = "its Slurm job reached its time limit"
# A task's length is a mean, and one that runs over would have to start again.
_HEADROOM = 1.2
_SHORT_S = 1.0


class Allocation:
    """Every `now` is monotonic."""

    def __init__(self, recipe: Recipe, limit_s: float, used_s: float, now: float) -> None:
        if not recipe.checkpoint and (recipe.max_total_time_s or 0) > longest_task_s(limit_s):
            raise Unfit(
                f"max_total_time is {recipe.max_total_time_s:g} s, and a Slurm job of "
                f"{limit_s / 60:g} min has {longest_task_s(limit_s):g} s for a trial; "
                "raise `time` under `slurm`, or set `checkpoint`"
            )
        self.ends_at = now - used_s + limit_s - closing_s(limit_s)
        self._limit_s = limit_s
        self._has_checkpoints = bool(recipe.checkpoint)
        self._new_until = math.inf
        self._paused_at = -math.inf
        self._taken_s: dict[str, float] = {}

    def watch(self, now: float, *, in_touch: bool, paused: bool) -> None:
        if in_touch:
            self._new_until = min(self._new_until, now + opening_s(self._limit_s))
        if paused:
            self._paused_at = now

    def fits(self, tasks: Sequence[Task], index: int, now: float) -> bool:
        """Whether this task of a job may start. The first trial of a block answers for it all."""
        last = index
        if index == 0 or not _keeps_job(tasks[index - 1]):
            while _keeps_job(tasks[last]) and last + 1 < len(tasks):
                last += 1
        needed_s = sum(map(self._needed_s, tasks[index : last + 1]))
        return now <= self._new_until or now + _HEADROOM * needed_s < self.ends_at

    def learn(self, task: Task, seconds: float) -> None:
        """The next task was queued before this one ended, so its own estimate may be missing."""
        if seconds >= _SHORT_S:
            self._taken_s[_kind_of(task)] = seconds

    def explained(
        self, event: Abandoned, task: Task, began_at: float, *, waited: bool
    ) -> Abandoned:
        """Add what the time limit has shown of a task's length. `waited` is for a parent."""
        if event.detail != TIME_IS_UP or not self._is_whole(task):
            return event
        ran_s = self.ends_at - max(began_at, self._paused_at)
        if waited or began_at > self._new_until or self._paused_at >= began_at:
            return replace(event, outlasted_s=ran_s)
        detail = (
            f"it did not end within a whole Slurm job of {self._limit_s / 60:g} min; "
            "raise `time` under `slurm`, or set `timeout` or `checkpoint`"
        )
        return replace(event, detail=detail, never_fits=True)

    def _needed_s(self, task: Task) -> float:
        if not self._is_whole(task):
            return 0.0
        return max(task.expected_s, self._taken_s.get(_kind_of(task), 0.0))

    def _is_whole(self, task: Task) -> bool:
        """Whether it has to run from start to end in one job."""
        return not (self._has_checkpoints and isinstance(task, TrialTask))


def _kind_of(task: Task) -> str:
    """The same for the trials of one cell, and for the blocks of one combination."""
    parts = task.trials if isinstance(task, BlockTask) else (task,)
    return f"{type(task).__name__} {sorted(str(part.params) for part in parts)}"


def _keeps_job(task: Task) -> bool:
    return isinstance(task, TrialTask) and task.keeps_job
