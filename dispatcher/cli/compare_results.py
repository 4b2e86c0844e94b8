"""What `dispatcher compare` prints and writes at its end."""

import os
from collections.abc import Sequence
from pathlib import Path

from dispatcher.analysis.result import Analysis
from dispatcher.cli.output import printable, show, table, tell
from dispatcher.config.commands import (
    AXIS,
)
from dispatcher.config.written_secrets import hidden
from dispatcher.errors import UsageError
from dispatcher.reporting.markdown import render_commands
from dispatcher.reporting.stored.logs import log_of
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import amount
from dispatcher.statistics.samples import median
from dispatcher.store.ledger.reader import read_results
from measurer.shared.causes import Cause
from measurer.shared.stored.filestore import Filestore

_LOG_LINES = 20
_MOST_LINES = 200
_HEADER = (AXIS, "runs", "median", "min", "max", "CPU", "memory")


def check_markdown(target: str | None, as_json: bool) -> None:
    """Nobody should learn only after the runs that their results have nowhere to go."""
    if target == "-" and as_json:
        raise UsageError("--json and `--export-markdown -` both print\n  -> name a file instead")
    if target not in (None, "-"):
        path = Path(target)
        is_placed = path.parent.is_dir() and not path.is_dir()
        if not (is_placed and os.access(path if path.exists() else path.parent, os.W_OK)):
            raise UsageError(f"--export-markdown: cannot write {path}\n  -> check its folder")


def show_results(
    analysis: Analysis, legend: Sequence[str], markdown: str | None, *, in_text: bool
) -> None:
    rows, verdicts = _rows(analysis), verdict_lines(analysis, _MOST_LINES)
    if in_text:
        show("\n".join([table(_HEADER, rows, text_columns=1), "", *verdicts]).rstrip())
    if markdown is not None:
        text = render_commands(_HEADER, rows, [*map(printable, [*legend, *verdicts])])
        if markdown == "-":
            show(text.rstrip())
        else:
            Path(markdown).write_text(hidden(text), encoding="utf-8")


def _rows(analysis: Analysis) -> list[list[str]]:
    (combination,) = analysis.combinations
    lines = []
    for name, cell in combination.cells.items():
        times, cpu, memory = map(cell.samples.get, ("wall_s", "cpu_s", "peak_memory_bytes"))
        values = [
            *(amount("wall_s", of(times)) if times else "-" for of in (median, min, max)),
            amount("cpu_s", median(cpu)) if cpu else "-",
            amount("peak_memory_bytes", median(memory)) if memory else "-",
        ]
        lines.append([name, f"{cell.done:,}", *(" ".join(value.split()) for value in values)])
    return lines


def tell_failures(store: Filestore, setup_flag: str) -> None:
    """The first of each command, with the end of its output."""
    told = set()
    for result in read_results(store):
        row = result.row
        of_setup = row.cause is Cause.SETUP
        name = setup_flag if of_setup else f"`{row.params[AXIS]}`"
        if row.state == "failed" and name not in told:
            told.add(name)
            reason = (row.reason or "").removeprefix("setup failed: ")
            tell(f"error: {name} failed: {reason}")
            for stream, inline in (("stdout", result.stdout), ("stderr", result.stderr)):
                lines = log_of(store, row.folder, stream, inline).splitlines()
                for line in [b"..."] * (len(lines) > _LOG_LINES) + lines[-_LOG_LINES:]:
                    tell(f"  | {line[:500].decode(errors='replace')}")
    tell("  -> mend it or, if it is meant to fail, end it with `|| true`")
