"""Settles `repository`, and checks what refers to its revisions. Only `tags` asks git yet."""

import os
from collections.abc import Callable, Sequence

from dispatcher.config import limits
from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.findings import Refused, quoted
from dispatcher.config.forms.matrix import Tags
from dispatcher.config.repository import (
    AXIS,
    LAST_CHANGE,
    LAST_RUN,
    WORKING_TREE,
    candidate_among,
    is_path,
    location_of,
    moving_among,
)
from dispatcher.config.resolve.build_axes import variables_of_step, variables_of_trials
from dispatcher.config.secret_values import named_in

TagsIn = Callable[[str, Sequence[str]], Sequence[str]]  # of a repository and globs


def resolve_address(draft: Draft, folder: str) -> None:
    values = draft.values
    if is_path(repository := values["repository"]):
        values["repository"] = os.path.realpath(
            os.path.join(folder, os.path.expanduser(repository))
        )
    for name in named_in(location_of(repository).login or ""):
        if name not in values.get("secrets", ()) and draft.sound("secrets"):
            remedy = f"list {name} in `secrets`, and export it in the launching shell"
            draft.add("repository", f"${name} is not one of `secrets`", remedy)


def resolve_tags(draft: Draft, tags_in: TagsIn | None) -> None:
    values, matrix = draft.values, draft.values["matrix"]
    for axis, written in matrix.items():
        if not isinstance(written, Tags):
            continue
        matrix[axis] = ()
        try:
            if axis != AXIS:
                raise Refused(f"only the axis `{AXIS}` can have `tags`", f"rename it to `{AXIS}`")
            if draft.lacks("repository"):
                raise Refused("`tags` needs a `repository`", "add it, as in `repository: .`")
            if written.patterns and draft.sound("repository", "secrets"):
                if values.get("commits", {}).keys() >= {*written.patterns}:
                    matrix[axis] = written.patterns
                elif tags_in is None:
                    raise Refused("this command cannot look `tags` up", "list the tags by name")
                else:
                    matrix[axis] = tuple(tags_in(values["repository"], written.patterns))
                values["tags"] = written.patterns
        except Refused as refused:
            (draft.scope("matrix") / axis).add(
                draft.places.get("matrix"), refused.problem, refused.remedy
            )


def resolve_repository(draft: Draft, cells: Cells) -> None:
    if AXIS not in cells.axes:
        remedy = "name what to measure, as in `matrix: {revision: [v1.0, main]}`"
        draft.add("repository", "there is no axis `revision`", remedy)
        return
    revisions, pinned = cells.values(AXIS), draft.values.get("commits", {})
    for value in sorted(pinned.keys() - {*revisions}):
        draft.warn("commits", f"{quoted(value)} is no value of `{AXIS}`")
    unpinned = [value for value in revisions if value not in pinned]
    if len(revisions) > limits.REVISIONS:
        problem = f"{len(revisions):,} revisions pass the limit of {limits.REVISIONS:,}"
        draft.add("matrix", problem, "split the experiment")
    elif odd := [each for each in revisions if each.startswith("-") or not each.isprintable()]:
        draft.add("matrix", f"{quoted(odd[0])} is no revision", "name a branch, tag or commit")
    elif moving := moving_among(unpinned):
        _check_moving(draft, revisions, moving)
    if draft.sound("build"):
        _check_source_is_used(draft)
    if WORKING_TREE in unpinned:
        _check_working_tree(draft, moving_among(unpinned))


def _check_working_tree(draft: Draft, moving: str | None) -> None:
    if not is_path(draft.values["repository"]):
        remedy = "name the folder of your clone, as in `repository: .`"
        draft.add("repository", f"is a URL, which has no `{WORKING_TREE}`", remedy)
    elif moving:
        problem = f"`{moving}` cannot follow `{WORKING_TREE}`: a series moves along commits"
        draft.add("matrix", problem, f"write `HEAD` for `{WORKING_TREE}`, or for `{moving}`")
    elif draft.sound("build") and not any(AXIS in step.per for step in draft.values["build"]):
        problem = f"the files of `{WORKING_TREE}` are only in $SOURCE, which no build step gets"
        draft.add("matrix", problem, f"build $SOURCE in a step with `per: [{AXIS}]`")


def _check_moving(draft: Draft, revisions: tuple[str, ...], moving: str) -> None:
    values = draft.values
    if LAST_RUN in revisions and LAST_CHANGE in revisions:
        draft.add("matrix", f"has both `{LAST_RUN}` and `{LAST_CHANGE}`", "keep one of them")
    elif candidate_among(revisions, values.get("baseline")) is None:
        remedy = f"add the branch, as in `revision: [{moving}, main]`"
        draft.add("matrix", f"`{moving}` has no other revision to follow", remedy)
    elif isinstance(values["compare"], tuple) and AXIS in values["compare"]:
        problem = f"names other axes beside {AXIS}, so no night could be compared with `{moving}`"
        draft.add("compare", problem, f"write `compare: {AXIS}`")
    elif values["compare"] == AXIS and len(revisions) == 2:
        baseline = values.setdefault("baseline", moving)
        if baseline != moving and (values.get("gate") or values.get("notify")):
            problem = f"is {quoted(baseline)}, so a change for the better would be the regression"
            draft.add("baseline", problem, f"write `baseline: {moving}`")
    elif moving == LAST_CHANGE and (values["compare"], values.get("baseline")) != (AXIS, moving):
        problem = f"`{moving}` is not the baseline, so no change could move it"
        draft.add("matrix", problem, f"write `compare: {AXIS}` and `baseline: {moving}`")


def _check_source_is_used(draft: Draft) -> None:
    values, per = draft.values, f"`per: [{AXIS}]`"
    steps, in_trials = values["build"], variables_of_trials(draft)
    users = [
        f"step {number}"
        for number, step in enumerate(steps, 1)
        if AXIS not in step.per and "SOURCE" in variables_of_step(step.command)
    ] + ["a trial"] * ("SOURCE" in in_trials)
    if users and "SOURCE" not in values.get("env", {}) and "SOURCE" not in values["matrix"]:
        problem = f"{users[0]} uses $SOURCE, which only a build step with {per} gets"
        draft.add("repository", problem, f"let a step with {per} copy what is needed to $BUILD")
    elif not any(AXIS in step.per for step in steps) and in_trials.isdisjoint({"COMMIT", AXIS}):
        draft.add(
            "repository",
            f"no build step has {per}, so every revision would run the same code",
            f"build $SOURCE in a step with {per}, or use $COMMIT in `command` or `setup`",
        )
