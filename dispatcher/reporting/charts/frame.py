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
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dispatcher.reporting.wording import unit_for

# Okabe and Ito's palette, without the yellow that is faint on white, and with grey for black.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
MOST_LINES = 2 * len(PALETTE)
INK = "#010203"  # in the page, this becomes the text colour of the reader's theme
WIDTH = 5.2

# A variant's position in the experiment, which gives its colour.
Positions = Mapping[str, int]


@dataclass(frozen=True)
class Chart:
    """The page sets the title and the legend as its own text, and a file has them drawn."""

    kind: str
    title: str
    subtitle: str
    draw: Callable[[], Figure]
    legend: Mapping[str, str] = field(default_factory=dict)  # a remark on each variant
    note: str = ""
    where: str = ""


def is_dashed(position: int) -> bool:
    """Each second time round the palette, lines are dashed."""
    return position // len(PALETTE) % 2 == 1


def colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]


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
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set(color=INK, alpha=0.4)
    axes.tick_params(which="both", length=0, pad=6, labelsize=10, labelcolor=INK)
    axes.grid(axis="y", color=INK, alpha=0.15, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_xlabel(x_label)
    return figure, axes


def in_unit(axis: Axis, unit: str) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g} {unit}".strip()))


def scale_y(axes: Axes, metric: str, values: Sequence[float]) -> float:
    """Logarithmic if the values span much, and else from 0. Divide them by what it returns."""
    low, high = min(values), max(values)
    if not 1e-30 < low < high / 30 < 1e30:
        factor, unit = unit_for(metric, max(-low, high))
        in_unit(axes.yaxis, unit)
        axes.axhline(0, linewidth=0)
        return factor

    def shown(value: float, _: object) -> str:
        factor, unit = unit_for(metric, value)
        return f"{value / factor:,.3g} {unit}".strip()

    axes.set_yscale("log", base=4 if (is_size := unit_for(metric, 2**20)[0] == 2**20) else 10)
    subs = (1, 3) if high < 300 * low and not is_size else (1,)
    axes.yaxis.set_major_locator(LogLocator(4 if is_size else 10, subs, numticks=7))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(shown))
    return 1.0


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
