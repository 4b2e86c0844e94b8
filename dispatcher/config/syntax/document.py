"""From a file's text to its top-level mapping, with YAML's complaints put in a user's terms."""

import re

import yaml

from dispatcher.config import limits
from dispatcher.config.findings import Findings
from dispatcher.config.forms.basic import SPECIAL_SPACES
from dispatcher.config.forms.work import quotes_are_closed
from dispatcher.config.model import COMMAND_KEYS
from dispatcher.config.syntax.nodes import Table
from dispatcher.config.syntax.tree import TOO_DEEP, build_tree

_KEY = r" *+(?:- +)?[\w-]++:"
_TEXT_KEYS = "|".join((*COMMAND_KEYS, "description"))
_FREE_TEXT = rf"( *+(?:- +)?(?:{_TEXT_KEYS}):[ \t]+)([^\s'\"\[{{|>&*!#].*)"
_QUOTE = "put the whole value in quotes, or write `|` and give it a line of its own below"


def parse_document(text: str, findings: Findings) -> Table:
    _refuse_special_spaces(text, findings)
    # Each mending costs another pass, so a large file gets few.
    passes = min(limits.PROBLEMS, 3 + limits.VALUES // (len(text) + 1))
    while True:
        try:
            root = build_tree(text, findings)
            break
        except yaml.MarkedYAMLError as error:
            passes -= 1
            mended = _mend(text, error) if passes else text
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


def _refuse_special_spaces(text: str, findings: Findings) -> None:
    """YAML takes them for letters, and would report something else, or nothing."""
    special = f"[{SPECIAL_SPACES}]"
    indent = rf" *+{special}[ {SPECIAL_SPACES}]*+(?=-\s|[\w-]++:|#|$)"
    if found := re.search(rf"(?m)^(?:{indent}|(?:{_KEY}| *+-){special})", text):
        findings.stop(
            text.count("\n", 0, found.start()) + 1,
            "has a no-break or other special space where YAML needs a plain one",
            "type the spaces of this line again, and of any others that were pasted with it",
        )


def _mend(text: str, error: yaml.MarkedYAMLError) -> str:
    """Accept two things that YAML forbids, but whose meaning is plain."""
    start, line = _line_at(text, error.problem_mark.line if error.problem_mark else 0)
    before, after = text[:start], text[start + len(line) :]
    if re.fullmatch(r" *\t\s*(#.*)?", line):
        return re.sub(r"(?m)^\t[ \t]*(?=#|$)", "", before + line.lstrip() + after)
    # YAML forbids ": " in unquoted text, but every command that prints JSON has one.
    free = re.fullmatch(_FREE_TEXT, line)
    if free and "mapping values" in (error.problem or "") and _column(error) >= free.start(2):
        value = _without_comment(free[2]).replace("'", "''")
        return f"{before}{free[1]}'{value}'{after}"
    return text


def _without_comment(value: str) -> str:
    for comment in re.finditer(r"[ \t]#", value[:4096]):
        if quotes_are_closed(value[: comment.start()]):
            return value[: comment.start()].rstrip()
    return value.rstrip()


def _column(error: yaml.MarkedYAMLError) -> int:
    return error.problem_mark.column if error.problem_mark else 0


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
    if re.match(r" *\t", line):
        return index + 1, "indented with a tab, which YAML forbids", "indent each line with spaces"
    if "nesting depth" in problem:  # libyaml looks ahead, and can meet its own limit before ours
        return index + 1, *TOO_DEEP
    if re.search("escape|hexa?decimal", problem + context):
        remedy = "use single quotes, in which a backslash is only a backslash"
    elif "quoted scalar" in context:
        index, problem, remedy = opened, "this quote is never closed", "close it"
    elif "flow" in context:
        index = opened
        remedy = "close each [ and {, separate values with commas, and quote any that holds []{},:?"
    elif "simple key" in context:
        index, remedy = opened, "write `key: value`, with a space after the colon"
    elif (key := re.match(rf"{_KEY}| *+- ", line)) and _column(error) >= key.end():
        remedy = _QUOTE
    else:
        remedy = (
            "line this up with the keys or items beside it, and check that it and the line above "
            "have a space after their colon or dash"
        )
    return index + 1, f"not valid YAML: {problem}", remedy
