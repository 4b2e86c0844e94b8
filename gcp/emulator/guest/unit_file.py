"""Reads a systemd service unit, with its quoting. A specifier or a variable is refused."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

from gcp.emulator.guest.hardware import BootError

_ACTIONS = "none|poweroff|poweroff-force|poweroff-immediate"
_OUTPUTS = r"inherit|null|tty|(journal|kmsg)(\+console)?"
_STATUSES = r"[\d ]*"
_ANY = ".*"
# The settings that are modelled, each with the values that it may have.
_KNOWN = {
    "Unit": {
        **dict.fromkeys(("Description", "Documentation", "After", "Before"), _ANY),
        **dict.fromkeys(("Wants", "Requires", "OnFailure", "StartLimitIntervalSec"), _ANY),
        **dict.fromkeys(("StartLimitAction", "SuccessAction", "FailureAction"), _ACTIONS),
        "StartLimitBurst": r"\d+",
    },
    "Service": {
        **dict.fromkeys(("ExecStartPre", "ExecStart", "ExecStop", "ExecStopPost"), _ANY),
        **dict.fromkeys(("RestartSec", "TimeoutStartSec", "TimeoutStopSec"), _ANY),
        **dict.fromkeys(("Environment", "SyslogIdentifier"), _ANY),
        **dict.fromkeys(("StandardOutput", "StandardError"), _OUTPUTS),
        **dict.fromkeys(("RestartPreventExitStatus", "SuccessExitStatus"), _STATUSES),
        "Type": "simple|exec|oneshot",
        "Restart": "no|always|on-success|on-failure",
        "RestartMode": "normal|direct",
    },
    "Install": {"WantedBy": _ANY},
}
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'\\]|\\.)+""")
_PIECE = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|((?:[^"'\\]|\\.)+)""")


@dataclass(frozen=True)
class Command:
    words: list[str]
    may_fail: bool


class UnitFile:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._values = _read_settings(name, text)
        self.environment = dict(self._assignment(word) for word in self.words("Environment"))
        self.commands = {
            key: [self._command(line) for line in self._values[key]]
            for key in ("ExecStartPre", "ExecStart", "ExecStop", "ExecStopPost")
        }
        self.restart_s = self._seconds("RestartSec", "100ms")
        self.stop_timeout_s = self._seconds("TimeoutStopSec", "90") or math.inf
        self.start_limit_s = self._seconds("StartLimitIntervalSec", "10")
        patience = "infinity" if self.value("Type") == "oneshot" else "90"
        self.start_timeout_s = self._seconds("TimeoutStartSec", patience) or math.inf
        starts = len(self.commands["ExecStart"])
        if starts == 0 or (starts > 1 and self.value("Type") != "oneshot"):
            raise BootError(f"{name}: a service needs exactly one ExecStart")

    def value(self, key: str, default: str = "") -> str:
        return self._values[key][-1] if self._values[key] else default

    def words(self, key: str) -> list[str]:
        return [word for line in self._values[key] for word in self._split(line)]

    def _command(self, line: str) -> Command:
        words = self._split(line.removeprefix("-"))
        if not words or ";" in _WORD.findall(line):
            raise BootError(f"{self.name}: expected one command in {line!r}")
        words = [self._literal("$", word) for word in words]
        return Command(words, may_fail=line.startswith("-"))

    def _assignment(self, word: str) -> tuple[str, str]:
        name, given, value = word.partition("=")
        if not given or not name.isidentifier():
            raise BootError(f"{self.name}: invalid environment assignment {word!r}")
        return name, value

    def _split(self, line: str) -> list[str]:
        if _WORD.sub("", line).strip():
            raise BootError(f"{self.name}: unbalanced quoting in {line!r}")
        words = []
        for word in _WORD.findall(line):
            unquoted = "".join("".join(groups) for groups in _PIECE.findall(word))
            unescaped = re.sub(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", self._unescape, unquoted)
            words.append(self._literal("%", unescaped))
        return words

    def _unescape(self, found: re.Match[str]) -> str:
        if len(found[1]) > 1:
            return chr(int(found[1][1:], 16))
        if found[1] not in _ESCAPES:
            raise BootError(f"{self.name}: the emulator does not know the escape {found[0]}")
        return _ESCAPES[found[1]]

    def _literal(self, sign: str, word: str) -> str:
        """A doubled sign stands for itself. systemd would replace a single one with a value."""
        if sign in word.replace(2 * sign, ""):
            raise BootError(f"{self.name}: the emulator expands no specifier or variable: {word}")
        return word.replace(2 * sign, sign)

    def _seconds(self, key: str, default: str) -> float:
        text = self.value(key, default)
        if text == "infinity":
            return math.inf
        part = r"(\d+(?:\.\d+)?)\s*([a-z]*)\s*"
        parts = re.findall(part, text)
        if re.sub(part, "", text) or any(unit not in _SECONDS for _, unit in parts):
            raise BootError(f"{self.name}: {key}={text} is no time span")
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def _read_settings(name: str, text: str) -> defaultdict[str, list[str]]:
    values: defaultdict[str, list[str]] = defaultdict(list)
    section = ""
    lines = (line.strip() for line in text.split("\n"))
    uncommented = "\n".join(line for line in lines if not line.startswith(("#", ";")))
    for line in filter(None, uncommented.replace("\\\n", " ").split("\n")):
        if header := re.fullmatch(r"\[(\w+)\]", line):
            section = header[1]
            continue
        key, _, value = (part.strip() for part in line.partition("="))
        allowed = _KNOWN.get(section, {}).get(key)
        if allowed is None or not re.fullmatch(allowed, value):
            raise BootError(f"{name}: the emulator does not know {line!r} in [{section}]")
        values[key] = [*values[key], value] if value else []
    return values
