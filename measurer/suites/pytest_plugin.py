"""A plugin for the project's own pytest, which may run on any Python 3. It imports nothing of ours.

It lists the benchmarks, or runs those that `$MEASURE_BENCHMARKS` names. It reports each at once,
as a line of JSON on descriptor 3, so that a crash loses no earlier result. pytest-benchmark's own
JSON comes only at the end, and takes a second to describe the CPU.
"""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from typing import Any

import pytest

_CHOSEN = json.loads(os.environ.get("MEASURE_BENCHMARKS", "null"))
# The project's `addopts` still count, but for these: they would skip, slow down or store results.
_OPTIONS: dict[str, object] = {
    "benchmark_skip": False,
    "benchmark_enable": True,
    "benchmark_autosave": None,
    "benchmark_save": None,
    "benchmark_json": None,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "benchmark_histogram": [],
    "numprocesses": 0,
    "dist": "no",
    "maxfail": 0,
    "markexpr": "",
    "keyword": "",
}


def _report(name: str, kind: str, value: object) -> None:
    with open(3, "w", closefd=False) as results:
        results.write(json.dumps([name, kind, value]) + "\n")


def _last_line(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else str(report.longrepr).splitlines()[-1:]
    return "".join(lines)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Generator[None, Any]:
    if hasattr(early_config.known_args_namespace, "no_cov"):
        early_config.known_args_namespace.no_cov = True
        args.append("--no-cov")
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any]:
    for name, value in _OPTIONS.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    yield


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _report(report.nodeid, "error", _last_line(report))
    elif report.skipped:
        _report(report.nodeid, "skipped", report.longrepr[-1])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, Any]:
    """Both revisions run them in one order, whatever other plugins do to it."""
    found = {item.nodeid: item for item in items}
    yield
    kept = {item.nodeid for item in items}
    if _CHOSEN is None:
        for name, item in found.items():
            if name in kept and "benchmark" in getattr(item, "fixturenames", ()):
                _report(name, "listed", None)
    items[:] = [found[name] for name in _CHOSEN or () if name in found]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any]:
    report = (yield).get_result()
    if report.failed:
        _report(item.nodeid, "error", _last_line(report))
    elif report.skipped:
        expected = getattr(report, "wasxfail", None)
        _report(item.nodeid, "skipped", report.longrepr[-1] if expected is None else expected)
    elif report.when == "call" and (stats := item.funcargs["benchmark"].stats):
        _report(item.nodeid, "median_s", stats["median"])
    elif report.when == "call":
        _report(item.nodeid, "skipped", "it does not call `benchmark`")
