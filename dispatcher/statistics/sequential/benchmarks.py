"""Under `trials: auto` with `harness`: which of a suite's benchmarks are judged, and their errors.

A benchmark's error is to its metrics what a trial's failure is to all.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from dispatcher.statistics.failures import variant_failed
from dispatcher.statistics.sequential.paired import Counts, PairedTest
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import BENCHMARK_ERROR, UNREADABLE, Row


def benchmarks_with(row: Row, note: str) -> dict[str, str]:
    """Those that erred or were skipped, with the harness's words."""
    return {
        name.removesuffix(f" {note}"): value
        for name, value in row.metrics.items()
        if type(value) is str and name.endswith(f" {note}")
    }


class Benchmarks:
    def __init__(self, *, is_gate: bool) -> None:
        self._is_gate = is_gate
        self._now: tuple[Mapping[str, str], Mapping[str, str]] = {}, {}
        self._is_baseline_known = False
        self._errors_a: Counter[str] = Counter()
        self._errors_b: Counter[str] = Counter()
        self._unreadable: set[str] = set()

    def add(
        self, variant: Row, baseline: Row, a: Iterable[str], b: Iterable[str]
    ) -> dict[str, None]:
        """Take in a pair with these metrics, and return those to judge.

        A benchmark that only the variant has cannot have regressed, unless it errs. To a gate, one
        that errs only in the baseline is as good as new.
        """
        self._now = now_a, now_b = (
            benchmarks_with(variant, BENCHMARK_ERROR),
            benchmarks_with(baseline, BENCHMARK_ERROR),
        )
        self._errors_a.update(now_a.keys())
        self._errors_b.update(now_b.keys())
        unread = [name for name, why in (*now_a.items(), *now_b.items()) if why == UNREADABLE]
        self._unreadable.update(unread)
        self._is_baseline_known |= baseline.state == "done"
        if self._is_baseline_known or not variant_failed(baseline):
            has_mended = now_b and not self._is_gate
            a = [name for name in a if benchmark_and_unit(name)[0] in now_b] if has_mended else ()
        lacking = [*(name for name in now_a if name not in now_b), *unread]
        return dict.fromkeys([*b, *a, *(f"{name} ns/op" for name in lacking)])

    def failures(self, test: PairedTest, counts: Counts) -> tuple[Counts, bool, bool]:
        """The counts with its benchmark's errors, and whether each side erred in the last pair."""
        name, _ = benchmark_and_unit(test.metric.name)
        errors_a, errors_b = self._errors_a[name], self._errors_b[name]
        if errors_a or errors_b:
            counts = replace(
                counts, failed_a=counts.failed_a + errors_a, failed_b=counts.failed_b + errors_b
            )
        return counts, name in self._now[0], name in self._now[1]

    def broke_any(self, metrics: Iterable[str]) -> bool:
        """One of these erred only in the variant, however seldom, or could not be read."""
        broken = (self._errors_a.keys() - self._errors_b.keys()) | self._unreadable
        return bool(broken) and any(benchmark_and_unit(name)[0] in broken for name in metrics)
