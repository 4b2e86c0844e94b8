"""Layouts in an attempt: a step records its links, and a trial links its programs again."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from measurer.attempts.commands import scripts
from measurer.attempts.execution import Execution
from measurer.attempts.suites import unneeded_programs
from measurer.errors import Unfit
from measurer.files.build_archives import StoredStep
from measurer.files.build_folders import PRODUCT
from measurer.files.plans import BuildPlan
from measurer.linking.links import CannotLink, Run
from measurer.linking.recording import Recording
from measurer.linking.stored import programs_of
from measurer.processes.launchers import MAX_SCRIPT_BYTES
from measurer.processes.readings import Limits
from measurer.shared.causes import AsBuilt
from measurer.shared.results import Outcome
from measurer.shared.stored.archives import Archive, Found
from measurer.shared.tasks import TrialTask

_MOST_NAMES = 20
_LONGEST_LINK_S = 3600.0
# The same on every worker, whatever the trial's own variables are.
_IN_A_CLEAN_ENVIRONMENT = 'cd "$0" && exec env -i PATH="$PATH" TMPDIR="$0" "$@"'
_WHY = {
    AsBuilt.UNKNOWN_LINK: "its code comes from no link that was recorded",
    AsBuilt.CHANGED: "it was changed after its link",
    AsBuilt.NOT_REPRODUCED: "its link could not be repeated",
    AsBuilt.HOLDS_SECRET: "the inputs of its link hold a secret",
    AsBuilt.OWN_LINKER: "its linker or a library was installed during the run",
}


def start_recording(execution: Execution, path: str) -> Recording:
    """From now on, the commands of this build step record their links."""
    resources, recording = execution.resources, Recording(path)
    resources.give_to_trials(recording.folder)
    # The wrappers need our Python, which another user may be unable to run.
    if not resources.user or not execution.run([sys.executable, "-ISc", ""], Limits()).failure:
        execution.exported = recording.variables(resources.environment(None) | execution.variables)
    return recording


def links_to_store(
    execution: Execution, recording: Recording | None, plan: BuildPlan, changed: Sequence[Found]
) -> list[Found]:
    if recording is None:
        return []
    execution.exported, guard = {}, execution.guard
    return recording.prove(
        changed, plan, _runner(execution), lambda path: bool(guard and guard.finds_in(path))
    )


def what_varies(
    execution: Execution, recording: Recording, earlier: BuildPlan, packed: Path
) -> Outcome:
    """The fields of a step's outcome that tell of the programs that trials will see."""
    steps, index = [*earlier.steps], recording.index
    if not (index.relinked or index.as_built or any(step.has_links for step in steps)):
        return Outcome()
    plan = BuildPlan([*steps, StoredStep(Archive(packed))], execution.resources.inputs)
    programs = programs_of(plan)
    why = {_shown(name): why for name, why in sorted(programs.as_built.items())[:_MOST_NAMES]}
    for name, reason in why.items():
        execution.note(f"{name} is measured in one layout only, since {_WHY[reason]}")
    # A trial of a suite usually runs one of its programs.
    others = sorted(unneeded_programs(plan, ()))[1:]
    return Outcome(
        relinked=tuple(map(_shown, sorted(programs.relinked)[:_MOST_NAMES])),
        as_built=tuple(why),
        why_as_built=why,
        link_s=programs.link_s([*programs.relinked.keys() - others]) or None,
    )


def link_layouts(executions: Sequence[Execution]) -> None:
    """Slots whose blocks need the same layouts share the work."""
    for waits in (False, True):
        for execution in executions:
            link_layout(execution, waits=waits)


def link_layout(execution: Execution, *, waits: bool = True) -> None:
    """Give a trial the programs of its layout, unless it has them or needs none."""
    task, resources = execution.task, execution.resources
    if not isinstance(task, TrialTask) or task.layout_seed is None or execution.is_linked:
        return
    began, held_before_s = time.monotonic(), execution.supervisor.held_s
    execution.workspace.turn.forget()  # or a pause would take the last attempt's turn again
    plan = resources.builds.plan_of(task.builds)
    if not (programs := resources.layouts.programs_of(plan)):  # as when it made its own build
        raise Unfit(
            "it cannot vary the layout, since no program of its build can be linked again; "
            "see that build's log, or set `layouts: as-built`"
        )
    unneeded = unneeded_programs(plan, task.benchmarks or ())
    needed = {name: each for name, each in programs.items() if name not in unneeded}
    for each in needed.values():
        if not os.path.exists(linker := each.links.index.links[each.source.link].linker):
            raise Unfit(
                f"it cannot vary the build's layout without the linker {linker}; "
                "install that there, or set `layouts: as-built`"
            )
    rest = execution.rest if waits else None
    files = resources.layouts.files(needed, task.layout_seed, _runner(execution), rest)
    execution.layout_files, execution.is_linked = files, len(files) == len(needed)
    spent_s = time.monotonic() - began - (execution.supervisor.held_s - held_before_s)
    execution.link_s = (execution.link_s or 0.0) + spent_s


def with_layout(execution: Execution, outcome: Outcome) -> Outcome:
    task = execution.task
    if isinstance(task, TrialTask) and task.layout is not None:
        return replace(outcome, layout=task.layout, link_s=execution.link_s)
    return outcome


def _runner(execution: Execution) -> Run:
    def run(folder: Path, arguments: Sequence[str]) -> None:
        execution.resources.give_to_trials(folder)
        command = ["sh", "-c", _IN_A_CLEAN_ENVIRONMENT, str(folder), *arguments]
        if len(script := scripts.script_of(command, "/", {}, set())) > MAX_SCRIPT_BYTES:
            (folder / "launch.sh").write_bytes(script)
            script = scripts.script_that_reads(str(folder / "launch.sh"))
        reading, _ = execution.supervisor.run(
            execution.attempt, script, Limits(_LONGEST_LINK_S), _NoWork(), 0.0
        )
        if reading.status != 0:
            execution.note("while a program was linked again", reading.stderr)
            raise CannotLink("a program could not be linked again; the attempt's log says why")

    return run


class _NoWork:
    def due_s(self) -> float:
        return 2 * _LONGEST_LINK_S

    def look(self) -> None: ...

    def before_leaving(self) -> None: ...


def _shown(name: str) -> str:
    is_product = name.startswith(PRODUCT)
    return name.removeprefix(f"{PRODUCT}/") if is_product else f"..{name}"
