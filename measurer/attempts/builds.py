"""An attempt at one build step."""

import stat
from pathlib import Path

from measurer.attempts.execution import Execution
from measurer.attempts.supervisor import Interrupted
from measurer.errors import Unfit
from measurer.files.build_archives import LeadsToCopy
from measurer.processes.readings import Limits
from measurer.shared.archives import BadArchive, walk
from measurer.shared.causes import Cause
from measurer.shared.results import Outcome
from measurer.shared.tasks import BuildTask


def run_build(execution: Execution, task: BuildTask) -> Outcome:
    if task.settings and task.settings.source:
        _check_out(execution, task.settings.source)
    product = Path(execution.places.build)
    result = execution.run(execution.arguments_of(execution.recipe.build[task.step]), Limits())
    execution.keep_logs(result.reading)
    failure, stored, has_changes = result.failure.reason if result.failure else None, None, True
    if execution.workspace.shared_changed_steps():
        execution.resources.builds.suspects.add(task.id)
        raise Interrupted("stopped", "the folders of an earlier step changed while it ran")
    if name := execution.workspace.changed_in_own_work():
        failure = (
            f"the step changed {name!r} in the working folder of an earlier step, which all "
            "variants share; work on a copy, or do both in one step"
        )
    if failure is None and (product.is_symlink() or not product.is_dir()):
        failure = "the step removed $BUILD; leave its product in that folder"
    if failure is None:
        packed = execution.workspace.extra("build.tar")
        if execution.guard:
            for folder in (execution.places.build, execution.places.work):
                execution.guard.mask_clones(folder, execution.note)
        try:
            has_changes = execution.workspace.pack_step(task, packed)
        except PermissionError as error:
            failure = f"the step left {error.filename}, which cannot be read"
        except LeadsToCopy as error:
            failure = (
                f"{error} has a relative path to a passing copy of an earlier step's working "
                "folder; use an absolute one, or mend the step or trial that writes there"
            )
        else:
            failure = execution.guard.refusal_of_build(packed) if execution.guard else None
        if failure is None:
            execution.storage.upload(stored := f"{execution.folder}/build.tar", packed)
    return Outcome(
        failure=failure,
        cause=result.failure.cause if result.failure else Cause.BAD_OUTPUT if failure else None,
        exit_code=result.exit_code,
        wall_s=result.reading.wall_s,
        paused_s=result.paused_s,
        cpu_s=result.reading.cpu_s,
        max_rss_bytes=result.reading.max_rss_bytes or None,
        cpus=execution.attempt.cpus,
        archive=stored,
        product_bytes=_size_of(product) if stored else None,
        changed_nothing=not has_changes,
    )


def _size_of(product: Path) -> int:
    files = (found.status for found in walk("", product, verbatim=True, on_error=lambda *_: None))
    return sum({each.st_ino: each.st_size for each in files if stat.S_ISREG(each.st_mode)}.values())


def _check_out(execution: Execution, archive: str) -> None:
    """In the step's working folder, which is kept only if the product points at it."""
    folder = Path(execution.places.work, f"source-{Path(archive).stem[:12]}")
    try:
        execution.storage.unpack(archive, folder)
    except (BadArchive, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and execution.storage.store.exists(archive):
            raise
        problem = f"{archive} is damaged or missing"
        raise Unfit(f"{problem}; run the experiment again to store it anew") from error
    execution.resources.give_to_trials(folder)
    execution.variables.setdefault("SOURCE", str(folder))
