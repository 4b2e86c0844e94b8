"""The backlog of a `suite` under `trials: auto`. The planner sees every open benchmark in it."""

import math
from collections.abc import Collection, Iterable, Sequence

from dispatcher.loop.tasks.catalog import Catalog, Part
from dispatcher.loop.tasks.groups import Groups
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.planning.estimates import Estimates
from dispatcher.planning.views import Demand
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.messages import Lane


class OpenGroups:
    """A group is formed only when its turn comes, so the number of tasks is an estimate."""

    def __init__(self, catalog: Catalog, groups: Groups, ledger: Ledger) -> None:
        self._catalog, self._groups, self._ledger = catalog, groups, ledger
        self._kinds = Estimates(0, None)

    @property
    def total(self) -> int:
        backlog = self._groups.backlog
        return backlog.count.total() + backlog.taken.total()

    def count(self, lane: Lane) -> int:
        return self._groups.backlog.count[lane]

    def is_measured(self, lane: Lane) -> bool:
        return False

    def unmeasured_cell(self, task: str) -> int | None:
        return None

    def demand(self, lane: Lane) -> Demand:
        groups, catalog = self._groups, self._catalog
        if not groups.is_listed:
            return Demand(behind_builds=1)
        if not groups.sizes.is_known:
            return Demand(self.count(lane), None if self.count(lane) else 0.0)
        slots = work_s = later_s = longest_s = 0.0
        for index, each in enumerate(groups.comparisons.combinations):
            if not each.open or catalog.machines_of(each.baseline).main != lane:
                continue
            share, trial_s = groups.sizes.share(index)
            share *= max(map(catalog.width_of, (each.baseline, *each.open)))
            block_s, waiting = trial_s * (1 + len(each.open)), groups.backlog.waiting(index)
            slots += waiting * share
            work_s += waiting * share * block_s
            later_s += (each.need.likely - each.need.surely) * share * block_s
            longest_s = max(longest_s, block_s if waiting else 0.0)
        taken = groups.backlog.taken[lane]
        begun = taken / max(1, taken + self.count(lane))
        return Demand(math.ceil(slots), work_s, longest_s, later_s=later_s, begun=begun)

    def pop(self, lane: Lane, most_slots: int) -> Sequence[str]:
        if (group := self._groups.form(lane)) is None:
            return []
        self._ledger.add(group)
        return [group.task]

    def hold(self, parts: Collection[Part]) -> None:
        """There are no benchmarks until every build has ended."""

    def release(self, part: Part) -> None:
        pass

    def strike(self, task: str) -> bool:
        """A group that has been formed is no longer here, and any other is unknown."""
        return False

    def expected_s(self, task: str) -> float | None:
        if kind_of(task) is not Kind.BLOCK:
            return self._kinds.of_kind(kind_of(task))
        sizes, group = self._groups.sizes, self._groups.benchmarks_in(task)
        is_known = group and sizes.is_known
        return sizes.trial_s(group) * self._groups.trials_in(task) if is_known else None

    def learn(self, task: str, seconds: float) -> None:
        if kind_of(task) is Kind.BUILD:  # groups learn from their results
            self._kinds.learn_kind(Kind.BUILD, seconds)

    def watch(self, running: Sequence[tuple[str, float]]) -> Iterable[float | None]:
        self._kinds.watch((Kind.BUILD, s) for task, s in running if kind_of(task) is Kind.BUILD)
        return [self.expected_s(task) for task, _ in running]
