"""Numbers, durations and sizes, in the spellings that people use."""

import re
from decimal import Decimal

from dispatcher.config import limits
from dispatcher.config.findings import Refused, quoted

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


def whole_number(text: str, least: int, most: int) -> int:
    value = number(text)
    if value != int(value) or re.fullmatch(r"[0-9]{1,3}\.000", text):  # one, or a thousand?
        raise Refused(f"{quoted(text)} is not a whole number", "write digits only, such as 1000")
    if not least <= value <= most:
        raise Refused(f"{quoted(text)} is out of range", f"use {least:,} to {most:,}")
    return int(value)


def duration_s(text: str) -> float:
    seconds = _seconds(text.strip().lower())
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


def size_bytes(text: str) -> int:
    """GB is decimal. GiB, Gi and a bare G (as in Docker and systemd) are binary."""
    size = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(b|ib?|)|b|bytes|)", text.strip().lower())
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


def disk_bytes(text: str) -> int:
    if not 10**10 <= (value := size_bytes(text)) <= 64 * 2**40:
        raise Refused(f"{quoted(text)} is out of range for a disk", "use 10GB to 64TiB")
    return value


def share(text: str) -> float:
    text = text.strip()
    try:
        value = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    except Refused:
        value = Decimal(-1)
    if not 0 <= value <= 1:
        raise Refused(f"{quoted(text)} is not a share", "write 0 to 1, or a percentage such as 10%")
    return float(value)


def dollars(text: str) -> float:
    value = number(re.sub(r"(?i)^(\$|usd)|(\$|usd)$", "", text.strip()))
    if value < 0:
        raise Refused(f"{quoted(text)} is negative", "write US dollars, such as 12.50")
    return float(value)


def hourly_dollars(text: str) -> float:
    return dollars(re.sub(r"/ ?(h|hr|hour)$", "", text.strip()))


def budget(text: str) -> float:
    if not (value := dollars(text)):
        raise Refused(
            "nothing can run on a budget of 0", "raise it, or remove the key for no limit"
        )
    return value


def truth(text: str) -> bool:
    word = text.strip().lower()
    if word in ("true", "yes", "on", "y", "1"):
        return True
    if word in ("false", "no", "off", "n", "0"):
        return False
    raise Refused(f"{quoted(text)} is neither true nor false", "write true or false")
