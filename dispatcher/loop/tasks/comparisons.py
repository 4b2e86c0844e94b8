"""Under `trials: auto`: reads each combination's blocks in order, until all is decided."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from dispatcher.analysis.cautions.answers import is_disputed_without
from dispatcher.analysis.cells import place_of
from dispatcher.analysis.data import RunData
from dispatcher.analysis.live import LiveList
from dispatcher.analysis.sequential import BenchmarkCandidate, CheckedCandidate
from dispatcher.analysis.suites import benchmarks_to_compare, for_each_benchmark
from dispatcher.config import Experiment
from dispatcher.loop.tasks.bisect_steps import Member, members_of_a_step
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.profiled_pairs import ProfiledPairs
from dispatcher.statistics.sequential.candidate import Need
from dispatcher.statistics.sequential.decisions import Decision, Gate
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.store.ledger.records import Built, Decided
from dispatcher.store.status import ComparisonCounts
from measurer.shared.results import Row

# Once the gate has failed, the other comparisons get this many pairs more than the failure took.
PAIRS_AFTER_A_FAILURE = 30


class Combination:
    """Variants are known here by their cells. A `suite` has one of these for each benchmark."""

    def __init__(
        self,
        baseline: int,
        candidates: Mapping[int, CheckedCandidate | Member | ProfiledPairs],
        benchmark: str = "",
    ) -> None:
        self.baseline = baseline
        self.benchmark = benchmark
        self.open = dict(candidates)
        self.read = 0  # the blocks up to this number have ended
        self.unread: dict[int, Mapping[int, Row]] = {}  # they ended after a gap
        self.need = Need(0, 0)  # further blocks, after `read`
        self.tally: Mapping[str, int] = {}  # of the open candidates


class Comparisons:
    def __init__(
        self,
        experiment: Experiment,
        catalog: Catalog,
        stored: Iterable[Decided],
        built: Mapping[str, Built] | None = None,
    ) -> None:
        self.combinations: list[Combination] = []
        self._cells = cells = catalog.cells
        self._rule = rule_of(experiment, cells)
        self._most_pairs = math.inf  # until the gate has failed
        self._tally: Counter[str] = Counter()
        self._widths: dict[Combination, float] = {}  # of those that are open
        self._live = LiveList()
        self._awaits_lists = self._rule.suite
        self._unmatched: set[str] | None = None  # the keys of `metrics` that no benchmark has had
        self._earlier: dict[tuple[int | None, str], list[Decision]] = defaultdict(list)
        for record in stored:
            benchmark = benchmark_and_unit(record.decision.metric)[0] if self._rule.suite else ""
            self._earlier[catalog.cell_with(record.params), benchmark].append(record.decision)
        data = RunData.of(experiment)
        if built is not None:  # it grows as builds end
            data = replace(data, have_same_build=partial(catalog.have_same_build, built))
            data = replace(data, programs_of=partial(catalog.programs, built))
        self._data = data
        for index, members in enumerate(() if self._rule.suite else cells.combinations):
            candidates: Mapping[int, CheckedCandidate | Member | ProfiledPairs]
            if experiment.bisect_steps:
                baseline, *others = members
                candidates = members_of_a_step(experiment, self._rule, cells[baseline], others)
            elif experiment.profiling:
                baseline, variant = members
                candidates = {variant: ProfiledPairs(experiment.most_trials)}
            else:
                baseline = self.baseline_of(index)
                candidates = {
                    c: CheckedCandidate(
                        data, *place_of(data, cells[c]), self._earlier.get((c, ""), ())
                    )
                    for c in members
                    if c != baseline
                }
            self.combinations.append(Combination(baseline, candidates))
            self._take_stock(self.combinations[-1])

    def baseline_of(self, combination: int) -> int:
        cells, data = self._cells, self._data
        members = cells.combinations[combination]
        return next(cell for cell in members if data.variant_of(cells[cell]) == data.baseline)

    def add_benchmarks(self, lists: Sequence[Collection[str]]) -> None:
        """Those of a `suite`, given the list of each cell."""
        places = [place_of(self._data, params) for params in self._cells]
        by_place = dict(zip(places, lists, strict=True))
        chosen = benchmarks_to_compare(by_place, str(self._data.baseline))
        data = for_each_benchmark(replace(self._data, benchmarks=by_place), chosen)
        for index, members in enumerate(self._cells.combinations):
            candidates: dict[str, dict[int, BenchmarkCandidate]] = defaultdict(dict)
            for cell in members:
                for name in chosen.get(places[cell], ()):
                    earlier = self._earlier.get((cell, name), ())
                    candidates[name][cell] = BenchmarkCandidate(data, *places[cell], name, earlier)
            baseline = self.baseline_of(index)
            for name, own in candidates.items():
                self.combinations.append(Combination(baseline, own, name))
                self._take_stock(self.combinations[-1])
        self._awaits_lists = False

    @property
    def are_closed(self) -> bool:
        return not (self._widths or self._awaits_lists)

    @property
    def trials_to_come(self) -> int:
        """A forecast, with those that are running."""
        return self._tally["trials"]

    def open_share(self) -> float:
        return len(self._widths) / max(1, len(self.combinations))

    def counts(self) -> ComparisonCounts:
        tally, widest = self._tally, max(self._widths.values(), default=math.inf)
        has_doubt = tally["gate undecided"] or self._widths or self._unmatched
        gate: Gate = "pass" if tally["gate pass"] and not has_doubt else "undecided"
        return ComparisonCounts(
            total=tally["decided"] + tally["open"] + tally["undecided"],
            open=tally["open"],
            decided=tally["decided"],
            undecided=tally["undecided"],
            widest_interval=round(math.expm1(widest / 2), 4) if widest < 10 else None,
            gate=("fail" if tally["gate fail"] else gate) if self._rule.gate else None,
            failed=self._live.failed,
            listed=self._live.listed(),
        )

    def members(self, combination: Combination, number: int) -> list[int]:
        """The cells that the block of this number is for."""
        ahead, candidates = number - combination.read, combination.open.items()
        variants = (cell for cell, each in candidates if each.pairs + ahead <= each.most_pairs)
        return [combination.baseline, *variants]

    def add(self, combination: Combination, number: int, rows: Mapping[int, Row]) -> list[Decided]:
        """Take in a block that has ended, and return what that decides."""
        if not combination.open:
            return []
        combination.unread[number] = rows
        decided: list[Decided] = []
        # Quick blocks end first, so reading past a gap would favour the noisier variant.
        while block := combination.unread.pop(combination.read + 1, None):
            combination.read += 1
            baseline = block[combination.baseline]
            is_disputed = is_disputed_without(self._data, baseline, block.values())
            for cell in filter(block.__contains__, combination.open):
                candidate = combination.open[cell]
                if is_disputed and isinstance(candidate, CheckedCandidate):
                    candidate.disputed.add(baseline.repetition)
                made = candidate.add(block[cell], baseline)
                decided += (Decided(params=self._cells[cell], decision=each) for each in made)
        if number <= combination.read:
            self._take_stock(combination)
        return decided

    def _take_stock(self, combination: Combination) -> None:
        needs, decided, still_open, failed = [], 0, 0, 0
        for cell, candidate in list(combination.open.items()):
            withheld = candidate.withheld_decisions
            decisions = len(candidate.decisions) - withheld
            undecided = len(candidate.undecided) + withheld or int(not decisions)
            if isinstance(candidate, BenchmarkCandidate) and not candidate.is_open:
                undecided *= not candidate.has_nothing_to_judge
                self._unmatched = candidate.unmatched_keys(self._unmatched)
            if has_failed := candidate.gate == "fail":
                most = max(candidate.pairs + PAIRS_AFTER_A_FAILURE, self._rule.min_pairs)
                self._most_pairs = min(self._most_pairs, most)
            if candidate.is_open and (left := self._most_pairs - candidate.pairs) > 0:
                needs.append(Need(*(int(min(pairs, left)) for pairs in candidate.need())))
                decided, still_open = decided + decisions, still_open + undecided
                failed += has_failed
            else:
                del combination.open[cell]
                self._tally.update(decided=decisions, undecided=undecided)
                self._tally[f"gate {candidate.gate}"] += 1
            if isinstance(candidate, CheckedCandidate):
                self._live.note(candidate, is_open=cell in combination.open)
        sure, likely = zip(*needs or [Need(0, 0)], strict=True)
        # A block is for every open variant, so the one that may close first says how many go out.
        combination.need = Need(min(sure), max(likely))
        trials = sum(likely) + max(likely)
        tally = {"decided": decided, "open": still_open, "gate fail": failed, "trials": trials}
        for name, count in tally.items():
            self._tally[name] += count - combination.tally.get(name, 0)
        combination.tally = tally
        if combination.open:
            self._widths[combination] = max(each.width() for each in combination.open.values())
        else:
            self._widths.pop(combination, None)
