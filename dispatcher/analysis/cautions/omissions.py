"""What a file names or a trial prints, and no verdict covers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dispatcher.analysis.cells import Where
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metric_keys import BUILT_IN, Keys, unmatched
from dispatcher.statistics.metrics import certain_direction
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import Row

_NUMBERS = {int, float}


class Omissions:
    """Takes rows one by one, so that the summary of a large run need not hold them."""

    def __init__(self, data: RunData) -> None:
        self.data = data
        self._has_success = False
        self._numbers: set[str] = set()
        self.not_numbers: dict[str, Any] = {}  # one value of each such name
        self.unmatched_files: Sequence[str] = ()  # patterns that no success has matched
        # The names in each combination and variant. Equal sets are held once.
        self._names: dict[Any, dict[str, frozenset[str]]] = defaultdict(dict)
        self._shared: dict[frozenset[str], frozenset[str]] = {}
        self._notes: dict[str, dict[str, str]] = defaultdict(dict)  # by name and variant

    def add(self, row: Row, unmatched_patterns: Sequence[str] = ()) -> None:
        if row.state != "done":
            return
        if self.unmatched_files or not self._has_success:
            kept = self.unmatched_files if self._has_success else dict.fromkeys(unmatched_patterns)
            self.unmatched_files = [pattern for pattern in kept if pattern in unmatched_patterns]
        self._has_success = True
        if row.parent is not None:
            return
        metrics, variant = row.metrics, self.data.variant_of(row.params)
        if row.cost_usd is not None:
            self._numbers.add("cost_usd")
        if _NUMBERS.issuperset(map(type, metrics.values())):
            self._numbers.update(metrics)
        else:
            for name, value in metrics.items():
                if type(value) in _NUMBERS:
                    self._numbers.add(name)
                elif self.data.harness and type(value) is str:
                    self._notes[name].setdefault(variant, value)
                elif value is not None and name not in self.data.agreed:
                    self.not_numbers[name] = value
        if self.data.harness and not self.data.is_grouped:
            where = frozenset(p for p in row.params.items() if p[0] not in self.data.compared)
            known = self._names[where].get(variant)
            if known is None or not known.issuperset(metrics):
                names = frozenset(metrics).union(known or ())
                self._names[where][variant] = self._shared.setdefault(names, names)

    def benchmarks_with(self, note: str) -> dict[str, dict[str, str]]:
        """What the harness said of each benchmark that has this note, by variant."""
        notes = ((benchmark_and_unit(name), said) for name, said in sorted(self._notes.items()))
        return {benchmark: said for (benchmark, ending), said in notes if ending == note}

    def one_sided_benchmarks(self) -> dict[str, set[str]]:
        """The variants that lack each benchmark."""
        lacking: dict[str, set[str]] = defaultdict(set)
        for had in self._benchmarks_by_variant():
            everything = set().union(*had.values())
            for variant, own in had.items():
                for benchmark in everything - own - {""}:
                    lacking[benchmark].add(variant)
        return lacking

    def _benchmarks_by_variant(self) -> Iterator[dict[str, set[str]]]:
        """For each combination: those that a suite's builds listed, or else those that ran."""
        listed: dict[Where, dict[str, set[str]]] = defaultdict(dict)
        for (where, variant), names in self.data.benchmarks.items():
            if names:
                listed[where][variant] = set(names)
        yield from listed.values()
        for sides in {frozenset(each.items()) for each in self._names.values()}:
            yield {side: {benchmark_and_unit(name)[0] for name in names} for side, names in sides}

    def missing_harness(self) -> str | None:
        """The harness whose JSON `measure` prints, though the file does not name it."""
        if not isinstance(benchmarks := self.not_numbers.get("benchmarks"), list):
            return None
        keys = {key for each in benchmarks if isinstance(each, dict) for key in each}
        if "runs" in keys:
            return "pyperf"
        return "pytest-benchmark" if "stats" in keys else "google-benchmark"

    def names_holding(self, *types: type) -> list[str]:
        if self.missing_harness():
            return []
        return sorted(name for name, value in self.not_numbers.items() if isinstance(value, types))

    def metrics(self) -> list[str]:
        return sorted(f"metrics.{name}" if name in BUILT_IN else name for name in self._numbers)

    def unmatched_keys(self) -> list[str]:
        if not self._has_success:
            return []
        data, numbers = self.data, {*self.metrics(), *BUILT_IN}
        judged = {**data.directions, **(data.rule.thresholds if data.rule else {})}
        printed = {*numbers, *self.not_numbers, *data.agreed}
        return unmatched(judged, numbers) + unmatched(data.ignored, printed)

    def reversed_metrics(self) -> list[str]:
        """Those whose known direction a glob in `metrics` turns round."""
        directions, told = self.data.directions, Keys(self.data.directions)
        return [
            name
            for name in self.metrics()
            if (key := told.of(name)) not in (None, name)
            and certain_direction(name, harness=self.data.harness)
            not in (None, directions[key or ""])
        ]
