"""The report: one HTML file that needs no script, no network and no other file."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, islice, pairwise
from operator import attrgetter

import jinja2

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import RunData
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.config.written_secrets import hidden
from dispatcher.reporting import wording
from dispatcher.reporting.charts.choice import MOST_OF_A_KIND, first_of_each, overview_charts
from dispatcher.reporting.charts.curves import gather_traces
from dispatcher.reporting.charts.frame import MOST_LINES, PALETTE, Chart, inline, is_dashed
from dispatcher.reporting.charts.over_time import curves_chart, fleet_charts
from dispatcher.reporting.charts.rows import changes_charts
from dispatcher.reporting.page.strips import Panel, lay_out
from dispatcher.reporting.tables import leaderboards, side_tables
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.tables.rows import findings_in
from dispatcher.reporting.tables.set_tables import of_sets_and_events
from dispatcher.reporting.text.cautions import notes_of
from dispatcher.reporting.text.fixed_sentences import of_friedman
from dispatcher.reporting.text.machines import machine_lines
from dispatcher.reporting.text.prices import price_sources
from dispatcher.reporting.text.verdicts import (
    gate_sentence,
    metrics_in_order,
    verdicts,
    why_no_verdict,
)
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.significance import ALPHA
from dispatcher.store.ledger.records import FleetSample
from dispatcher.wording import counted

# These keep the page quick to make and to open. It says what it leaves out.
MOST_METRICS = 24
MOST_STRIPS = 6000
MOST_CURVE_CHARTS = 40
MOST_TABLE_ROWS = 200
MOST_FAILURES = 20
MOST_OPENING_LINES = 1000
OPEN_CHARTS_OF_A_KIND = 2  # the rest are folded, so that the verdicts stay near the top


@dataclass(frozen=True)
class Card:
    """All that is shown of one combination."""

    combination: Combination
    panels: Sequence[Panel]
    further_panels: Sequence[Panel]  # of metrics that are only described
    curves: Sequence[Chart]


@dataclass(frozen=True)
class FleetSummary:
    duration_s: float
    most_vms: int
    busy_share: float | None
    preemptions: int
    spend_usd: float | None
    charts: Sequence[Chart]


def render_html(data: RunData, analysis: Analysis | None = None) -> str:
    analysis = analysis or analyse(data)
    positions = {variant: position for position, variant in enumerate(analysis.variants)}
    metrics = metrics_in_order(analysis)
    cards, omissions = _cards(analysis, metrics[:MOST_METRICS], positions)
    charts, charts_omitted = overview_charts(analysis, metrics, positions)
    if data.rule:
        each = {"charts of changes": changes_charts(analysis, positions)}
        changes, omitted = first_of_each(each, MOST_OF_A_KIND)
        charts, charts_omitted = changes + charts, omitted + charts_omitted
    kinds = groupby(charts, attrgetter("kind"))
    open_charts = {id(chart) for _, own in kinds for chart in islice(own, OPEN_CHARTS_OF_A_KIND)}
    started = min((row.started_at for row in data.rows if row.started_at), default=None)
    found = verdicts(analysis)
    page = _template(positions, wording.metric_labels(analysis.metrics)).render(
        data=data,
        analysis=analysis,
        notes=notes_of(analysis),
        banners=(CautionKind.EMULATED, CautionKind.UNFINISHED),
        verdicts={each.metric.name: each for each in found[:MOST_METRICS]},
        further_verdicts=found[MOST_METRICS:],
        table=table_of(analysis, MOST_OPENING_LINES),
        gate=gate_sentence(analysis),
        no_verdict=why_no_verdict(analysis),
        charts=[chart for chart in charts if id(chart) in open_charts],
        further_charts=[chart for chart in charts if id(chart) not in open_charts],
        charts_omitted=charts_omitted,
        rankings=leaderboards.rankings(analysis, MOST_TABLE_ROWS),
        effects=leaderboards.effects(analysis, MOST_TABLE_ROWS),
        solved=side_tables.of_solving(analysis.solving, MOST_TABLE_ROWS),
        set_tables=of_sets_and_events(analysis, MOST_TABLE_ROWS),
        layouts=side_tables.of_layouts(analysis, MOST_TABLE_ROWS),
        builds=side_tables.of_builds(data.builds, MOST_TABLE_ROWS),
        cards=cards,
        omissions=omissions,
        failures=data.failures,
        fleet=_fleet(data.fleet),
        price_sources=price_sources(data.prices, emulated=data.emulated),
        started=started and datetime.fromtimestamp(started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        machines=machine_lines(data.machines),
        source=_without_passwords(data.source),
        command=_without_passwords(_command(data)),
    )
    # A file name that is not UTF-8 arrives as lone surrogates, which cannot be written out.
    return hidden(page).encode(errors="replace").decode()


def page_environment(package: str) -> jinja2.Environment:
    """It finds the templates of `package`, and the report's style sheet."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(label=wording.label, counted=counted)
    return environment


def _template(positions: Mapping[str, int], metrics: Mapping[str, str]) -> jinja2.Template:
    def colour(variant: str) -> str:
        position = positions[variant]
        return f"c{position % len(PALETTE)}{' dashed' if is_dashed(position) else ''}"

    environment = page_environment(__package__)
    environment.filters.update(
        colour=colour,
        short=lambda metric: metrics.get(metric.name) or wording.label(metric.name),
        inline=inline,
        place=wording.place,
        factor=wording.factor,
        ends=wording.ends,
        friedman=of_friedman,
        probability=wording.probability,
        findings=findings_in,
        table_rows=_table_rows,
    )
    environment.globals.update(
        amount=wording.amount,
        palette=PALETTE,
        alpha=ALPHA,
        most_rows=MOST_TABLE_ROWS,
        most_failures=MOST_FAILURES,
    )
    return environment.get_template("report.html")


def _cards(
    analysis: Analysis, metrics: Sequence[Metric], positions: Mapping[str, int]
) -> tuple[list[Card], list[str]]:
    """The cards that fit, and a sentence for each kind of thing that did not."""
    traces = gather_traces(analysis.data)
    cells_left = MOST_STRIPS // max(1, len(metrics))
    charts_left = MOST_CURVE_CHARTS
    cards = []
    for combination in analysis.combinations:
        if cells_left <= 0:
            break
        panels = [panel for each in metrics if (panel := lay_out(each, combination, cells_left))]
        curves = [
            curves_chart(metric, combination.where, by_variant, positions)
            for metric, by_variant in list(traces.get(combination.where, {}).items())[:charts_left]
        ]
        main = [panel for panel in panels if panel.metric.compared] or panels
        if len(analysis.combinations) == len(combination.cells) == 1:
            main = panels
        if panels or curves:
            cards.append(Card(combination, main, panels[len(main) :], curves))
        cells_left -= len(combination.cells)
        charts_left -= len(curves)

    cells = sum(len(combination.cells) for combination in analysis.combinations)
    charts = [by_variant for by_metric in traces.values() for by_variant in by_metric.values()]
    shares = (
        (len(metrics), len(analysis.metrics), "metrics"),
        (MOST_STRIPS // max(1, len(metrics)), cells, "cells"),
        (MOST_CURVE_CHARTS - charts_left, len(charts), "charts of curves"),
        (MOST_LINES, max(map(len, charts), default=0), "variants in a chart of curves"),
    )
    return cards, [
        f"Only the first {shown:,} of {total:,} {what} are drawn."
        for shown, total, what in shares
        if shown < total
    ]


def _table_rows(comparisons: Sequence[Comparison]) -> Sequence[Comparison]:
    """All of them in their order or, if they are too many, those with the strongest evidence."""
    if len(comparisons) <= MOST_TABLE_ROWS:
        return comparisons
    strongest = sorted(comparisons, key=lambda test: 2 if test.p_value is None else test.p_value)
    return strongest[:MOST_TABLE_ROWS]


def _fleet(samples: Sequence[FleetSample]) -> FleetSummary | None:
    if not (charts := fleet_charts(samples)):
        return None
    spans = [(sample, following.at - sample.at) for sample, following in pairwise(samples)]
    offered_s = sum(sample.slots * span_s for sample, span_s in spans)
    busy_s = sum(sample.busy_slots * span_s for sample, span_s in spans)
    return FleetSummary(
        duration_s=samples[-1].at - samples[0].at,
        most_vms=max(sample.vms for sample in samples),
        busy_share=busy_s / offered_s if offered_s else None,
        preemptions=samples[-1].preemptions,
        spend_usd=samples[-1].spend_usd,
        charts=charts,
    )


def _command(data: RunData) -> str:
    """Under its own name the experiment would be continued, not repeated."""
    if data.is_exported:
        return "dispatcher run experiment.yaml"
    words = ["dispatcher", "run", "experiment.yaml", "--name", f"{data.name}-again"]
    for override in dict.fromkeys([*data.overrides, f"seed={data.seed}"]):
        words += ["--set", override]
    return shlex.join([*words, "--emulate"] if data.emulated else words)


def _without_passwords(text: str) -> str:
    """A report is passed around, and `redis_host` may be a URL with a password in it."""
    return re.sub(r"(://[^\s/:@]*:)\S+@", r"\1***@", text)
