"""`results`, `report` and `remeasure`."""

import enum
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.analysis.profiles.explanations import Explanation
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.cli.launching import load
from dispatcher.cli.output import emit, show, show_json, tell
from dispatcher.cli.parameters import File, Json, Name, Overrides
from dispatcher.config.written_secrets import hidden
from dispatcher.errors import UsageError
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.paper.csv_table import render_csv
from dispatcher.reporting.stored import export
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.stored.rereading import reread
from dispatcher.run.remeasure import remeasure as remeasure_run
from dispatcher.run.status_reader import StatusReader
from dispatcher.store.manifest import read_manifest
from dispatcher.store.registry import RunEntry, locate
from dispatcher.wording import counted


class Format(enum.StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def results(
    name: Name,
    form: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.JSONL,
) -> None:
    """Print one row for each ended trial."""
    store = locate(name).open()
    emit(export.as_csv(store) if form is Format.CSV else export.as_json_lines(store))


def report(
    name: Name,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="FILE.html, .md, .tex or .csv. Default: NAME.html",
        ),
    ] = None,
    json: Json = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Compare the others with this variant.")
    ] = None,
    compare: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Compare the values of this axis.")
    ] = None,
    figures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Also write each chart as SVG and PDF."),
    ] = None,
) -> None:
    """Write a self-contained page with verdicts and plots, or its table, also in mid-run."""
    check_output(output, json)
    entry = locate(name)
    analysis = analysis_of(entry, baseline, compare)
    if figures:
        from dispatcher.reporting.charts.files import CAPTIONS, write_figures

        number, omissions = write_figures(analysis, figures)
        cautions = f", with {counted(len(analysis.cautions), 'caution')}" * bool(analysis.cautions)
        said = (
            f"Wrote {counted(number, 'chart')} to {figures}. {CAPTIONS} describes them{cautions}."
        )
        tell(" ".join([said, *omissions]))
    if json:
        show_json(analysis_json(analysis))
    else:
        write_report(analysis, output or Path(f"{entry.name}.html"))


def analysis_of(
    entry: RunEntry,
    baseline: str | None = None,
    compare: str | None = None,
    *,
    has_file: bool = True,
) -> Analysis:
    store = entry.open()
    data = load_run_data(read_manifest(store), store, StatusReader(entry).status().state)
    return analyse(reread(replace(data, has_file=has_file), baseline, compare))


def write_report(analysis: Analysis, target: Path, explanation: Explanation | None = None) -> None:
    suffix = target.suffix.lower()
    if suffix == ".md":
        text = hidden(render_markdown(analysis, explanation))
    elif suffix == ".csv":
        text = render_csv(analysis)
    elif suffix == ".tex":
        from dispatcher.reporting.paper.latex import render_latex

        text = render_latex(analysis)
    else:
        from dispatcher.reporting.page.render import render_html

        text = render_html(analysis.data, analysis)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")
    show(str(target))


def check_output(output: Path | None, json: bool) -> None:
    if json and output:
        raise UsageError("-o and --json exclude each other")
    if output and output.suffix.lower() not in (".html", ".htm", ".md", ".tex", ".csv", ""):
        raise UsageError(f"-o {output}: a report is FILE.html, FILE.md, FILE.tex or FILE.csv")


def remeasure(name: Name, file: File, overrides: Overrides = None) -> None:
    """Apply the file's `measure` to stored snapshots and outputs. No trial runs."""
    entry = locate(name)
    number = remeasure_run(entry, load(file, entry.name, overrides, "local").experiment)
    tell(f"Measured {counted(number, 'trial')} again.")
