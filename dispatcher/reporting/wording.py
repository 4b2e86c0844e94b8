"""Numbers and names as a reader sees them, the same in the terminal and on the page."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import floor, log10

from dispatcher.analysis.comparisons import UNBOUNDED
from dispatcher.config.model import Revision
from dispatcher.names import COMMIT_DIGITS, fitted, readable, short_commit
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.units import is_size, seconds_in_unit
from dispatcher.wording import counted

TIMES = "\N{MULTIPLICATION SIGN}"

# No name that people read is longer, so only a pasted script or the like is cut.
LONGEST_NAME = 400
_CUT_NAME = 60

GATES = {"pass": "passed", "fail": "failed", "undecided": "is undecided"}

_SECONDS = (
    *((3600.0, "h"), (60.0, "min"), (1.0, "s")),
    *((1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns")),
)
_MEGABYTES_PER_S = ((1e3, "GB/s"), (1.0, "MB/s"), (1e-3, "kB/s"))
_BYTES = ((2.0**40, "TiB"), (2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B"))
_DOLLARS = ((1.0, "USD"), (1e-3, "USD per 1,000"), (1e-6, "USD per million"))
_COUNTS = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1.0, ""))


def label(text: str, width: int = LONGEST_NAME) -> str:
    """One printable line, with a short commit id. Texts that are cut stay distinct."""
    return whole_label(short_commit(text), width)


def whole_label(text: str, width: int = LONGEST_NAME) -> str:
    """The same with a commit id in full, for output that scripts search."""
    if len(text) > width:
        width = _CUT_NAME if width == LONGEST_NAME else width
        mark = zlib.crc32(text.encode(errors="replace")) & 0xFFFF
        text = f"{text[: width // 2]}…{text[8 - width // 2 :]} #{mark:04x}"
    return one_line(text)


def labels(names: Iterable[str], width: int) -> list[str]:
    """For a place as narrow as a chart's margin. Each keeps what tells it from the others."""
    return fitted([label(name) for name in names], width)


def metric_labels(metrics: Iterable[Metric]) -> dict[str, str]:
    """Give it all of a run's metrics, so that two benchmarks never get the same label."""
    return {name: label(short) for name, short in readable(m.name for m in metrics).items()}


def one_line(text: str) -> str:
    """The whole text, with an escape for each character that cannot be printed."""
    if not text.strip():
        text = f'"{text}"'
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def place(where: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{label(axis)}={label(value)}" for axis, value in where)


def commit_of(value: str, revision: Revision, word: str) -> str:
    """As in `main is 2f7ea32c01d4`. A value that is a commit id needs no second one."""
    short = revision.commit[:COMMIT_DIGITS]
    is_an_id = len(value) >= 7 and revision.commit.startswith(value)
    return short if is_an_id else f"{label(value)} {word} {short}"


def commit_lines(revisions: Mapping[str, Revision], most: int = 12) -> list[str]:
    lines = [
        f"{commit_of(value, each, 'is')} {each.subject[:200]}".rstrip()
        for value, each in [*revisions.items()][:most]
    ]
    return lines + [f"and {counted(len(revisions) - most, 'more revision')}"] * (
        len(revisions) > most
    )


def digits(value: float, significant: int = 3) -> str:
    """Round to so many significant digits, but keep all of those before the point."""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{significant}g}"
    return f"{value:,.{max(0, significant - 1 - floor(log10(abs(value))))}f}"


def unit_for(metric: str, size: float) -> tuple[float, str]:
    """The factor and the name of a unit that suits values of this size, by the metric's name."""
    units: Sequence[tuple[float, str]] = _COUNTS
    if one := seconds_in_unit(metric):
        names = _SECONDS[0 if size * one >= 600 else 2 :]
        units = [(round(seconds / one, 9), name) for seconds, name in names]
    elif is_size(metric):
        units = _BYTES
    elif metric.endswith(" MB/s"):
        units = _MEGABYTES_PER_S
    elif metric == "cost_usd":
        units = _DOLLARS
    return next((unit for unit in units if (size or 1) >= unit[0]), units[-1])


def amount(metric: str, value: float, significant: int = 3, beside: float = 0.0) -> str:
    """A value takes the unit of a larger one `beside` it, unless it is far smaller."""
    factor, unit = unit_for(metric, beside if abs(value) < beside < 10 * abs(value) else abs(value))
    scaled = value / factor
    whole = unit in ("", "B") and scaled.is_integer() and abs(scaled) < 1e15
    text = f"{scaled:,.0f}" if whole else digits(scaled, significant)
    return f"{text}\N{NO-BREAK SPACE}{unit}" if unit else text


def amounts(metric: str, values: Sequence[float]) -> list[str]:
    """Use as many digits as it takes, up to six, for values that differ to look different."""
    largest = max(map(abs, values))
    for significant in range(3, 7):
        texts = [amount(metric, value, significant, largest) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def factor(value: float) -> str:
    """A ratio, with the digits that it takes to tell it from 1."""
    distance = abs(value - 1)
    if 0 < distance < 0.1:
        return f"{value:.{min(6, max(3, -floor(log10(distance))))}f}"
    return f"{value:.2f}" if 0.1 <= value < 10 else digits(value, 3 if value > 1 else 2)


def interval(ratio: Ratio) -> str:
    if ratio.interval is None:
        return "no confidence interval"
    return f"95% CI {ends(ratio.interval)}"


def ends(bounds: tuple[float, float], metric: str | None = None) -> str:
    """Of an interval of ratios or, given their metric, of differences."""
    low, high = bounds
    shown = factor if metric is None else partial(amount, metric)
    if high >= UNBOUNDED:
        return f"{shown(low)} or more"
    if low <= (0 if metric is None else -UNBOUNDED):
        return f"up to {shown(high)}"
    return f"{shown(low)} to {shown(high)}"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def probability(p: float) -> str:
    return "< 0.0001" if p < 1e-4 else f"{p:.2g}" if p < 0.04 else f"{p:.3f}"
