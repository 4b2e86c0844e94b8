"""Copies of steps' working folders, for an attempt that must share them with no other."""

from collections.abc import Sequence

from measurer.files.build_archives import Step
from measurer.files.build_folders import PRODUCT, WORK
from measurer.files.inputs import Inputs
from measurer.files.layouts import Layout


class OwnWork:
    """They lie beside the product in `path`, under names as long as `WORK`."""

    def __init__(self, path: str, steps: Sequence[Step]) -> None:
        self._path = path
        made = [(step, step.header) for step in steps if step.header]
        kept = {f"/w{n:03}": each for n, each in enumerate(made) if each[1].keeps_work}
        self._steps = {top: step for top, (step, _) in kept.items()}
        self.origins = [(path + top, header.folder + WORK) for top, (_, header) in kept.items()]
        self.moves = [(old, new) for new, old in self.origins]
        self.moves += [(header.folder + PRODUCT, path + PRODUCT) for _, header in made]

    def layouts(self, inputs: Inputs) -> dict[str, Layout]:
        return {top: step.work(inputs, self._path, self.moves) for top, step in self._steps.items()}
