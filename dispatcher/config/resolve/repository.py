"""Settles `repository`, and checks what refers to its revisions. Git is not asked yet."""

import os
import re

from dispatcher.config import limits
from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.findings import quoted
from dispatcher.config.forms.work import Command, text_of
from dispatcher.config.repository import AXIS, LAST_RUN, candidate_among, is_path, location_of
from dispatcher.config.secret_values import named_in


def resolve_repository(draft: Draft, folder: str, cells: Cells) -> None:
    values = draft.values
    if is_path(repository := values["repository"]):
        values["repository"] = os.path.realpath(
            os.path.join(folder, os.path.expanduser(repository))
        )
    for name in named_in(location_of(repository).login or ""):
        if name not in values.get("secrets", ()) and draft.sound("secrets"):
            remedy = f"list {name} in `secrets`, and export it in the launching shell"
            draft.add("repository", f"${name} is not one of `secrets`", remedy)
    if AXIS not in cells.axes:
        remedy = "name what to measure, as in `matrix: {revision: [v1.0, main]}`"
        draft.add("repository", "there is no axis `revision`", remedy)
        return
    revisions = cells.values(AXIS)
    if len(revisions) > limits.REVISIONS:
        problem = f"{len(revisions):,} revisions pass the limit of {limits.REVISIONS:,}"
        draft.add("matrix", problem, "split the experiment")
    elif odd := [each for each in revisions if each.startswith("-") or not each.isprintable()]:
        draft.add("matrix", f"{quoted(odd[0])} is no revision", "name a branch, tag or commit")
    elif LAST_RUN in revisions:
        _check_last_run(draft, revisions)
    if draft.sound("build"):
        _warn_of_unused_source(draft)


def _check_last_run(draft: Draft, revisions: tuple[str, ...]) -> None:
    values = draft.values
    if candidate_among(revisions, values.get("baseline")) is None:
        remedy = f"add the branch, as in `revision: [{LAST_RUN}, main]`"
        draft.add("matrix", f"`{LAST_RUN}` has no other revision to follow", remedy)
    elif values["compare"] == AXIS and len(revisions) == 2:
        baseline = values.setdefault("baseline", LAST_RUN)
        if baseline != LAST_RUN and (values.get("gate") or values.get("notify")):
            problem = f"is {quoted(baseline)}, so a change for the better would be the regression"
            draft.add("baseline", problem, f"write `baseline: {LAST_RUN}`")


def _warn_of_unused_source(draft: Draft) -> None:
    values = draft.values

    def uses(command: Command | None, names: str) -> bool:
        return re.search(rf"\$\{{?({names})\b", text_of(command)) is not None

    per = f"`per: [{AXIS}]`"
    steps, command = values["build"], values.get("command")
    if "SOURCE" not in values.get("env", {}) and "SOURCE" not in values["matrix"]:
        users = [
            f"step {n}"
            for n, s in enumerate(steps, 1)
            if AXIS not in s.per and uses(s.command, "SOURCE")
        ]
        for user in users + ["`command`"] * uses(command, "SOURCE"):
            warning = f"{user} uses $SOURCE, which only a build step with {per} gets"
            draft.warn("repository", warning)
    if not any(AXIS in step.per for step in steps) and not uses(command, f"COMMIT|{AXIS}"):
        warning = f"no build step has {per}, so every revision may run the same code"
        draft.warn("repository", warning)
