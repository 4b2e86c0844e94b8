"""From a path to text, however an editor saved it."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING

from dispatcher.config import limits
from dispatcher.config.findings import Findings

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_ENCODINGS = [
    *("utf_8", "utf_16", "utf_32", "cp1252"),
    *("utf_32_le", "utf_32_be", "utf_16_le", "utf_16_be"),  # with no byte order mark
]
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
    text = _decode(data, findings).removesuffix("\x1a")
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
    if data.isascii() and b"\0" not in data:
        return data.decode()
    from charset_normalizer import from_bytes

    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    reading = min(readings, key=_rank, default=None)
    text = str(reading).lstrip("\ufeff")
    # Almost any bytes are valid UTF-16, but an experiment starts with an ASCII character.
    if reading is None or not (reading.encoding == "utf_8" or text[:1].isascii()):
        findings.stop(None, "is not UTF-8, UTF-16 or Windows-1252 text", _SAVE_AS_UTF8)
    if reading.encoding == "cp1252":
        line = re.split("[^\0-\x7f]", text, maxsplit=1)[0].count("\n") + 1
        # One line of UTF-8 among the others would change its meaning, and might be the command.
        for number, each in enumerate(data.split(b"\n"), 1):
            if not each.isascii() and "\ufffd" not in each.decode(errors="replace"):
                findings.stop(number, "is UTF-8, while other lines are not", _SAVE_AS_UTF8)
        findings.warn(line, "", "not UTF-8, so the file was read as Windows-1252")
    return text


def _rank(reading: "CharsetMatch") -> tuple[bool, bool, int]:
    """The library's `best()` expects prose, and takes some valid UTF-8 for Windows-1252."""
    text = str(reading).lstrip("\ufeff")
    return not text[:1].isascii(), "\0" in text, _ENCODINGS.index(reading.encoding)
