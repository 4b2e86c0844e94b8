"""The report as LaTeX, which real pdflatex compiles, and as CSV."""

import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import product

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.cli.commands.results import check_output, write_report
from dispatcher.config import written_secrets
from dispatcher.reporting.paper.csv_table import render_csv
from dispatcher.reporting.paper.latex import render_latex
from dispatcher.reporting.paper.latex_text import as_latex
from tests.reporting.runs import all_failed, gated_suite, one_cell, row, run_of, solvers, timed

NAMES = ["a_b%c&d\\e#f", "[x] {$~^}", "*<|>--\"`'", "Gödel Łęk ß ĳ", "語🙂\n\udcff", "x" * 999, ""]


def awkward():
    rows = [
        row(
            tool, repetition=n, where={NAMES[0]: place}, metrics={NAMES[1]: 9 * at + n + len(place)}
        )
        for at, tool in enumerate(NAMES)
        for place in NAMES
        for n in range(1, 3)
    ]
    return run_of(rows, name="a\n\\errmessage{name}", baseline=NAMES[0])


def flags():
    axes = {"opt": ["O1", "O2", "O3", "Os"], "lto": ["off", "thin"], "pgo": ["no", "yes"]}
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    rows = [
        row("t", 30 - at + n * at % 5 / 50, where=cell, repetition=n)
        for at, cell in enumerate(cells)
        for n in range(1, 10)
    ]
    run = run_of(rows, compare=tuple(axes))
    return replace(run, variants=[run.variant_of(cell) for cell in cells])


def disagreeing():
    rows = [
        row(tool, time + n / 99, repetition=n, exit_code=time, attempts=1 + (n == 1))
        for tool, time in {"old": 2, "new": 1}.items()
        for n in range(1, 9)
    ]
    return run_of(rows, agreed=["exit_code"], emulated=True)


def records(run):
    return list(csv.DictReader(io.StringIO(render_csv(analyse(run)), newline="")))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_pdflatex_compiles_each_kind_of_report_and_every_character(tmp_path):
    runs = [awkward(), flags(), disagreeing(), gated_suite(), solvers(8), one_cell(), all_failed()]
    for number, run in enumerate(runs):
        check_output(target := tmp_path / f"{number}.tex", json=False)
        write_report(analyse(run), target)
    letters = map(chr, [*range(0x420), *range(0x2000, 0x2270)])
    (tmp_path / "paper.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
        + "".join(f"\\input{{{number}}}\n" for number in range(len(runs)))
        + "\\begin{table}\\caption{In a float}\\input{2}\\end{table}\n"
        + "\n".join(map(as_latex, letters))
        + "\n\\end{document}\n",
        encoding="ascii",
    )

    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=batchmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)

    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.search(r"Missing character|Overfull \\vbox|invalid in math", log)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--x,,  y", "-{}-x,{}, {} y"),
        ("a_b%&#\\x", r"a\_b\%\&\#{\textbackslash}x"),
        ("[1]*", "{[}1]{*}"),
        ("<|!`", r"{\ensuremath{<}}{\textbar}!{\textasciigrave}"),
        ("e\N{COMBINING ACUTE ACCENT}", r"{\'e}"),
        ("語", r"{\textbackslash}u8a9e"),
    ],
)
def test_text_prints_as_it_was_typed(text, expected):
    assert as_latex(text) == expected


def test_a_withheld_verdict_and_the_cautions_are_in_both():
    run = disagreeing()

    printed = re.sub(r"(?m)^%.*", "", render_latex(analyse(run)))
    _, found = records(run)

    assert "& withheld" in printed and "The verdict is withheld: " in printed
    assert "on a retry" in printed and "emulated" in printed
    assert (found["verdict"], found["why_withheld"]) == ("withheld", "disagreement")
    assert "retried" in found["cautions"] and "emulated" in found["run_cautions"]


def test_both_have_the_ranking_and_the_effects_and_every_variant():
    analysis = analyse(flags())

    text, found = render_latex(analysis), records(flags())

    assert text.index("opt=Os lto=thin pgo=yes is the best") < text.index("Change against")
    assert "pgo: yes against no & $-$" in text
    assert all(text.count(f"\n{variant} & ") == 2 for variant in analysis.variants)
    kinds = [each["kind"] for each in found]
    assert kinds == ["median", *["comparison"] * 15, *["ranking"] * 16, *["effect"] * 5]
    assert float(found[-1]["ratio"]) == analysis.leaderboards[0].effects[-1].ratio


def test_csv_has_every_digit_and_no_formula():
    rows = timed({"@in": '-O2,\n"'}, **{"=1+1": [3.0] * 5, "+cmd\udcff": [1 / 7] * 5})

    baseline, found = records(run_of(rows))

    assert (baseline["variant"], baseline["median"]) == ("'=1+1", "3.0")
    assert (found["params.@in"], found["variant"]) == ("'-O2,\n\"", "'+cmd\\udcff")
    assert (float(found["median"]), float(found["ratio"])) == (1 / 7, pytest.approx(1 / 21, 1e-15))


def test_a_secret_is_masked_before_it_is_escaped(monkeypatch):
    monkeypatch.setattr(written_secrets, "_values", {"TOKEN": 'hush_hush"%12345'})
    analysis = analyse(run_of(timed(**{"a": [1], 'hush_hush"%12345': [2]})))

    assert "hush" not in render_latex(analysis) + render_csv(analysis)
