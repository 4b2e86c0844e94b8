"""From a path to text, however an editor saved it."""

import codecs
import re
from pathlib import Path

from dispatcher.config import limits
from dispatcher.config.findings import Findings

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Web pages and word processors put these in place of a space.
SPECIAL_SPACES = "\u00a0\u2002-\u200b\u202f\u3000\ufeff"
_SAVE_AS_UTF8 = "save the file as plain text in UTF-8"


def read_source(path: Path, findings: Findings) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except FileNotFoundError:
        findings.stop(None, "no such file", "check the path, or write one with `dispatcher init`")
    except IsADirectoryError:
        findings.stop(None, "this is a folder", "name the experiment's YAML file")
    except OSError as error:
        findings.stop(None, f"cannot be read: {error.strerror}", "check its path and permissions")
    if len(data) > limits.FILE_BYTES:
        findings.stop(
            None,
            f"the file is larger than the limit of {limits.FILE_BYTES // 2**20} MiB",
            "move large data into files, and name them in `inputs` or a `glob`",
        )
    # DOS editors end a file with Ctrl-Z.
    text = _decode(data, findings).lstrip("\ufeff").removesuffix("\x1a")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # YAML forbids most of these, and would take U+0085, U+2028 and U+2029 for line breaks.
    if control := re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]", text):
        code = ord(control[0])
        findings.stop(
            text.count("\n", 0, control.start()) + 1,
            f"holds the control character U+{code:04X}",
            f'delete it, or write "\\u{code:04x}" in double quotes' if code else _SAVE_AS_UTF8,
        )
    return text


def _decode(data: bytes, findings: Findings) -> str:
    declared = _declared_encoding(data)
    try:
        return data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(declared or "utf-8", "replace").count("\n") + 1
    if declared:
        findings.stop(line, f"is not valid {declared.upper()} from here on", _SAVE_AS_UTF8)
    if not data.decode("utf-8", "ignore").isascii() and _has_utf8_line(data):
        findings.stop(line, "is in another encoding than the file's UTF-8 lines", _SAVE_AS_UTF8)
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError:
        findings.stop(line, "is not UTF-8, UTF-16 or Windows-1252 text", _SAVE_AS_UTF8)
    findings.warn(line, "", "not UTF-8, so the file was read as Windows-1252")
    return text


def _declared_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # As in YAML's own rule, the first character is ASCII, and its zero bytes give the width.
    zeros = "".join("x" if byte else "0" for byte in data[:4])
    if zeros in ("x000", "000x"):
        return "utf-32-le" if zeros == "x000" else "utf-32-be"
    return {"x0": "utf-16-le", "0x": "utf-16-be"}.get(zeros[:2])


def _has_utf8_line(data: bytes) -> bool:
    """Two letters of Windows-1252 can pass for one of UTF-8; a whole line hardly ever does."""
    lines = re.finditer(rb"(?m)^[\0-\t\x0b-\x7f]*+[\x80-\xff].*", data)
    return any("\ufffd" not in line[0].decode("utf-8", "replace") for line in lines)
