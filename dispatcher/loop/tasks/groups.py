"""The blocks of a `suite`. Each runs a group of open benchmarks that need the same repetition.

Every benchmark has its own window of repetitions, and reads them in order. A group is recorded in
the ledger and never changes, so no repetition of a benchmark is in two groups.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.loop.tasks.blocks import Blocks
from dispatcher.loop.tasks.builds import Builds
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.loop.tasks.trials import Trials
from dispatcher.planning.grouping import GroupSizes
from dispatcher.store.ledger.records import Began, Decided, Grouped, Result
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.messages import Lane
from measurer.shared.results import Outcome
from measurer.shared.tasks import BlockTask, TaskSettings, TrialTask, digest_of

# A benchmark joins a group this many repetitions before it is sure to need them. Otherwise one that
# is nearly decided would fall behind the others, and then take a process of its own each time.
JOINS_AHEAD = 4


class Groups(Blocks):
    """A group's digest ends its block's id, and the ids of its trials.

    Benchmarks are known by their index in `comparisons.combinations`.
    """

    def __init__(
        self,
        experiment: Experiment,
        catalog: Catalog,
        state: LedgerState,
        builds: Builds,
        trials: Trials,
        comparisons: Comparisons,
        seed: int,
    ) -> None:
        super().__init__(catalog, state, builds, trials, comparisons, seed)
        self.is_listed = False
        self.sizes = GroupSizes((), (), None)
        self._experiment = experiment
        self._early: list[Result] = []  # stored ones, which wait for the lists
        self._unended: dict[str, None] = {}  # the groups that are still needed
        self._indexes: dict[tuple[int, str], int] = {}  # by combination and name
        self._peers: list[list[int]] = []  # of each benchmark: those that may share its process

    @property
    def can_take_lists(self) -> bool:
        """All builds come first, since the number of comparisons sets the evidence for each."""
        return not self.is_listed and self._catalog.builds.keys() <= self._state.built.keys()

    def take_lists(self, stored: Iterable[Result] = ()) -> Iterator[Decided]:
        """Yields what the stored rows decide that the ledger does not hold."""
        catalog, built = self._catalog, self._state.built
        listings = [catalog.listing(built, params) for params in catalog.cells]
        lists = [each.benchmarks for each in listings]
        self.comparisons.add_benchmarks(lists)
        peers: dict[object, list[int]] = {}
        homes = [self._combination_of[each.baseline] for each in self.comparisons.combinations]
        for index, (home, each) in enumerate(
            zip(homes, self.comparisons.combinations, strict=True)
        ):
            self._indexes[home, each.benchmark] = index
            # Both sides of a pair then run the same benchmarks, in one process.
            programs = (lists[c].get(each.benchmark) for c in catalog.cells.combinations[home])
            self._peers.append(peers.setdefault((home, *programs), []))
            self._peers[-1].append(index)
        startups_s = [
            max(listings[cell].startup_s or 0.0 for cell in cells)
            for cells in catalog.cells.combinations
        ]
        whole_s = self._experiment.expected_duration
        self.sizes = GroupSizes(
            homes, startups_s, whole_s and whole_s * len(startups_s) / len(homes)
        )
        self._open_windows()
        self.is_listed = True
        for task in self._state.groups:
            for index in self.benchmarks_in(task):
                self.backlog.strike(index, self._place(task)[1])
        early, self._early = self._early, []
        yield from self.replay(itertools.chain(early, stored))
        self._unended = dict.fromkeys(filter(self.is_needed, self._state.groups))

    @property
    def unended(self) -> Collection[str]:
        return self._unended

    def form(self, lane: Lane) -> Grouped | None:
        """The next group, which the caller must store."""
        if (place := self.backlog.pop(lane)) is None:
            return None
        first, number = place
        indexes = sorted(self.sizes.fill(first, self._may_join(first, number)))
        for index in indexes:
            self.backlog.strike(index, number)
        names = tuple(self.comparisons.combinations[index].benchmark for index in indexes)
        task = f"{self.id_of(first, number)}-{digest_of(names)}"
        self._unended[task] = None
        return Grouped(task=task, benchmarks=names)

    def benchmarks_in(self, task: str) -> list[int]:
        return self._find(task, self._state.groups.get(task, ()))

    def trials_in(self, task: str) -> int:
        return len(self._members(task))

    def is_needed(self, task: str) -> bool:
        return any(self.comparisons.combinations[i].open for i in self.benchmarks_in(task))

    def describe(self, task: str, number: int) -> BlockTask:
        block, names = super().describe(task, number), self._state.groups[task]
        trials = (narrowed(trial, names, self._experiment) for trial in block.trials)
        return replace(block, trials=tuple(trials))

    def results(self, task: str, began: Began | None, outcome: Outcome) -> Iterator[Result]:
        names = self._state.groups[task]
        for result in super().results(task, began, outcome):
            yield replace(result, row=replace(result.row, benchmarks=names))

    def read(self, results: Sequence[Result]) -> tuple[list[Decided], list[str]]:
        row = results[0].row
        indexes, decided = self._find(row.trial, row.benchmarks or ()), []
        still_open = [index for index in indexes if self.comparisons.combinations[index].open]
        self._learn(indexes, results)
        for index in indexes:
            decided += self._read(index, results)
        self._unended.pop(self._block_of(row.trial), None)
        if all(self.comparisons.combinations[index].open for index in still_open):
            return decided, []
        needless = [task for task in self._unended if not self.is_needed(task)]
        for task in needless:
            del self._unended[task]
        return decided, needless

    def replay(self, results: Iterable[Result]) -> Iterator[Decided]:
        if self.can_take_lists:
            yield from self.take_lists(results)
            return
        if not self.is_listed:
            self._early += results
            return
        for _, block in itertools.groupby(results, lambda each: self._block_of(each.row.trial)):
            yield from self.read(list(block))[0]

    def _block_of(self, trial: str) -> str:
        home, _ = self._place(trial)
        baseline = self.comparisons.baseline_of(home)
        return f"block-{self._catalog.trial_id(baseline, trial.partition('-')[2])}"

    def _find(self, task: str, names: Sequence[str]) -> list[int]:
        """A build that was made again may no longer list some of them."""
        home = place[0] if (place := self.locate(task)) else -1
        return [self._indexes[home, name] for name in names if (home, name) in self._indexes]

    def _may_join(self, first: int, number: int) -> Iterator[int]:
        combinations, peers = self.comparisons.combinations, self._peers[first]
        members = self.comparisons.members(combinations[first], number)
        at = peers.index(first)
        for index in itertools.chain(peers[at + 1 :], peers[:at]):
            if self.backlog.is_next(index, number, JOINS_AHEAD) and (
                self.comparisons.members(combinations[index], number) == members
            ):
                yield index

    def _members(self, task: str) -> list[str]:
        number, suffix = self._place(task)[1], task.split("-", 2)[2]
        combinations = (self.comparisons.combinations[i] for i in self.benchmarks_in(task))
        cells = (cell for each in combinations for cell in self.comparisons.members(each, number))
        return [self._catalog.trial_id(cell, suffix) for cell in dict.fromkeys(cells)]

    def _learn(self, indexes: Sequence[int], results: Sequence[Result]) -> None:
        if any(result.row.state != "done" for result in results):
            self.sizes.keep_apart(indexes)
        timed = [(r.slot_s, r.row.wall_s) for r in results if r.slot_s and r.row.wall_s]
        if timed and indexes:
            self.sizes.learn(indexes, *max(timed))


def narrowed(trial: TrialTask, group: Collection[str], experiment: Experiment) -> TrialTask:
    """`timeout` is for each benchmark, since the user does not choose how many a trial has."""
    listed, settings = set(trial.benchmarks or ()), trial.settings
    if timeout_s := (settings and settings.timeout_s) or experiment.timeout:
        settings = replace(settings or TaskSettings(), timeout_s=timeout_s * len(group))
    if cpu_s := (settings and settings.cpu_timeout_s) or experiment.cpu_timeout:
        settings = replace(settings or TaskSettings(), cpu_timeout_s=cpu_s * len(group))
    return replace(trial, benchmarks=tuple(filter(listed.__contains__, group)), settings=settings)
