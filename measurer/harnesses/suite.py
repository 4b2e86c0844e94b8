"""The benchmarks that one trial's output tells of."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import median

from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED, Metrics

NANOSECONDS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}

_MOST_MESSAGE_CHARS = 200


class Suite:
    def __init__(self) -> None:
        self.errors: dict[str, str] = {}
        self.skips: dict[str, str] = {}
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._namesakes: Counter[str] = Counter()

    def distinct(self, name: str) -> str:
        """For a further benchmark, which may have the name of an earlier one."""
        self._namesakes[name] += 1
        return name if self._namesakes[name] == 1 else f"{name} #{self._namesakes[name]}"

    def add(self, benchmark: str, by_unit: Mapping[str, float]) -> None:
        """One repetition."""
        for unit, value in by_unit.items():
            self._values[benchmark]["_".join(unit.split()) or "_"].append(value)

    def fail(self, benchmark: str, message: str) -> None:
        self.errors.setdefault(benchmark, message)

    def skip(self, benchmark: str, reason: str) -> None:
        self.skips.setdefault(benchmark, reason)

    def take_notes_of(self, other: "Suite") -> None:
        self.errors |= other.errors
        self.skips |= other.skips

    @property
    def is_empty(self) -> bool:
        return not (self._values or self.errors or self.skips)

    @property
    def has_values(self) -> bool:
        return bool(self._values.keys() - self.errors.keys())

    def metrics(self) -> Metrics:
        """Repetitions share a process and a moment, so their median counts as one value."""
        numbers = {
            _text(f"{benchmark} {unit}"): _typical(values)
            for benchmark, by_unit in self._values.items()
            if benchmark not in self.errors
            for unit, values in by_unit.items()
        }
        return numbers | self._notes()

    def _notes(self) -> Metrics:
        """Why benchmarks have no numbers."""
        skips = {name: why for name, why in self.skips.items() if name not in self._values}
        return {
            _text(f"{benchmark} {kind}"): _text(text.strip()[:_MOST_MESSAGE_CHARS])
            for kind, texts in ((BENCHMARK_ERROR, self.errors), (BENCHMARK_SKIPPED, skips))
            for benchmark, text in texts.items()
        }


def _typical(values: list[float]) -> float | None:
    return median(values) if math.isfinite(sum(map(abs, values))) else None


def _text(text: str) -> str:
    """JSON can spell half a character, which no row could hold."""
    return text.encode(errors="replace").decode()
