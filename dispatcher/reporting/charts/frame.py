"""What all charts share: colours, axes, and the form in which the page holds them.

matplotlib reads `$` as mathematics, so a chart is drawn and saved only inside `style()`.
"""

import contextlib
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.wording import unit_for
from dispatcher.statistics.units import is_size, seconds_in_unit

# Okabe and Ito's palette, without the yellow that is faint on white, and with grey for black.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
_MARKERS = "os^Dv<>"
MOST_LINES = 2 * len(PALETTE)
INK = "#010203"  # in the page, this becomes the text colour of the reader's theme
WIDTH = 5.2

# A variant's position in the experiment, which gives its colour.
Positions = Mapping[str, int]


@dataclass(frozen=True)
class Chart:
    """The page sets all its words as text. A file draws only `heading`, `where` and the legend."""

    kind: str
    title: str
    subtitle: str
    draw: Callable[[], Figure]
    legend: Mapping[str, str] = field(default_factory=dict)  # a remark on each variant
    note: str = ""
    where: str = ""
    heading: str = ""  # what the axes do not say


def is_dashed(position: int) -> bool:
    """Each second time round the palette, lines are dashed."""
    return position // len(PALETTE) % 2 == 1


def colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]


def marker(position: int) -> str:
    """It tells the lines apart in grey print."""
    return _MARKERS[position % len(_MARKERS)]


def dashes(position: int) -> str:
    return "--" if is_dashed(position) else "-"


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says. Text stays text, which the viewer's fonts set."""
    own = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "report"}
    own |= {"pdf.fonttype": 42, "text.color": INK, "axes.labelcolor": INK}
    with matplotlib.style.context(["default", own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def frame(height: float, x_label: str = "") -> tuple[Figure, Axes]:
    """Labels may reach past the figure, which is cut to what was drawn when it is saved."""
    figure = Figure(figsize=(WIDTH, height))
    below = 0.5 if x_label else 0.3  # a file has its legend under that
    axes = figure.add_axes((0.15, below / height, 0.8, 1 - (below + 0.1) / height))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set(color=INK, alpha=0.6)
    axes.tick_params(which="both", color=INK, labelsize=10, labelcolor=INK)
    axes.grid(axis="y", color=INK, alpha=0.15, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(plain_numbers())
    axes.set_xlabel(x_label)
    return figure, axes


def plain_numbers() -> FuncFormatter:
    """With no offset or power beside the axis. Its title has the unit."""
    return FuncFormatter(lambda value, _: Formatter.fix_minus(f"{value:,.10g}"))


def unit_of_logs(metric: str, low: float, high: float) -> tuple[float, str]:
    """One unit for a logarithmic axis. Powers of ten are round in no unit above the second."""
    if one := seconds_in_unit(metric):
        return unit_for(metric, min(high / 10, 1 / one))
    return unit_for(metric, low)


def scale_y(axes: Axes, metric: str, values: Sequence[float]) -> float:
    """Logarithmic if the values span much, and else from 0. Divide them by what it returns."""
    low, high = min(values), max(values)
    if 1e-30 < low < high / 30 < 1e30:
        factor, unit = unit_of_logs(metric, low, high)
        base = 4 if is_size(metric) else 10
        subs = (1, 3) if high < 300 * low and base == 10 else (1,)
        axes.set_yscale("log", base=base)
        axes.yaxis.set_major_locator(LogLocator(base, subs, numticks=7))
        axes.yaxis.set_major_formatter(plain_numbers())
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        factor, unit = unit_for(metric, max(-low, high))
        axes.axhline(0, linewidth=0)
    axes.set_ylabel(axis_title(metric, unit))
    return factor


def inline(chart: Chart) -> Markup:
    buffer = io.StringIO()
    with style():
        chart.draw().savefig(buffer, format="svg", transparent=True, bbox_inches="tight")
    head, _, body = buffer.getvalue().partition("</defs>")
    # Inside a page, a document's prologue, style sheet and group names would clash with others'.
    drawing = re.sub(r"<[^>]*>", _tag_for_a_page, body)
    drawing = re.sub(r">\s+<", "><", drawing)
    box = re.findall(r'viewBox="[^"]*"', head)[0]
    return Markup(f'<svg class="chart" role="img" {box}>{drawing}')


def _tag_for_a_page(tag: re.Match[str]) -> str:
    text = re.sub(r'^<g id="[^"]*"', "<g", tag[0]).replace(INK, "currentColor")
    return re.sub(r"font-family: [^;\"]*;? ?", "", re.sub(r"\s+", " ", text))
