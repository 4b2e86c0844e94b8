"""What the folders of a build hold when its steps lie over each other, and where they must be."""

import functools
import os
from collections.abc import Sequence

from measurer.files.build_archives import StoredStep
from measurer.files.build_folders import PRODUCT, WORK
from measurer.files.inputs import Inputs
from measurer.files.mentions import Mention
from measurer.files.trees import FileTree, parent_of


class BuildPlan:
    """With `work`, it is the start of a later step, and that tree is what the first step saw."""

    def __init__(
        self, steps: Sequence[StoredStep], inputs: Inputs, work: FileTree | None = None
    ) -> None:
        self.steps = steps
        self.headers = [step.header for step in steps if step.header]
        self.trees = {PRODUCT: FileTree()}
        for step in steps:
            _lay(step, PRODUCT, self.trees[PRODUCT])
        mentions = [each for found in self._mentions(PRODUCT).values() for each in found]
        self.leads_to_work = any(each.is_of_work for each in mentions)
        self.uses_work = any(each.is_of_work and not each.is_for_debuggers for each in mentions)
        self._work_at: dict[str, str] = {}
        if work or self.leads_to_work:
            self._lay_work(inputs, work)
        if work or self.uses_work:
            mentions += [each for found in self._mentions(WORK).values() for each in found]
        named = {each.folder for each in mentions if each.ties_to_a_path}
        # The paths that its files name. If there are none, it works anywhere.
        made_at = list(dict.fromkeys(header.folder for header in self.headers))
        self.paths = [path for path in made_at if os.path.basename(path) in named]

    @property
    def usual_paths(self) -> list[str]:
        """Where it costs no waiting, a build is used where it was made: some paths go unseen."""
        if self.paths or len(self.headers) != len(self.steps):
            return self.paths
        *earlier, last = self.headers
        is_its_own = last.inherits_path or all(h.folder != last.folder for h in earlier)
        return [last.folder] if is_its_own and len(last.over) == len(earlier) else []

    @functools.cached_property
    def has_uncompiled_python(self) -> bool:
        return any(
            name.endswith(".py") and f"{parent_of(name)}/__pycache__" not in tree.children
            for tree in self.trees.values()
            for name in tree.entries
        )

    @property
    def identity(self) -> object:
        """Nothing says that archives of format 1 with equal names are equal, so they have none."""
        made = [[header.folder, header.checksum] for header in self.headers]
        names = [step.archive.name for step in self.steps]
        return [names, made] if len(made) == len(names) else None

    def files_that_name_paths(self, top: str) -> set[str]:
        files = self._mentions(top).items()
        return {name for name, found in files if any(each.ties_to_a_path for each in found)}

    def _mentions(self, top: str) -> dict[str, set[Mention]]:
        """By file, for those that no later step has replaced."""
        entries = self.trees[top].entries
        return {
            name.removeprefix(top): found
            for step in self.steps
            for name, found in step.mentions.items()
            if name.startswith(top)
            and (entry := entries.get(name.removeprefix(top)))
            and entry.archive is step.archive
        }

    def targets(self, paths: Sequence[str]) -> dict[str, str]:
        """Which tree each folder at these paths shows. The last path comes first."""
        targets = {
            path + top: self._work_at.get(path + top, top)
            for path in reversed(paths)
            for top in (PRODUCT, WORK)
            if top in self.trees
        }
        for header in self.headers:
            for other, origin in header.origins if header.folder in paths else ():
                targets[other] = self._work_at.get(origin, WORK)
        return targets

    def _lay_work(self, inputs: Inputs, work: FileTree | None) -> None:
        work = self.trees[WORK] = (work or inputs.tree(self.headers[-1].inputs)).copy()
        kept = [
            (step, step.header) for step in self.steps if step.header and step.header.keeps_work
        ]
        # In format 2 each step has a working folder of its own. A newer step goes on in the last
        # one that it saw.
        old = [(step, header) for step, header in kept if header.version == 2]
        seen = {name for header in self.headers if header.version > 2 for name in header.over}
        old.sort(key=lambda each: each[0].archive.name in seen)
        for step, header in old[:-1]:
            top = self._work_at[header.folder + WORK] = f"{WORK}-{len(self.trees)}"
            self.trees[top] = inputs.tree(header.inputs).copy()
            _lay(step, WORK, self.trees[top])
        for step, header in kept:
            if header.folder + WORK not in self._work_at:
                _lay(step, WORK, work)


def _lay(step: StoredStep, top: str, tree: FileTree) -> None:
    for name in step.header.removed if step.header else ():
        if name.startswith(top):
            tree.drop(os.fsdecode(name.encode("latin-1")).removeprefix(top))
    tree.lay(step.archive, top if step.header else "")
