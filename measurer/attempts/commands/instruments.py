"""Runs a trial under one of valgrind's tools, and reads what the tool found."""

import re
from collections.abc import Sequence
from pathlib import Path

from measurer.attempts.commands.scripts import BASH
from measurer.attempts.execution import Execution
from measurer.shared.results import Metrics

_FOLDER = "instrument"
_SHOWN_REPORT_BYTES = 64 * 1024

_OPTIONS = {
    "memcheck": ("--leak-check=full", "--errors-for-leak-kinds=definite,indirect"),
    # A forked process starts with its parent's counts, unless they were written out just before.
    "callgrind": ("--callgrind-out-file={folder}/callgrind.out.%p", "--dump-before=fork"),
}

_ERRORS = re.compile(rb"== ERROR SUMMARY: ([\d,]+) errors")
_OUR_SHELL = re.compile(rb"== Command: \S*" + " ".join(BASH).encode() + b" ")


def wrap(execution: Execution, arguments: Sequence[str]) -> Sequence[str]:
    tool = execution.recipe.instrument
    assert tool
    folder = str(execution.workspace.extra_folder(_FOLDER)).replace("%", "%%")
    return (
        "valgrind",
        f"--tool={tool}",
        "--trace-children=yes",
        "--vgdb=no",
        f"--log-file={folder}/{tool}.%p.log",
        *(option.format(folder=folder) for option in _OPTIONS[tool]),
        *arguments,
    )


def collect(execution: Execution) -> tuple[Metrics, str | None]:
    """Store the tool's files. Returns its metrics, and the failure that it calls for."""
    folder = execution.workspace.extra(_FOLDER)
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.is_symlink())
    for path in files:
        name, stored = f"{_FOLDER}/{path.name}", path
        if guard := execution.guard:  # the tool quotes the command's arguments
            copy = execution.workspace.extra("masked-output")
            stored = guard.output(name, path, copy, execution.note)
        execution.storage.upload(f"{execution.folder}/{name}", stored)
    if execution.recipe.instrument == "memcheck":
        return {}, _judge_memory(execution, files)
    counts = [_instructions(path) for path in files if path.name.startswith("callgrind.out.")]
    if not counts or None in counts:
        return {}, "callgrind left no whole profile, as happens when a process is killed"
    return {"instructions": sum(filter(None, counts))}, None


def _judge_memory(execution: Execution, reports: Sequence[Path]) -> str | None:
    errors, judged = 0, False
    for path in reports:
        report = path.read_bytes()
        summary = _ERRORS.search(report)
        judged = judged or summary is not None
        # The shell that runs a string is ours, and leaks a little by design.
        if summary and summary[1] != b"0" and not _OUR_SHELL.search(report):
            if not errors:
                execution.note(f"{_FOLDER}/{path.name}", report[:_SHOWN_REPORT_BYTES])
            errors += int(summary[1].replace(b",", b""))
    if not judged:
        return "memcheck left no report, as happens when a process is killed"
    return f"memcheck found memory errors or leaks: {errors}" if errors else None


def _instructions(profile: Path) -> int | None:
    with profile.open("rb") as lines:
        totals = (line for line in lines if line.startswith((b"summary:", b"totals:")))
        return next((int(line.split()[1]) for line in totals), None)
