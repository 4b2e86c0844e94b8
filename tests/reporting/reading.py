"""What a report says of made-up rows."""

import json

from dispatcher.analysis.result import analyse
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.text.verdicts import verdict_lines
from tests.reporting.runs import row, run_of

LOW, HIGH = [1.0, 1.1, 1.2, 1.3, 1.4], [2.0, 2.2, 2.4, 2.6, 2.8]


def report_of(rows, **fields):
    return json.loads(json.dumps(analysis_json(analyse(run_of(rows, **fields))), allow_nan=False))


def outcomes(rows, **fields):
    return [(test["metric"], test["verdict"]) for test in report_of(rows, **fields)["comparisons"]]


def caveats(rows, **fields):
    return {caveat["kind"]: caveat["text"] for caveat in report_of(rows, **fields)["caveats"]}


def lines(rows, limit=12, **fields):
    return verdict_lines(analyse(run_of(rows, **fields)), limit=limit)


def scored(name, **values):
    return [row(tool, metrics={name: value}) for tool in values for value in values[tool]]
