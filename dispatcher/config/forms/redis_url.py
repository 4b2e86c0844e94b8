"""`redis_host`, and keeping its password out of whatever is stored or shown."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus, urlsplit

from dispatcher.config.findings import Refused

_HIDDEN = "REDACTED"


@dataclass(frozen=True)
class RedisUrl:
    url: str
    password: str | None = field(repr=False)


def redis_server(text: str) -> RedisUrl:
    # The text is never quoted back, since it may hold a password.
    refused = Refused(
        "is not the address of a Redis server",
        "write host, host:port, redis://[:password@]host[:port][/db], rediss://... or "
        "unix:///path, and percent-encode any of / ? # [ ] ' \" or a space in the password",
    )
    if "://" not in text:
        text = f"unix://{text}" if text.startswith("/") else f"redis://{text}"
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        raise refused from None
    address = parts.netloc.rpartition("@")[2]
    if parts.scheme == "unix":
        valid = not address and len(parts.path) > 1
    else:
        host = re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?", address)
        valid = bool(host and re.fullmatch(r"(/[0-9]*)?", parts.path))
        valid = valid and parts.scheme in ("redis", "rediss") and port != 0
        address += "" if port else ":6379"
    # `secret@host` is a password to some clients and a user to others.
    lone_word = parts.username and parts.password is None and "password=" not in parts.query
    if not valid or lone_word or re.search(r"""[\s#'"]""", text):
        raise refused

    password = unquote(parts.password or "")
    options = []
    for option in filter(None, parts.query.split("&")):
        if option.startswith("password="):
            password = unquote_plus(option.removeprefix("password="))
        else:
            options.append(option)
    user = f"{parts.username}@" if parts.username else ""
    query = f"?{'&'.join(options)}" if options else ""
    return RedisUrl(f"{parts.scheme}://{user}{address}{parts.path}{query}", password or None)


def redact(text: str, password: str | None) -> str:
    """Hide the password in use, and any in an address that is overridden or commented out."""
    start = r"""(?i)((?:rediss?://|unix://|redis_host["']?\s*[:=]\s*+["']?+(?!\w+://))"""
    within = r"(?:(?!://)\S)"
    text = re.sub(start + rf"[^\s:/@]{{0,256}}:){within}{{1,1024}}@", rf"\1{_HIDDEN}@", text)
    text = re.sub(start + rf"""{within}{{0,1024}}?[?&]password=)[^\s&'"]+""", rf"\1{_HIDDEN}", text)
    return text.replace(f":{password}@", f":{_HIDDEN}@") if password else text
