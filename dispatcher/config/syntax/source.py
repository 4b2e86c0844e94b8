"""Reads an experiment file as UTF-8 text, with any line ends."""

import re
from pathlib import Path

from dispatcher.config import limits
from dispatcher.config.findings import Findings

_SAVE_AS_UTF8 = "save the file as plain text in UTF-8, not in UTF-16 or Windows-1252"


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
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError as error:
        findings.stop(
            data.count(b"\n", 0, error.start) + 1,
            f"the file is not UTF-8, which does not allow the byte 0x{data[error.start]:02X} here",
            _SAVE_AS_UTF8,
        )
    # Windows editors start a file with a byte order mark, and DOS editors end it with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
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
