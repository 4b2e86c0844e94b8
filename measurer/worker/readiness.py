"""Finds out, before any trial starts, whether every trial would fail for one reason."""

import shutil

from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.slot import Slot
from measurer.errors import Unfit
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import TrialTask


def check_readiness(recipe: Recipe, monitor: StateMonitor, resources: Resources) -> None:
    machine = monitor.state.host.name
    if recipe.instrument and not shutil.which("valgrind"):
        raise Unfit(
            f"`instrument: {recipe.instrument}` needs valgrind, which {machine} lacks; "
            "install it, or for a cloud run add it to `packages`"
        )
    commands = (recipe.command, recipe.measure, *recipe.build)
    if any(isinstance(command, str) for command in commands) and not shutil.which("bash"):
        raise Unfit(
            f"a command that is a string needs bash, which {machine} lacks; "
            "install it, or write the command as a list"
        )
    # With builds, the class may import something that does not exist yet.
    if recipe.worker and not recipe.build:
        slot = Slot(monitor, resources, secret=None)
        task = TrialTask(id="import-check", number=1, params={}, repetition=1, seed=0)
        try:
            problem = slot.check_python_worker(slot.plan(recipe, task, task.id))
        finally:
            slot.close()
        if problem:
            raise Unfit(
                f"cannot load `worker: {recipe.worker}`: {problem}; "
                "list its module under `inputs`, or install it beside measure-worker"
            )
