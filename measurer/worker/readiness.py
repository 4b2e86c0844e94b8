"""Finds out, before any trial starts, whether every trial would fail for one reason."""

import shutil

from measurer.attempts.resources import Resources
from measurer.attempts.slot import Slot
from measurer.attempts.state import Board
from measurer.errors import Unfit
from measurer.shared.tasks import TrialTask


def check_readiness(board: Board, resources: Resources) -> None:
    recipe = board.recipe
    if recipe.instrument and not shutil.which("valgrind"):
        raise Unfit(
            f"`instrument: {recipe.instrument}` needs valgrind, which {board.host.name} lacks; "
            "install it, or for a cloud run add it to `packages`"
        )
    commands = (recipe.command, recipe.measure, *recipe.build)
    if any(isinstance(command, str) for command in commands) and not shutil.which("bash"):
        raise Unfit(
            f"a command that is a string needs bash, which {board.host.name} lacks; "
            "install it, or write the command as a list"
        )
    # With builds, the class may import something that does not exist yet.
    if recipe.worker and not recipe.build:
        slot = Slot(board, resources, secret=None)
        task = TrialTask(id="import-check", number=1, params={}, repetition=1, seed=0)
        try:
            problem = slot.check_python_worker(*slot.plan([task], task.id))
        finally:
            slot.close()
        if problem:
            raise Unfit(
                f"cannot load `worker: {recipe.worker}`: {problem}; "
                "list its module under `inputs`, or install it beside measure-worker"
            )
