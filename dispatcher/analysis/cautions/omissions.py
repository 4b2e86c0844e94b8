"""What a file names or a trial prints, and no verdict covers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dispatcher.reporting.wording import label
from dispatcher.statistics.metric_keys import BUILT_IN, Keys, unmatched
from dispatcher.statistics.metrics import certain_direction
from dispatcher.statistics.units import Direction, benchmark_and_unit
from dispatcher.wording import counted, listed
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED, Row

_MOST_NAMED = 20
_NAME_WIDTH = 120
_NUMBERS = {int, float}

KINDS = {
    *("benchmark errors", "skipped benchmarks", "one-sided benchmarks", "unread benchmarks"),
    *("not numbers", "unmatched metrics", "reversed direction", "unmatched files"),
}
Omission = tuple[str, str]  # a caveat's kind and text


class Omissions:
    """Takes rows one by one, so that the summary of a large run need not hold them."""

    def __init__(
        self, directions: Mapping[str, Direction], compare: str | None, *, harness: bool
    ) -> None:
        self._directions, self._compare, self._harness = directions, compare, harness
        self._has_success = False
        self._numbers: set[str] = set()
        self._others: dict[str, Any] = {}  # a value of each name that was no number
        self._patterns: Sequence[str] = ()  # that no success has matched
        # The names in each combination and variant. Equal sets are held once.
        self._names: dict[Any, dict[str, frozenset[str]]] = defaultdict(dict)
        self._shared: dict[frozenset[str], frozenset[str]] = {}
        self._notes: dict[str, dict[str, str]] = defaultdict(dict)  # by name and variant

    def add(self, row: Row, unmatched_patterns: Sequence[str] = ()) -> None:
        if row.state != "done":
            return
        if self._patterns or not self._has_success:
            kept = self._patterns if self._has_success else dict.fromkeys(unmatched_patterns)
            self._patterns = [pattern for pattern in kept if pattern in unmatched_patterns]
        self._has_success = True
        if row.parent is not None:
            return
        metrics, variant = row.metrics, row.params.get(self._compare or "", "")
        if row.cost_usd is not None:
            self._numbers.add("cost_usd")
        if _NUMBERS.issuperset(map(type, metrics.values())):
            self._numbers.update(metrics)
        else:
            for name, value in metrics.items():
                if type(value) in _NUMBERS:
                    self._numbers.add(name)
                elif self._harness and type(value) is str:
                    self._notes[name].setdefault(variant, value)
                elif value is not None:
                    self._others[name] = value
        if self._harness:
            where = frozenset(item for item in row.params.items() if item[0] != self._compare)
            known = self._names[where].get(variant)
            if known is None or not known.issuperset(metrics):
                names = frozenset(metrics).union(known or ())
                self._names[where][variant] = self._shared.setdefault(names, names)

    def __iter__(self) -> Iterator[Omission]:
        if not self._has_success:
            return
        yield from self._of_notes(BENCHMARK_ERROR, "benchmark errors", "failed")
        yield from self._of_notes(BENCHMARK_SKIPPED, "skipped benchmarks", "did not run")
        yield from self._of_one_sided()
        yield from self._of_values()
        yield from self._of_keys()
        if self._patterns:
            yield (
                "unmatched files",
                f"No successful trial had a file for {_named(map(_quoted, self._patterns))} in "
                "`outputs` or `snapshot`.",
            )

    def _of_notes(self, note: str, kind: str, happened: str) -> Iterator[Omission]:
        said = []
        for name, by_variant in sorted(self._notes.items()):
            benchmark, ending = benchmark_and_unit(name)
            if ending == note:
                where = f" in {_variants(by_variant)}" if self._compare else ""
                why = next((f" ({label(text, 100)})" for text in by_variant.values() if text), "")
                said.append(f"{label(benchmark, _NAME_WIDTH)}{where}{why}")
        if said:
            yield kind, f"{counted(len(said), 'benchmark')} {happened}: {_named(said)}."

    def _of_one_sided(self) -> Iterator[Omission]:
        lacking: dict[str, set[str]] = defaultdict(set)
        for sides in {frozenset(each.items()) for each in self._names.values()}:
            had = {side: {benchmark_and_unit(name)[0] for name in names} for side, names in sides}
            everything = set().union(*had.values())
            for variant, own in had.items():
                for benchmark in everything - own - {""}:
                    lacking[benchmark].add(variant)
        if lacking:
            said = (
                f"{label(name, _NAME_WIDTH)} is not in {_variants(variants)}"
                for name, variants in sorted(lacking.items())
            )
            yield (
                "one-sided benchmarks",
                f"The variants differ by {counted(len(lacking), 'benchmark')}: {_named(said)}.",
            )

    def _of_values(self) -> Iterator[Omission]:
        others = dict(self._others)
        if isinstance(benchmarks := others.get("benchmarks"), list):
            is_pytest = any(isinstance(each, dict) and "stats" in each for each in benchmarks)
            yield (
                "unread benchmarks",
                "`measure` prints a list of benchmarks, and none of them is compared. Add "
                f"`harness: {'pytest' if is_pytest else 'google'}-benchmark` to the file.",
            )
            return
        for types, values, remedy in (
            (bool, "True and false", "Print 1 or 0 in their place."),
            (list | dict, "Lists and objects", "Give each number a key of its own."),
        ):
            if names := sorted(name for name, value in others.items() if isinstance(value, types)):
                yield (
                    "not numbers",
                    f"{values} are kept, but not compared: {_named(map(label, names))}. {remedy}",
                )

    def _of_keys(self) -> Iterator[Omission]:
        found = {f"metrics.{name}" if name in BUILT_IN else name for name in self._numbers}
        if keys := unmatched(self._directions, {*found, *BUILT_IN}):
            from difflib import get_close_matches

            nearest = get_close_matches(keys[0][:200], sorted(found)[:2000], 3, cutoff=0)
            there = f" There are, for example, {_named(map(_quoted, nearest))}." if nearest else ""
            yield (
                "unmatched metrics",
                f"No trial gave a number for {_named(map(_quoted, keys))} in `metrics`.{there}",
            )
        told = Keys(self._directions)
        if against := [
            label(name, _NAME_WIDTH)
            for name in sorted(found if self._directions else ())
            if (key := told.of(name)) not in (None, name)
            and certain_direction(name, harness=self._harness)
            not in (None, self._directions[key or ""])
        ]:
            yield (
                "reversed direction",
                f"A glob in `metrics` reverses which way is better for {_named(against)}. "
                'Spell out more of its end, as in "* ns/op".',
            )


def _named(items: Iterable[str]) -> str:
    return listed(list(items), _MOST_NAMED)


def _variants(variants: Iterable[str]) -> str:
    return listed([label(variant) for variant in sorted(variants)])


def _quoted(text: str) -> str:
    return f'"{label(text, _NAME_WIDTH)}"'
