"""Settles what is measured: the cells, their files, and the keys that refer to axes."""

import os
import re
from functools import partial
from math import prod

from dispatcher.config import limits
from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.findings import Refused, choose_from, quoted
from dispatcher.config.forms.matrix import Glob, check_axis_count, excluded, included
from dispatcher.config.model import DEFAULT_MAX_TRIALS, BuildStep
from dispatcher.config.repository import AXIS
from dispatcher.config.resolve.build_axes import check_shared_builds
from dispatcher.config.resolve.comparisons import resolve_comparisons
from dispatcher.config.resolve.inputs import Inputs
from dispatcher.config.resolve.machines import resolve_machines
from dispatcher.config.resolve.repository import (
    TagsIn,
    resolve_address,
    resolve_repository,
    resolve_tags,
)
from dispatcher.config.resolve.settings import axis_with_commands, check_commands, resolve_settings
from dispatcher.config.resolve.site import FILESTORES
from dispatcher.config.resolve.suite import resolve_suite
from dispatcher.config.variants import axes_in

# A last command that only changes its own shell. What it exports does reach `command`.
_ENDS_WITH_ITS_SHELL = re.compile(
    r"(?:^|[;\n]|&&)\s*((cd|ulimit|umask) [^;&|\n()]*|(\w+)=[^;&|\s()`]*)\Z"
)
_NOT_COMMANDS = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.S)
_EXPORTS_ALL = re.compile(r"\bset +-\w*a|\ballexport\b")
_OF_EVERY_ROW = ("wall_s", "cpu_s", "max_rss_bytes", "peak_memory_bytes", "cost_usd")


def resolve_trials(
    draft: Draft, folder: str, *, matrix_overridden: bool, tags_in: TagsIn | None
) -> None:
    if "repository" in draft.values:
        resolve_address(draft, folder)
    elif draft.values.get("commits") and draft.sound("repository"):
        draft.add("commits", "there is no `repository`", "add one, or remove this key")
    resolve_tags(draft, tags_in)
    _resolve_files(draft, folder)
    resolve_settings(draft)
    _check_work(draft)
    _check_sets_and_events(draft)
    _check_success_codes(draft)
    _check_setup(draft)
    _resolve_axes(draft)
    resolve_suite(draft)
    has_cells = _resolve_cells(draft, matrix_overridden)
    resolve_machines(draft, has_cells=has_cells)
    if has_cells and "repository" in draft.values:
        resolve_repository(draft, _cells(draft))


def _check_work(draft: Draft) -> None:
    values = draft.values
    by_value = axis_with_commands(draft)
    if draft.lacks("command", "worker", "suite") and not by_value:
        remedy = "add what each trial runs, as in `command: sleep 1`, or `worker: module:Class`"
        draft.add("command", "is missing", remedy)
    elif ("command" in values or by_value) and "worker" in values:
        draft.add("worker", "a trial runs `command` or `worker`, not both", "remove one of them")
    if "harness" in values and values.get("snapshot") and draft.lacks("measure"):
        draft.add("harness", "with `snapshot`, reads only what `measure` prints", "add `measure`")
    if "timeout" in values and values["timeout"] <= values.get("max_total_time", 0):
        draft.warn("timeout", "is not above max_total_time, so a trial that runs that long fails")


def _check_sets_and_events(draft: Draft) -> None:
    values = draft.values
    for key, kind in values.get("metrics", {}).items():
        if kind not in ("set", "time-to-event"):
            continue
        what = f"{quoted(key)} cannot be a {kind}"
        if key in _OF_EVERY_ROW:
            draft.add("metrics", f"{what}: every row has that field", "choose another name")
        elif {"*", "?"} & set(key):
            draft.add("metrics", f"{what}: it is a glob", "name each such metric in full")
        elif not draft.lacks("harness", "suite"):
            draft.add("metrics", f"{what}: a harness gives only numbers", "remove one of them")
        elif draft.lacks("measure", "worker"):
            draft.add("metrics", f"{what}: nothing gives its value", "add a `measure`")
        elif kind == "time-to-event" and values.get("trials") == "auto":
            problem = f"{what} under `trials: auto`, whose pairs need a value on each side"
            draft.add("metrics", problem, "give `trials` a number, such as 20")


def _check_success_codes(draft: Draft) -> None:
    if any(draft.values.get("success_codes", ())) and "worker" in draft.values:
        remedy = "remove it; a `worker` fails by raising an exception"
        draft.add("success_codes", "is for `command`", remedy)


def _check_setup(draft: Draft) -> None:
    if not isinstance(setup := draft.values.get("setup"), str):
        return
    code = _NOT_COMMANDS.sub(lambda found: "-" * len(found[0]), setup := setup.strip())
    if not (idle := _ENDS_WITH_ITS_SHELL.search(code)):
        return
    # A second `cd` or `umask` goes back, and a variable that came up before may be exported.
    word, earlier = idle[2] or idle[3], code[: idle.start()]
    if word != "ulimit" and re.search(rf"\b{word}\b", earlier):
        return
    is_inherited = word in draft.values.get("env", {}) or word in os.environ
    if idle[3] and (is_inherited or _EXPORTS_ALL.search(earlier)):
        return
    problem = f"ends with {quoted(setup[idle.start(1) :])}, which has no effect on `command`"
    remedy = "move that to the start of `command` or, for a variable, write `export` before it"
    draft.add("setup", problem, remedy)


def _resolve_files(draft: Draft, folder: str) -> None:
    values = draft.values
    inputs = Inputs(folder, [values[key] for key in FILESTORES if key in values])
    for path in values.get("inputs", ()):
        inputs.add_listed(path, draft.scope("inputs"))
    matrix = values["matrix"]
    for axis, written in matrix.items():
        if isinstance(written, Glob):
            matrix[axis] = inputs.add_axis(written.patterns, draft.scope("matrix") / axis)
    try:
        if "worker" in values:
            inputs.add_module(values["worker"])
    except Refused as refused:
        draft.add("worker", refused.problem, refused.remedy)
    values["inputs"] = inputs.by_name()


def _resolve_axes(draft: Draft) -> None:
    values, axes = draft.values, draft.axes
    steps = values.get("build", ())
    values["build"] = tuple(BuildStep(command=step.command, per=step.per) for step in steps)
    compare = values.setdefault("compare", _default_compare(draft))
    try:
        check_axis_count(len(axes))
    except Refused as refused:
        draft.add("include", refused.problem, refused.remedy)
        return
    for name in [name for name in values.get("env", ()) if name in axes]:
        draft.add("env", f"{name} is also an axis", "rename or remove one of them")
    if not axes and not draft.sound("matrix", "include"):
        return
    references = [(draft.places.get("compare"), "compare", axis) for axis in axes_in(compare)]
    references += [(step.per_place, "build.per", axis) for step in steps for axis in step.per]
    for place, key, axis in references:
        if axis not in axes:
            remedy = choose_from(axis, axes) if axes else "add it to `matrix`, or remove this"
            draft.findings.add(place, key, f"{quoted(axis)} is not an axis", remedy)


def _default_compare(draft: Draft) -> str | None:
    """Prefer `revision`: a gate that compared a repository's workloads would pass any commit."""
    values = draft.values
    revisions = values["matrix"].get(AXIS, ()) if values.get("repository") else ()
    if len(revisions) > 1 and values.get("baseline") in (None, *revisions):
        return AXIS
    return next(iter(draft.axes), None)


def _resolve_cells(draft: Draft, matrix_overridden: bool) -> bool:
    """Whether the cells are sound."""
    values = draft.values
    matrix = values["matrix"]
    if not all(matrix.values()) or not (matrix or draft.sound("matrix")):
        return False
    dropped = partial(excluded, matrix_overridden=matrix_overridden)
    for key, spell_out in (("include", included), ("exclude", dropped)):
        try:
            values[key] = spell_out(values.get(key, ()), matrix, draft.scope(key))
        except Refused as refused:
            draft.add(key, refused.problem, refused.remedy)

    cells = prod(map(len, matrix.values()))
    if cells <= limits.TRIALS and (values.get("include") or values.get("exclude")):
        if not draft.sound("include", "exclude"):
            return False
        cells = len(_cells(draft))
    key, trials = "trials", values.get("trials", 1)
    if trials == "auto":
        key, trials = "max_trials", values.get("max_trials", DEFAULT_MAX_TRIALS)
    if not cells:
        draft.add("exclude", "drops every cell", "remove an entry, or make it name more axes")
    elif cells * trials > limits.TRIALS:
        draft.add(
            "matrix" if cells > limits.TRIALS else key,
            f"{cells:,} cells x {trials:,} make {cells * trials:,} trials, "
            f"past the limit of {limits.TRIALS:,}",
            "use fewer values or repetitions, or split the experiment",
        )
    elif draft.sound("matrix", "include", "exclude"):
        check_commands(draft, resolved := _cells(draft))
        resolve_comparisons(draft, resolved)
        check_shared_builds(draft, resolved)
        return True
    return False


def _cells(draft: Draft) -> Cells:
    return Cells(draft.partial("matrix", "include", "exclude", "compare"))
