"""Numbers, durations and sizes, in the spellings that people use."""

import re
from decimal import Decimal

from dispatcher.config import limits
from dispatcher.config.findings import Refused, quoted
from dispatcher.config.forms.basic import Form, scalar

_NUMBER = r"(?:[0-9][0-9_]{0,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"
_SECONDS = {
    unit: Decimal(seconds)
    for units, seconds in (
        ("ms msec msecs millisecond milliseconds", "0.001"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
        ("w wk week weeks", "604800"),
    )
    for unit in units.split()
}


def number(text: str) -> Decimal:
    text = text.strip()
    if re.fullmatch(rf"[-+]?{_NUMBER}", text):
        return Decimal(text.replace("_", ""))
    remedy = "use a point for decimals, and no comma" if "," in text else "write one such as 10"
    raise Refused(f"{quoted(text)} is not a number", remedy)


def _whole_number(text: str, least: int, most: int) -> int:
    value = number(text)
    if value != int(value) or re.fullmatch(r"[0-9]{1,3}\.000", text):  # one, or a thousand?
        raise Refused(f"{quoted(text)} is not a whole number", "write digits only, such as 1000")
    if not least <= value <= most:
        raise Refused(f"{quoted(text)} is out of range", f"use {least:,} to {most:,}")
    return int(value)


def _duration_s(text: str) -> float:
    seconds = _seconds(text.lower())
    if seconds is None:
        raise Refused(
            f"{quoted(text)} is not a duration",
            "write seconds, or units as in 90s, 15m, 1h30m, 1.5h or 7d",
        )
    if not Decimal("0.001") <= seconds <= limits.DURATION_S:
        raise Refused(
            f"{quoted(text)} is out of range",
            f"use 1ms to {limits.DURATION_S // 86_400}d, or remove the key to get its default",
        )
    return float(seconds)


def _seconds(text: str) -> Decimal | None:
    if len(text) > 80:
        return None
    if re.fullmatch(rf"[-+]?{_NUMBER}", text):
        return number(text)
    # With one colon it could be hours or minutes, so that form is left to be refused.
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
        return Decimal(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text)
    if not parts or re.sub(part, "", text) or any(unit not in _SECONDS for _, unit in parts):
        return None
    return sum((number(amount) * _SECONDS[unit] for amount, unit in parts), Decimal(0))


def _size_bytes(text: str) -> int:
    """GB is decimal. GiB, Gi and a bare G (as in Docker and systemd) are binary."""
    size = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(b|ib?|)|b|bytes|)", text.lower())
    if not size:
        raise Refused(f"{quoted(text)} is not a size", "write one such as 512 MiB, 1.5GiB or 12GB")
    base = 1000 if size[3] == "b" else 1024
    value = int(number(size[1]) * base ** " kmgt".index(size[2] or " "))
    if not 10**6 <= value <= 2**50:
        raise Refused(
            f"{quoted(text)} is {value:,} bytes, which is out of range",
            "give 1MB to 1024TiB, with the unit, as in 512 MiB",
        )
    return value


def _disk_bytes(text: str) -> int:
    if not 10**10 <= (value := _size_bytes(text)) <= 64 * 2**40:
        raise Refused(f"{quoted(text)} is out of range for a disk", "use 10GB to 64TiB")
    return value


def _share(text: str) -> float:
    try:
        value = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    except Refused:
        value = Decimal(-1)
    if not 0 <= value <= 1:
        meant = value if 1 < value <= 100 and not text.endswith("%") else Decimal(10)
        problem = f"{quoted(text)} is not a percentage up to 100% or a fraction from 0 to 1"
        raise Refused(problem, f"for {meant} percent, write {meant}% or {meant / 100}")
    return float(value)


def dollars(text: str) -> float:
    value = number(re.sub(r"(?i)^(\$|usd)|(\$|usd)$", "", text.strip()))
    if value < 0:
        raise Refused(f"{quoted(text)} is negative", "write US dollars, such as 12.50")
    return float(value)


def hourly_dollars(text: str) -> float:
    return dollars(re.sub(r"/ ?(h|hr|hour)$", "", text.strip()))


def _budget(text: str) -> float:
    if not (value := dollars(text)):
        raise Refused(
            "nothing can run on a budget of 0", "raise it, or remove the key for no limit"
        )
    return value


def _truth(text: str) -> bool:
    word = text.lower()
    if word in ("true", "yes", "on", "y", "1"):
        return True
    if word in ("false", "no", "off", "n", "0"):
        return False
    raise Refused(f"{quoted(text)} is neither true nor false", "write true or false")


def _trials(text: str) -> int | str:
    try:
        return text if text == "auto" else _whole_number(text, 1, limits.TRIALS)
    except Refused as refused:
        raise Refused(refused.problem, f"{refused.remedy}, or `auto`") from None


def _threshold(text: str) -> float:
    value = _share(text)
    if value == 1 and not text.endswith("%"):
        raise Refused(f"`{text}` would mean 100%", "write 1% or 100%")
    return value


def _precision(text: str) -> float:
    if not (value := _threshold(text)):
        raise Refused("no interval of a noisy metric is that narrow", "write a share such as 1%")
    return value


def count(least: int, most: int) -> Form[int]:
    schema = {"type": ["integer", "string"], "minimum": least, "maximum": most}
    return scalar(lambda text: _whole_number(text, least, most), schema)


_AMOUNT = {"type": ["number", "string"], "minimum": 0}
TRIALS = scalar(_trials, count(1, limits.TRIALS).schema | {"examples": ["auto", 20]})
CORES = count(1, 4096)
DURATION = scalar(_duration_s, _AMOUNT | {"examples": ["90s", "15m", "1h30m"]})
MEMORY = scalar(_size_bytes, _AMOUNT | {"examples": ["512 MiB", "12GB"]})
DISK = scalar(_disk_bytes, _AMOUNT | {"examples": ["100GB"]})
SHARE = scalar(_share, _AMOUNT | {"maximum": 1, "examples": ["10%"]})
THRESHOLD = scalar(_threshold, _AMOUNT | {"maximum": 1, "examples": ["3%", 0.03]})
PRECISION = scalar(_precision, _AMOUNT | {"maximum": 1, "examples": ["1%"]})
BUDGET = scalar(_budget, _AMOUNT)
TRUTH = scalar(_truth, {"type": ["boolean", "string", "integer"]})
