"""A series' history as one HTML file that needs no script, no network and no other file."""

from collections.abc import Sequence

from dispatcher.reporting.page.render import page_environment
from dispatcher.series import wording
from dispatcher.series.chart import lay_out
from dispatcher.series.history import EMULATED
from dispatcher.series.summary import Summary
from dispatcher.series.trends import Trend, tests_in, trends_of

_MOST_CHARTS = 500
_CROWDED = 60  # runs, beyond which dots of the full size overlap


def render_html(name: str, runs: Sequence[Summary]) -> str:
    trends = sorted(trends_of(runs), key=_urgency)
    tests = tests_in(trends)
    template = page_environment(__package__).get_template("history.html")
    places = sorted({0, len(runs) // 2, len(runs) - 1})
    page = template.render(
        name=name,
        runs=runs,
        charts=[(trend, lay_out(trend, len(runs), tests)) for trend in trends[:_MOST_CHARTS]],
        left_out=len(trends[_MOST_CHARTS:]),
        has_totals=tests > 0,
        is_crowded=len(runs) > _CROWDED,
        dates=[_date(name, runs[n]) for n in places],
        emulated=EMULATED if any(run.emulated for run in runs) else None,
        changes=wording.changes_of_method(runs),
        say=wording,
    )
    return page.encode(errors="replace").decode()


def _urgency(trend: Trend) -> tuple[int, bool, bool]:
    """Those of the latest run come first, and among them the worse ones."""
    has_crept = any(total.verdict == "worse" for total in trend.totals)
    return -trend.points[-1].run, not trend.latest.is_bad, not has_crept


def _date(series: str, run: Summary) -> str:
    stamp = run.name.removeprefix(f"{series}-")
    return f"{stamp[:4]}-{stamp[4:6]}-{stamp[6:8]}"
