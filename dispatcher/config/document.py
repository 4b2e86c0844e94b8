"""From a file's text to its top-level mapping, with YAML's complaints put in a user's terms."""

import re
import shlex

import yaml

from dispatcher.config import limits
from dispatcher.config.findings import Findings
from dispatcher.config.nodes import Table
from dispatcher.config.tree import build_tree

_FREE_TEXT = re.compile(r"( *(?:- +)?(?:command|measure|description):[ \t]+)([^\s'\"\[{|>&*!#].*)")
_QUOTE = "put the whole value in quotes, or write `|` and give it a line of its own below"
_INVISIBLE = "\u00a0\u2007\u202f\u3000\u200b\ufeff"


def parse_document(text: str, findings: Findings) -> Table:
    # Each mending costs another pass, so a large file gets few.
    passes = min(limits.PROBLEMS, 2 + limits.VALUES // (len(text) + 1))
    text = _mend_indents(text, findings, f"(?m)^[ {_INVISIBLE}]*?[{_INVISIBLE}]", "a special space")
    while True:
        try:
            root = build_tree(text, findings)
            break
        except yaml.MarkedYAMLError as error:
            passes -= 1
            mended = _mend(text, error, findings) if passes else text
            if mended == text:
                findings.stop(*_explain(text, error))
            text = mended
    if root is None:
        return Table(1, {})
    if not isinstance(root, Table):
        findings.stop(
            root.place,
            "an experiment file is a mapping of keys to values",
            "write lines such as `command: sleep 1`, with a space after the colon",
        )
    return root


def _mend(text: str, error: yaml.MarkedYAMLError, findings: Findings) -> str:
    """Get past an error whose meaning is plain, so that the rest can be read."""
    start, line = _line_at(text, error.problem_mark.line if error.problem_mark else 0)
    before, after = text[:start], text[start + len(line) :]
    if re.fullmatch(r" *\t\s*(#.*)?", line):
        return re.sub(r"(?m)^\t[ \t]*(?=#|$)", "", before + line.lstrip() + after)
    if re.match(r" *\t", line):
        _note_indent(before.count("\n") + 1, findings, "a tab")
        text = before + line.expandtabs(2) + after
        return _mend_indents(text, findings, r"(?m)^\t[ \t]*+(?=[^#\n])", "a tab")
    # YAML forbids ": " in unquoted text, but every command that prints JSON has one.
    free = _FREE_TEXT.fullmatch(line)
    if free and "mapping values" in (error.problem or ""):
        value = _without_comment(free[2]).replace("'", "''")
        return f"{before}{free[1]}'{value}'{after}"
    return text


def _mend_indents(text: str, findings: Findings, pattern: str, culprit: str) -> str:
    def mend(indent: re.Match[str]) -> str:
        _note_indent(text.count("\n", 0, indent.start()) + 1, findings, culprit)
        return " " * len(indent[0].expandtabs(2))

    return re.sub(pattern, mend, text)


def _note_indent(line: int, findings: Findings, culprit: str) -> None:
    findings.add(line, "", f"indented with {culprit}, which YAML forbids", "indent with spaces")


def _without_comment(value: str) -> str:
    for comment in re.finditer(r"[ \t]#", value[:4096]):
        try:
            shlex.split(value[: comment.start()])
        except ValueError:
            continue  # It is inside the shell's quotes.
        return value[: comment.start()].rstrip()
    return value.rstrip()


def _line_at(text: str, index: int) -> tuple[int, str]:
    start = 0
    for _ in range(min(index, text.count("\n"))):
        start = text.index("\n", start) + 1
    return start, text[start:].partition("\n")[0]


def _explain(text: str, error: yaml.MarkedYAMLError) -> tuple[int, str, str]:
    problem, context = error.problem or "", error.context or ""
    index = error.problem_mark.line if error.problem_mark else 0
    opened = error.context_mark.line if error.context_mark else index
    line = _line_at(text, index)[1]
    if "escape" in problem or "hexdecimal" in problem or "hexadecimal" in problem:
        remedy = "use single quotes, in which a backslash is only a backslash"
    elif "quoted scalar" in context:
        index, problem, remedy = opened, "this quote is never closed", "close it"
    elif "flow" in context:
        index = opened
        remedy = "close each [ and {, separate values with commas, and quote any that holds []{},:?"
    elif "simple key" in context:
        index, remedy = opened, "write `key: value`, with a space after the colon"
    elif re.match(r"\s*(- +)?[\w-]+:\s+([\"'\[{*&!%@`|>-]\s*\S|.*:(\s|$))", line):
        remedy = _QUOTE
    else:
        remedy = (
            "line this up with the keys or items beside it, and check that it and the line above "
            "have a space after their colon or dash"
        )
    return index + 1, f"not valid YAML: {problem}", remedy
