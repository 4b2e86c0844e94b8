"""An attempt at one build step."""

from measurer.attempts.execution import Execution
from measurer.processes.wire import Limits
from measurer.shared.results import Outcome
from measurer.shared.tasks import BuildTask


def run_build(execution: Execution, task: BuildTask) -> Outcome:
    product = execution.workspace.extra_folder("build")
    for archive in task.builds:
        execution.storage.unpack(archive, product)
    execution.resources.give_to_trials(product)
    execution.variables["BUILD"] = str(product)
    result = execution.run(execution.arguments_of(execution.recipe.build[task.step]), Limits())
    execution.keep_logs(result.reading)
    failure, stored = result.failure, None
    if failure is None and (product.is_symlink() or not product.is_dir()):
        failure = "the step removed $BUILD; leave its product in that folder"
    if failure is None:
        stored = f"{execution.folder}/build.tar"
        execution.storage.upload_archive(stored, product)
    return Outcome(
        failure=failure,
        exit_code=result.exit_code,
        wall_s=result.reading.wall_s,
        paused_s=result.paused_s,
        cpu_s=result.reading.cpu_s,
        max_rss_bytes=result.reading.max_rss_bytes or None,
        cpus=execution.attempt.cpus,
        archive=stored,
    )
