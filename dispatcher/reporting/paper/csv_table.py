"""The report's table as CSV: a row for each entry, with its numbers in full."""

import csv
import io
from collections.abc import Iterator, Sequence

from dispatcher.analysis.comparisons import UNBOUNDED
from dispatcher.analysis.result import Analysis
from dispatcher.config.written_secrets import hidden
from dispatcher.reporting.stored.export import csv_cell
from dispatcher.reporting.tables.means import means_of
from dispatcher.reporting.tables.opening import entry_of
from dispatcher.reporting.tables.rows import Benchmark, benchmarks_of
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.samples import median

_COLUMNS = (
    *("metric", "better", "variant", "against", "n", "failed", "found", "median", "median_against"),
    *("ratio", "ratio_low", "ratio_high", "p_adjusted", "verdict", "gate", "why_withheld"),
    *("place", "may_be_best", "axis", "cautions", "run_cautions"),
)

_Record = dict[str, object]


def render_csv(analysis: Analysis) -> str:
    """Unlike the other views, it leaves out no row and no variant."""
    data, baseline = analysis.data, analysis.baseline
    benchmarks = benchmarks_of(analysis, baseline)
    variants = sorted(analysis.variants, key=lambda name: name != baseline)
    axes = [f"params.{axis}" for axis in data.axes if axis not in data.compared]
    columns = ["kind", *axes, *_COLUMNS]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    for record in (
        *(_entry(analysis, each, variant) for each in benchmarks for variant in variants),
        *(_means(analysis, benchmarks, variants) if baseline is not None else ()),
        *_of_leaderboards(analysis),
    ):
        record["run_cautions"] = "; ".join(analysis.cautions)
        writer.writerow(_cell(record.get(column)) for column in columns)
    return text.getvalue()


def _entry(analysis: Analysis, benchmark: Benchmark, variant: str) -> _Record:
    metric = benchmark.metric
    record: _Record = {f"params.{axis}": value for axis, value in benchmark.where.items()}
    record |= {"kind": "median", "metric": metric.name, "variant": variant}
    record["better"] = None if metric.assumed else metric.better
    if test := benchmark.tests.get(variant):
        shown = entry_of(analysis, benchmark, variant, analysis.baseline)
        return record | {
            "kind": "comparison",
            "against": test.b,
            "n": test.n_a,
            "failed": test.failed_a,
            "found": test.found[0] if test.found else None,
            "median": None if test.found else test.median_a,
            "median_against": None if test.found else test.median_b,
            **_ratio(test.estimate if test.found else shown.ratio),
            "p_adjusted": None if test.why_withheld else test.p_adjusted,
            "verdict": test.verdict,
            "gate": test.gate,
            "why_withheld": test.why_withheld or None,
            "cautions": "; ".join(test.cautions),
        }
    if cell := benchmark.combination.cells.get(variant):
        sample, found = cell.samples.get(metric.name, ()), cell.found.get(metric.name)
        record |= {"n": len(sample), "failed": cell.own_failures, "found": found}
        record["median"] = median(sample) if sample and found is None else None
    return record


def _means(
    analysis: Analysis, benchmarks: Sequence[Benchmark], variants: Sequence[str]
) -> Iterator[_Record]:
    for line in means_of(analysis, benchmarks, variants):
        for variant, entry in zip(variants[1:], line.entries[1:], strict=True):
            yield {
                "kind": "geometric mean",
                "metric": line.names[0],
                "variant": variant,
                "against": variants[0],
                **_ratio(entry.ratio),
                "verdict": entry.outcome or entry.verdict,
                "why_withheld": entry.why_withheld,
                "cautions": "; ".join(entry.cautions),
            }


def _of_leaderboards(analysis: Analysis) -> Iterator[_Record]:
    for board in analysis.leaderboards:
        common = {"metric": board.metric, "cautions": "; ".join(board.cautions)}
        if analysis.has_many_variants:
            for place, each in enumerate(board.places, 1):
                yield {
                    "kind": "ranking",
                    **common,
                    "variant": each.variant,
                    "against": board.places[0].variant,
                    "median": each.value,
                    **_ratio(Ratio(each.ratio, each.ratio_ci) if each.ratio else None),
                    "place": place,
                    "may_be_best": each.may_be_best,
                }
            for variant in board.withheld:
                yield {"kind": "ranking", **common, "variant": variant, "verdict": "withheld"}
        for effect in (each for each in board.effects if each.value != each.against):
            yield {
                "kind": "effect",
                **common,
                "axis": effect.axis,
                "variant": effect.value,
                "against": effect.against,
                "n": effect.pairs,
                "failed": effect.failed_pairs,
                **_ratio(Ratio(effect.ratio, effect.ratio_ci) if effect.ratio else None),
            }


def _ratio(ratio: Ratio | None) -> _Record:
    if ratio is None or ratio.interval is None:
        return {"ratio": ratio and ratio.value}
    low, high = ratio.interval
    return {
        "ratio": ratio.value,
        "ratio_low": low,
        "ratio_high": "inf" if high >= UNBOUNDED else high,
    }


def _cell(value: object) -> str:
    if isinstance(value, str):  # a file name that is not UTF-8 arrives as lone surrogates
        value = hidden(value).encode(errors="backslashreplace").decode()
    return csv_cell(float(value) if isinstance(value, float) else value)
