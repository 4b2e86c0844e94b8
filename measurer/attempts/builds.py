"""An attempt at one build step."""

import functools
import os
import stat
from pathlib import Path

from msgspec.structs import replace

from measurer.attempts import linking
from measurer.attempts.execution import CommandEnd, Execution
from measurer.attempts.suites import list_benchmarks
from measurer.errors import Unfit
from measurer.files.build_archives import pack_step
from measurer.files.build_copies import BuildCopy
from measurer.files.build_folders import PRODUCT, WORK, build_path
from measurer.files.mentions import differ_only_in_path
from measurer.files.plans import BuildPlan
from measurer.files.trees import StoredFile
from measurer.linking.recording import Recording
from measurer.processes.readings import Limits
from measurer.shared.causes import Cause
from measurer.shared.results import Outcome
from measurer.shared.stored.archives import BadArchive, chunks_of, link_of, walk
from measurer.shared.tasks import BuildTask
from measurer.suites.programs import CannotList

_SHARED_PATH = (
    "an earlier step names its own path, and when it ran again at another, {}. So the builds over "
    "it take turns on each machine. To avoid that, give that step the `per` of this one"
)
_SAME_CODE = (
    "the step put nothing in $BUILD, so every revision would run the same code; "
    "put the product there, or use $COMMIT in `command`"
)

_LaidOut = tuple[BuildCopy, Recording | None]


def run_build(execution: Execution, task: BuildTask) -> Outcome:
    resources, recipe = execution.resources, execution.recipe
    steps = resources.builds.steps(task.builds)
    plan = BuildPlan(steps, resources.inputs, resources.inputs.tree(recipe.inputs))
    own_path = build_path(beside=plan.headers[-1].folder if plan.headers else None)
    # A step stays at the path of the one before if it can, since some mentions of it go unseen.
    has_same_values = bool(task.earlier) and task.earlier[-1].params == task.params
    inherited = plan.usual_paths if has_same_values and not plan.paths else []
    copy, recording = _remake(execution, task, plan, own_path) or _lay_out(
        execution, task, plan, plan.paths or inherited or [own_path]
    )
    programs = Outcome()
    product = Path(execution.places.build)
    result = _run_step(execution, task)
    execution.keep_logs(result.reading)
    failure, stored, has_changes = result.failure.reason if result.failure else None, None, True
    if failure is None and (product.is_symlink() or not product.is_dir()):
        failure = "the step removed $BUILD; leave its product in that folder"
    benchmarks, startup_s = dict[str, str](), None
    if failure is None and task.lists:
        try:
            benchmarks, startup_s = list_benchmarks(execution, result.reading)
        except CannotList as error:
            failure = str(error)
    if failure is None:
        packed = execution.workspace.extra("build.tar")
        if execution.guard:
            for folder in (execution.places.build, execution.places.work):
                execution.guard.mask_clones(folder, execution.note)
        is_last_of_all = len(task.builds) == task.step == len(recipe.build) - 1
        try:
            has_changes = pack_step(
                copy.path,
                copy.copies,
                packed,
                over=task.builds,
                inputs=recipe.inputs,
                keeps_work=plan.leads_to_work or not is_last_of_all,
                inherits_path=bool(inherited),
                links_of=functools.partial(linking.links_to_store, execution, recording, plan),
            )
        except PermissionError as error:
            failure = f"the step left {error.filename}, which cannot be read"
        else:
            failure = execution.guard.refusal_of_build(packed) if execution.guard else None
        if not failure and task.gives_revision and _gives_nothing(task, plan, product, has_changes):
            failure = _SAME_CODE
        if failure is None:
            if recording:
                programs = linking.what_varies(execution, recording, plan, packed)
            if execution.guard:
                execution.guard.mask_archive(packed)
            execution.storage.upload(stored := f"{execution.folder}/build.tar", packed)
    return replace(
        programs,
        failure=failure,
        cause=result.failure.cause if result.failure else Cause.BAD_OUTPUT if failure else None,
        exit_code=result.exit_code,
        wall_s=result.reading.wall_s,
        paused_s=result.paused_s,
        cpu_s=None if result.reading.is_partial else result.reading.cpu_s,
        max_rss_bytes=None if result.reading.is_partial else result.reading.max_rss_bytes or None,
        cpus=execution.attempt.cpus,
        archive=stored,
        product_bytes=_size_of(product) if stored else None,
        changed_nothing=not has_changes,
        benchmarks=benchmarks,
        startup_s=startup_s,
    )


def _gives_nothing(task: BuildTask, plan: BuildPlan, product: Path, has_changes: bool) -> bool:
    """Whether a revision was installed somewhere that all revisions share, as by `pip install`."""
    had_source = any(step.settings and step.settings.source for step in task.earlier)
    return not (any(product.iterdir()) and (has_changes or had_source or plan.leads_to_work))


def _lay_out(execution: Execution, task: BuildTask, plan: BuildPlan, paths: list[str]) -> _LaidOut:
    copy, places = execution.workspace.lay_out_step(plan, paths, execution.rest)
    execution.move_to(places)
    execution.exported = {}
    return copy, linking.start_recording(execution, copy.path) if task.records_links else None


def _run_step(execution: Execution, task: BuildTask) -> CommandEnd:
    if task.settings and task.settings.source:
        _check_out(execution, task.settings.source)
    return execution.run(execution.arguments_of(execution.recipe.build[task.step]), Limits())


def _remake(execution: Execution, task: BuildTask, plan: BuildPlan, path: str) -> _LaidOut | None:
    """Run the earlier steps again at `path`, so that this variant need not share their path.

    Only files that name the path are taken from this run, and only if they differ in nothing else.
    So all variants get the same data, even from a step that makes it at random.
    """
    can_repeat = len(task.earlier) == task.step and plan.trees.keys() == {PRODUCT, WORK}
    if not can_repeat or not any(
        earlier.params != task.params and step.header and step.header.folder in plan.paths
        for earlier, step in zip(task.earlier, plan.steps, strict=True)
    ):
        return None
    inputs = execution.resources.inputs
    copy, recording = _lay_out(
        execution, task, BuildPlan((), inputs, inputs.tree(execution.recipe.inputs)), [path]
    )
    for earlier in task.earlier:
        if _run_step(execution.for_step(earlier), earlier).failure:
            execution.note(_SHARED_PATH.format(f"step {earlier.step + 1} failed"))
            return None
    for top in (PRODUCT, WORK):
        files = plan.trees[top].entries
        for name in (remade := plan.files_that_name_paths(top)):
            if not _is_same(files[name], path + top + name):
                execution.note(_SHARED_PATH.format(f"{top[1:]}{name} came out differently"))
                return None
            os.utime(
                path + top + name, ns=(files[name].member.mtime_ns,) * 2, follow_symlinks=False
            )
        copy.copies[top].switch_to(plan.trees[top])
        copy.copies[top].restore(path + top, keep=remade)
    return copy, recording


def _is_same(stored: StoredFile, path: str) -> bool:
    if stored.member.link:
        return differ_only_in_path([os.fsencode(stored.member.link)], [os.fsencode(link_of(path))])
    assert stored.archive
    content = stored.archive.chunks(stored.member)
    return os.path.isfile(path) and differ_only_in_path(content, chunks_of(path))


def _size_of(product: Path) -> int:
    files = (found.status for found in walk("", product, verbatim=True, on_error=lambda *_: None))
    return sum({each.st_ino: each.st_size for each in files if stat.S_ISREG(each.st_mode)}.values())


def _check_out(execution: Execution, archive: str) -> None:
    """Make the checkout in the working folder, unless an earlier step has it there."""
    folder = Path(execution.places.work, f"source-{Path(archive).stem[:12]}")
    execution.variables.setdefault("SOURCE", str(folder))
    if folder.exists():
        return
    try:
        execution.storage.unpack(archive, folder)
    except BadArchive as error:
        problem = f"{archive} is damaged or missing"
        raise Unfit(f"{problem}; run the experiment again to store it anew") from error
    execution.resources.give_to_trials(folder)
