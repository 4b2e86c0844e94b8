"""What is in the metrics of the kind `set`: who found each element, how soon, and who alone."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations as every_pair
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.analysis.cells import Combination, Where, gather, grouped
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import Horizon, RunData
from dispatcher.analysis.events import Event, due_time, event_of, limit_of
from dispatcher.analysis.fixed import FixedTests
from dispatcher.statistics.failures import variant_failed
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.survival import Times
from measurer.shared.results import Row

# The elements of a larger set, such as branches, are counted but not tested one by one.
MOST_TESTED = 200
_READ_AT_ONCE = 8


class Element(Struct, frozen=True, kw_only=True, gc=False):
    metric: str
    where: dict[str, str]
    name: str
    variant: str
    found: int
    trials: int
    restricted_mean_s: float | None  # None without snapshots


class Total(Struct, frozen=True, kw_only=True):
    """Each variant of a combination is given the same number of trials: its first ones."""

    metric: str
    where: dict[str, str]
    variant: str
    trials: int
    found: int  # by any of those
    alone: int  # and by no other variant


class Overlap(Struct, frozen=True, kw_only=True):
    metric: str
    where: dict[str, str]
    a: str
    b: str
    both: int
    only_a: int
    only_b: int


@dataclass
class _Tally:
    """One variant's trials. Elements go by their numbers."""

    rows: Sequence[Row]
    found: list[int] = field(default_factory=list)  # in how many trials
    total_s: list[float] = field(default_factory=list)  # the sum of those trials' times
    compared: set[int] = field(default_factory=set)  # those that its first trials found
    times: list[dict[int, float]] = field(default_factory=list)  # by trial, while the set is small


class OneSet:
    """One metric in one combination. It holds one trial's names at a time."""

    def __init__(self, data: RunData, metric: str, combination: Combination) -> None:
        self.metric, self.combination = metric, combination
        self._data, self._where = data, dict(combination.where)
        self.tallies = {
            variant: _Tally(sorted(rows, key=lambda row: row.repetition))
            for variant, cell in combination.cells.items()
            if (rows := [r for r in cell.rows if metric in r.metrics or variant_failed(r)])
        }
        rows = [row for each in self.tallies.values() for row in each.rows if row.state == "done"]
        self.is_timed = any(row.snapshots for row in rows)
        self.horizon = Horizon(limit_of(data, rows), is_by_wall=False)
        self._fewest = min((len(each.rows) for each in self.tallies.values()), default=0)
        self.numbers: dict[str, int] = defaultdict(count().__next__)
        with ThreadPoolExecutor(_READ_AT_ONCE) as pool:
            for tally in self.tallies.values():
                self._count(tally, pool)
        self.numbers = dict(sorted(self.numbers.items()))
        for tally in self.tallies.values():
            self._extend(tally)

    @property
    def is_small(self) -> bool:
        return len(self.numbers) <= MOST_TESTED

    def elements_named(self, name: str) -> Iterator[Element]:
        number = self.numbers[name]
        for variant, tally in self.tallies.items():
            found, trials = tally.found[number], len(tally.rows)
            total_s = tally.total_s[number] + (trials - found) * self.horizon.time_s
            yield Element(
                metric=self.metric,
                where=self._where,
                name=name,
                variant=variant,
                found=found,
                trials=trials,
                restricted_mean_s=total_s / trials if self.is_timed else None,
            )

    def curves_of(self, name: str) -> Iterator[Event]:
        """Only of a small set."""
        number, horizon_s = self.numbers[name], self.horizon.time_s
        for variant, tally in self.tallies.items():
            events_s = [each[number] for each in tally.times if number in each]
            times = Times(events_s, [horizon_s] * (len(tally.rows) - len(events_s)), horizon_s)
            yield event_of(self.metric, self.combination, variant, times)

    def totals(self) -> Iterator[Total]:
        for variant, tally in self.tallies.items():
            others = (each.compared for each in self.tallies.values() if each is not tally)
            yield Total(
                metric=self.metric,
                where=self._where,
                variant=variant,
                trials=self._fewest,
                found=len(tally.compared),
                alone=len(tally.compared.difference(*others)),
            )

    def overlaps(self) -> Iterator[Overlap]:
        for (a, first), (b, second) in every_pair(self.tallies.items(), 2):
            both = len(first.compared & second.compared)
            yield Overlap(
                metric=self.metric,
                where=self._where,
                a=a,
                b=b,
                both=both,
                only_a=len(first.compared) - both,
                only_b=len(second.compared) - both,
            )

    def _count(self, tally: _Tally, pool: ThreadPoolExecutor) -> None:
        for place, row in enumerate(tally.rows):
            files = pool.map(self._data.additions_in, row.sets if row.state == "done" else ())
            times: dict[int, float] = {}
            for addition in (addition for file in files for addition in file):
                time_s = self.horizon.time_s
                if addition.time_s is not None:
                    time_s = due_time(self._data, row, addition.time_s, time_s)
                numbers = map(self.numbers.__getitem__, addition.new.get(self.metric, ()))
                times.update(dict.fromkeys(numbers, time_s))
            self._extend(tally)
            found, total_s = tally.found, tally.total_s
            for number, time_s in times.items():
                found[number] += 1
                total_s[number] += time_s
            if place < self._fewest:
                tally.compared.update(times)
            if self.is_small:
                tally.times.append(times)

    def _extend(self, tally: _Tally) -> None:
        more = len(self.numbers) - len(tally.found)
        tally.found += [0] * more
        tally.total_s += [0.0] * more


class Sets:
    def __init__(self, data: RunData, combinations: Sequence[Combination]) -> None:
        self._data = data
        self.all = [
            OneSet(data, metric, each)
            for metric in data.sets
            for each in combinations
            if any(metric in cell.samples for cell in each.cells.values())
        ]
        self.totals = [total for each in self.all for total in each.totals()]
        self.overlaps = [overlap for each in self.all for overlap in each.overlaps()]

    def elements(self) -> list[Element]:
        return [e for each in self.all for name in each.numbers for e in each.elements_named(name)]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each element of a small set is tested as an event, with the cautions of any other.

        `trials: auto` stops by what the sizes show, so under it these tests would not hold.
        """
        small = [each for each in self.all if each.is_small and not self._data.rule]
        elements = {  # combinations share the made-up metrics, so that there are few of them
            (each.combination.where, f"{each.metric} {number}"): (each, name)
            for each in small
            for name, number in each.numbers.items()
        }
        if not elements:
            return []
        data = _as_events(self._data, elements)
        metrics = [
            Metric(name=key, better="lower", assumed=False, compared=True) for key in data.events
        ]
        tests, found = FixedTests(data, metrics, gather(data)[1]), []
        for test in (test for metric in metrics for test in tests.comparisons(metric)):
            if test.found and (element := elements.get((test.place, test.metric))):
                found.append(_of_element(test, *element))
        return found


def _as_events(data: RunData, elements: Mapping[tuple[Where, str], tuple[OneSet, str]]) -> RunData:
    values: dict[int, dict[str, float]] = defaultdict(dict)  # by the `id` of a row
    for (_, key), (each, name) in elements.items():
        for tally in each.tallies.values():
            for row, times in zip(tally.rows, tally.times, strict=True):
                values[id(row)][key] = times.get(each.numbers[name], each.horizon.never)
    return dataclasses.replace(
        data,
        rows=[replace(row, metrics=row.metrics | values[id(row)]) for row in data.rows],
        events=dict.fromkeys(key for _, key in elements),
        horizons={place: each.horizon for place, (each, _) in elements.items()},
        holds_elements=True,
    )


def _of_element(test: Comparison, each: OneSet, name: str) -> Comparison:
    test = replace(test, metric=each.metric, element=name)
    if each.is_timed:
        return test
    return replace(test.with_ratio(None), restricted_means_s=None, median_a=None, median_b=None)


def most_telling(sets: Sets) -> list[tuple[OneSet, str]]:
    """The elements of small sets, with those first on which the variants differ most surely.

    One that every trial had at time 0 came from the seeds, and is left out.
    """
    tests = grouped(sets.comparisons, lambda test: (test.metric, test.place, test.element))

    def order(element: tuple[OneSet, str]) -> tuple[float, int]:
        each, name = element
        own = tests[each.metric, each.combination.where, name]
        found = sum(tally.found[each.numbers[name]] for tally in each.tallies.values())
        return min((test.p_value for test in own if test.p_value is not None), default=1.0), found

    small = [each for each in sets.all if each.is_small]
    shown = [(each, name) for each in small for name in each.numbers if not _is_a_seed(each, name)]
    return sorted(shown, key=order)


def _is_a_seed(each: OneSet, name: str) -> bool:
    trials = (times for tally in each.tallies.values() for times in tally.times)
    return each.is_timed and all(times.get(each.numbers[name]) == 0 for times in trials)
