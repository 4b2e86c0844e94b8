"""Writes each chart as an SVG and a PDF for a paper, and their captions as text."""

import re
import textwrap
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text

from dispatcher.analysis.result import Analysis
from dispatcher.config.written_secrets import hidden
from dispatcher.reporting.charts.choice import first_of_each, overview_charts
from dispatcher.reporting.charts.curves import gather_traces
from dispatcher.reporting.charts.frame import Chart, Positions, colour, dashes, marker, style
from dispatcher.reporting.charts.over_time import curves_chart, fleet_charts
from dispatcher.reporting.charts.rows import changes_charts, trials_chart
from dispatcher.reporting.text.cautions import notes_of
from dispatcher.reporting.text.verdicts import metrics_in_order
from dispatcher.reporting.wording import labels

# Of changes, of curves, and of trials as dots. Each takes a few tenths of a second.
MOST_OF_A_KIND = 40
CAPTIONS = "captions.txt"


def write_figures(analysis: Analysis, folder: Path) -> tuple[int, list[str]]:
    """Return how many charts were written, and a sentence for each kind of which there are more."""
    positions = {variant: position for position, variant in enumerate(analysis.variants)}
    charts, omissions = _charts(analysis, positions)
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    paragraphs = [f"Caution: {note}" for note in notes_of(analysis).values()]
    for chart in charts:
        path = folder / _name(chart, taken)
        paragraphs.append(f"{path.name}\n{_caption(chart)}")
        with style():
            figure = chart.draw()
            _add_words(figure, chart, positions)
            figure.savefig(f"{path}.svg", bbox_inches="tight", metadata={"Date": None})
            _spell_out_missing_letters(figure)
            figure.savefig(f"{path}.pdf", bbox_inches="tight", metadata={"CreationDate": None})
    text = hidden("".join(f"{each}\n\n" for each in paragraphs))
    (folder / CAPTIONS).write_text(text, encoding="utf-8", errors="backslashreplace")
    return len(charts), omissions


def _caption(chart: Chart) -> str:
    about = "; ".join(filter(None, [chart.title, chart.where, chart.subtitle]))
    return f"{about}. {chart.note}".rstrip()


def _charts(analysis: Analysis, positions: Positions) -> tuple[list[Chart], list[str]]:
    data, metrics = analysis.data, metrics_in_order(analysis)
    charts, omissions = overview_charts(analysis, metrics, positions)
    kinds: dict[str, Iterator[Chart]] = {
        "charts of changes": changes_charts(analysis, positions),
        "charts of curves": (
            curves_chart(metric, where, traces, positions)
            for where, by_metric in gather_traces(data).items()
            for metric, traces in by_metric.items()
        ),
        "charts of trials": (
            trials_chart(metric, each, positions)
            for metric in metrics
            if metric.name not in data.events
            for each in analysis.combinations
            if metric.compared and any(metric.name in cell.samples for cell in each.cells.values())
        ),
    }
    more, omitted = first_of_each(kinds, MOST_OF_A_KIND)
    return [*charts, *more, *fleet_charts(data.fleet)], [*omissions, *omitted]


def _name(chart: Chart, taken: set[str]) -> str:
    """Lower-case letters, digits, _ and -, which any file system, shell and LaTeX will take."""
    about = "" if chart.kind == "cactus" else f"{chart.title} {chart.where}"
    stem = re.sub(r"[^a-z0-9_]+", "-", f"{chart.kind} {about}".lower())[:100].strip("-")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _add_words(figure: Figure, chart: Chart, positions: Positions) -> None:
    """Above and below the figure, whose file is then cut to hold them."""
    if heading := "; ".join(filter(None, [chart.heading, chart.where])):
        figure.text(0.55, 1, textwrap.fill(heading, 70), ha="center", va="bottom")
    if names := [name for name in chart.legend if name]:
        notes = (f" ({chart.legend[name]})" if chart.legend[name] else "" for name in names)
        texts = [text + note for text, note in zip(labels(names, 60), notes, strict=True)]
        columns = max(1, min(len(names), 72 // (max(map(len, texts)) + 6)))
        legend = figure.legend(
            [
                Line2D([], [], color=colour(at), ls=dashes(at), marker=marker(at), markersize=4)
                for at in map(positions.__getitem__, names)
            ],
            ["x"] * len(names),  # a label that starts with _ would be dropped
            loc="upper center",
            bbox_to_anchor=(0.55, 0),
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
        for text, words in zip(legend.get_texts(), texts, strict=True):
            text.set_text(words)


def _spell_out_missing_letters(figure: Figure) -> None:
    """A PDF holds its own font, in which they would all be the same empty box."""
    known = get_font(findfont(FontProperties())).get_charmap()
    for text in figure.findobj(Text):
        letters = (c if ord(c) in known or c == "\n" else ascii(c)[1:-1] for c in text.get_text())
        text.set_text("".join(letters))
