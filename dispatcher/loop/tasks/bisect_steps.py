"""In a bisection a combination is a step, whose commits are decided together and not one by one."""

from collections.abc import Mapping, Sequence
from math import inf

from dispatcher.config import Experiment
from dispatcher.config.model import BISECT_AXIS
from dispatcher.statistics.sequential.bisect_steps import BisectTest, step_for
from dispatcher.statistics.sequential.candidate import Need
from dispatcher.statistics.sequential.decisions import Decision, Rule
from measurer.shared.results import Row


class Member:
    """Stands in for the `Candidate` of a commit that is not the step's oldest."""

    gate = None
    most_pairs = inf  # every block has all commits, and `need` keeps to the limit
    undecided = ()
    withheld_decisions = 0

    def __init__(self, step: BisectTest, block: list[Row], *, is_last: bool) -> None:
        self._step, self._block, self._is_last = step, block, is_last

    @property
    def pairs(self) -> int:
        return len(self._step.blocks)

    @property
    def is_open(self) -> bool:
        return self._step.is_open

    @property
    def decisions(self) -> tuple[BisectTest, ...]:
        """To be counted. The ledger gets none, since reading the rows again gives the same."""
        return () if self.is_open else (self._step,)

    def add(self, variant: Row, baseline: Row) -> list[Decision]:
        self._block.append(variant)
        if self._is_last:
            self._step.add([baseline, *self._block])
            self._block.clear()
        return []

    def need(self) -> Need:
        return self._step.need()

    def width(self) -> float:
        return inf


def members_of_a_step(
    experiment: Experiment, rule: Rule, params: Mapping[str, str], cells: Sequence[int]
) -> dict[int, Member]:
    """`params` are those of its oldest commit, and `cells` the others in their order."""
    step = step_for(experiment.bisect_steps[int(params[BISECT_AXIS]) - 1], rule)
    block: list[Row] = []
    return {cell: Member(step, block, is_last=cell == cells[-1]) for cell in cells}
