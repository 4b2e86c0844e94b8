"""Which caveats bear on one comparison."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from dispatcher.analysis.cautions.conditions import (
    DISTURBANCES,
    Conditions,
    differences,
    ran_apart,
    uneven_places,
)
from dispatcher.analysis.cells import Cell
from dispatcher.analysis.data import COST, RunData
from dispatcher.statistics.metrics import BUILT_IN, Metric
from dispatcher.statistics.samples import Sample
from dispatcher.statistics.significance import ALPHA

MANY_METRICS = 5
_FEW_LOST = 0.25
# One VM of a type can be slower than another, and with fewer than this that does not show.
ENOUGH_VMS = 3

# These change how fast a trial runs, and nothing else.
_OF_SPEED = {
    *("lost", "paused", "waited for a core", "different times", "not interleaved"),
    *("mixed CPU models", "mixed machine types", "uneven VMs", "uneven cores", "few VMs"),
}
# Variants that are machine types cannot have these alike.
_OF_MACHINES = {
    *("mixed CPU models", "mixed machine types", "uneven VMs", "uneven cores", "different images"),
}

_TIMED = {
    *("s", "ms", "us", "ns", "sec", "secs", "seconds", "millis", "micros", "nanos", "time"),
    *("runtime", "duration", "elapsed", "latency", "throughput", "speed", "qps", "rps", "fps"),
}
_EXACT = {
    *("size", "bytes", "kb", "kib", "mb", "mib", "gb", "gib", "ratio", "count", "percent"),
    *("share", "coverage", "accuracy", "score", "loss", "error", "objective"),
}


class Cautions:
    def __init__(self, data: RunData, metrics: int) -> None:
        """`metrics` is how many are compared."""
        self._data = data
        self._metrics = metrics
        self._conditions: dict[Cell, Conditions] = {}
        self._unlike = cache(lambda a, b: tuple(differences(a, b)))  # the same for each metric

    def conditions(self, cell: Cell) -> Conditions:
        if cell not in self._conditions:
            self._conditions[cell] = Conditions(cell.rows)
        return self._conditions[cell]

    def on(
        self, metric: Metric, sides: tuple[Conditions, Conditions], samples: tuple[Sample, Sample]
    ) -> list[str]:
        a, b = sides
        befell = a.disturbances | b.disturbances
        # The whole block ran again. But if that is common, a variant may be crashing its worker.
        if self._data.rule and a.lost <= _FEW_LOST * a.done:
            befell.discard("lost")
        kinds = [*(kind for kind in DISTURBANCES if kind in befell), *self._unlike(a, b)]
        if self._are_of_different_types(a, b):
            kinds = [kind for kind in kinds if kind not in _OF_MACHINES]
            kinds += ["few VMs"] * (min(a.vms, b.vms) < ENOUGH_VMS)
            kinds += ["different times"] * ran_apart(a, b)
        kinds += ["not interleaved"] * (not self._data.interleaved)
        is_constant = all(len(sample) > 1 and sample[0] == sample[-1] for sample in samples)
        if _ignores_speed(metric) or (is_constant and not is_timed(metric.name)):
            kinds = [kind for kind in kinds if kind not in _OF_SPEED]
        if is_constant and _looks_measured(metric.name, samples):
            kinds.append("constant")
        if a.done > len(samples[0]) or b.done > len(samples[1]):
            kinds.append("missing values")
        return [*kinds, *self._on_metric(metric)]

    def on_finding(self, p_adjusted: float | None) -> list[str]:
        """With a fixed `trials`: a difference that would not stand if the metrics shared ALPHA."""
        is_weak = p_adjusted is not None and p_adjusted < ALPHA <= p_adjusted * self._metrics
        return ["many metrics"] if is_weak and self._metrics >= MANY_METRICS else []

    def across(self, metric: Metric, cells: Sequence[tuple[Cell, Cell]]) -> list[str]:
        """With one trial in each combination, a variant that keeps to one core shows only here."""
        if _ignores_speed(metric):
            return []
        sides = [(self.conditions(a), self.conditions(b)) for a, b in cells]
        return list(uneven_places([s for s in sides if not self._are_of_different_types(*s)]))

    def _are_of_different_types(self, a: Conditions, b: Conditions) -> bool:
        """Because the file says so."""
        first, second = a.machine_types, b.machine_types
        return self._data.compares_machines and bool(first and second) and first.isdisjoint(second)

    def _on_metric(self, metric: Metric) -> Iterator[str]:
        data = self._data
        if data.emulated and (
            is_timed(metric.name) or (metric.name == COST and data.compares_cost)
        ):
            yield "emulated"
        if data.instrumented and metric.name in BUILT_IN:
            yield "instrumented"
        if data.state != "finished" and not data.rule:
            yield "unfinished"
        if metric.name == "max_rss_bytes":
            yield "largest process"
        if metric.assumed:
            yield "assumed direction"


def is_timed(name: str) -> bool:
    return not _TIMED.isdisjoint(_words(name))


def _ignores_speed(metric: Metric) -> bool:
    name = metric.name
    return name == "instructions" or (not is_timed(name) and _words(name)[-1] in ("size", "bytes"))


def _looks_measured(name: str, samples: Sequence[Sample]) -> bool:
    """By its name, or by having fractions where its name does not explain them."""
    if name in BUILT_IN or samples[0][0] == samples[1][0]:
        return False
    has_fraction = not all(float(sample[0]).is_integer() for sample in samples)
    return is_timed(name) or (has_fraction and _EXACT.isdisjoint(_words(name)))


@lru_cache(maxsize=1024)
def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]
