"""The notes on what a file names or a trial prints, and no verdict covers."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches

from dispatcher.analysis.cautions.checker import cautions_of_output
from dispatcher.analysis.cautions.kinds import CautionKind as Kind
from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.reporting.wording import label
from dispatcher.wording import counted, listed
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED

_MOST_NAMED = 20


def _benchmarks(found: Omissions, note: str, happened: str) -> str:
    said = []
    for benchmark, by_variant in found.benchmarks_with(note).items():
        where = f" in {_variants(by_variant)}" if found.data.compare else ""
        why = next((f" ({label(text, 100)})" for text in by_variant.values() if text), "")
        said.append(f"{label(benchmark)}{where}{why}")
    return f"{counted(len(said), 'benchmark')} {happened}: {listed(said, _MOST_NAMED)}."


def _one_sided(found: Omissions) -> str:
    said = [
        f"{label(name)} is not in {_variants(variants)}"
        for name, variants in sorted(found.one_sided_benchmarks().items())
    ]
    return f"The variants differ by {counted(len(said), 'benchmark')}: {listed(said, _MOST_NAMED)}."


def _not_numbers(found: Omissions) -> str:
    return " ".join(
        f"{values} are kept, but not compared: {_named(names)}. {remedy}"
        for names, values, remedy in (
            (found.names_holding(bool), "True and false", "Print 1 or 0 in their place."),
            (
                found.names_holding(list, dict),
                "Lists and objects",
                "Give each number a key of its own.",
            ),
        )
        if names
    )


def _unmatched_keys(found: Omissions) -> str:
    keys = found.unmatched_keys()
    nearest = get_close_matches(keys[0][:200], found.metrics()[:2000], 3, cutoff=0)
    there = f" There are, for example, {_quoted(nearest)}." if nearest else ""
    if not (nearest or found.not_numbers or found.data.harness):
        there = " Metrics are read from the JSON that `measure` prints, and not from `command`."
    return f"No trial gave a number for {_quoted(keys)} in `metrics`.{there}"


NOTES: dict[Kind, Callable[[Omissions], str]] = {
    Kind.BENCHMARK_ERRORS: lambda found: _benchmarks(found, BENCHMARK_ERROR, "failed"),
    Kind.SKIPPED_BENCHMARKS: lambda found: _benchmarks(found, BENCHMARK_SKIPPED, "did not run"),
    Kind.ONE_SIDED_BENCHMARKS: _one_sided,
    Kind.UNREAD_BENCHMARKS: lambda found: (
        "`measure` prints a list of benchmarks, and none of them is compared. "
        f"Add `harness: {found.missing_harness()}` to the file."
    ),
    Kind.NOT_NUMBERS: _not_numbers,
    Kind.UNMATCHED_METRICS: _unmatched_keys,
    Kind.UNMATCHED_BENCHMARKS: lambda found: (
        f"No benchmark matches {_quoted(found.data.unmatched_only)} in `only`."
    ),
    Kind.REVERSED_DIRECTION: lambda found: (
        "A glob in `metrics` reverses which way is better for "
        f'{_named(found.reversed_metrics())}. Spell out more of its end, as in "* ns/op".'
    ),
    Kind.UNMATCHED_FILES: lambda found: (
        f"No successful trial had a file for {_quoted(found.unmatched_files)} "
        "in `outputs` or `snapshot`."
    ),
}


def warnings_of(found: Omissions) -> list[str]:
    return [NOTES[kind](found) for kind in cautions_of_output(found)]


def _named(names: Iterable[str]) -> str:
    return listed([label(name) for name in names], _MOST_NAMED)


def _quoted(names: Iterable[str]) -> str:
    return listed([f'"{label(name)}"' for name in names], _MOST_NAMED)


def _variants(variants: Iterable[str]) -> str:
    return listed([label(variant) for variant in sorted(variants)])
