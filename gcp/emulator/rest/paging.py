"""Pages of a list. A token names the last item sent, so a change between pages skips nothing."""

import base64
import itertools
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar

from gcp.emulator.errors import invalid
from gcp.emulator.rest.request import Request

Item = TypeVar("Item")


def take_page(
    request: Request,
    items: Mapping[str, Item],
    *,
    most: int,
    keep: Callable[[Item], bool] = lambda _: True,
) -> tuple[list[Item], str | None]:
    """The next items in the order of their keys, and the token for the rest."""
    asked = request.get("maxResults") or request.get("pageSize") or most
    if asked < 0:
        raise invalid("pageSize", asked, "Must not be negative.")
    size = min(asked, most, request.settings.page_size or most)
    path = request.http.target.partition("?")[0]
    listing = (path, request.get("filter", ""), request.get("prefix", ""))
    stamp = f"{zlib.crc32(repr(listing).encode()):08x}"
    last = _last_key(request.get("pageToken"), stamp)
    remaining = (key for key in sorted(items) if key > last and keep(items[key]))
    keys = list(itertools.islice(remaining, size + 1))
    page = [items[key] for key in keys[:size]]
    if len(keys) <= size:
        return page, None
    return page, base64.urlsafe_b64encode((stamp + keys[size - 1]).encode()).decode()


def _last_key(token: str | None, stamp: str) -> str:
    if not token:
        return ""
    try:
        text = base64.urlsafe_b64decode(token).decode()
    except ValueError:
        text = ""
    if not text.startswith(stamp):
        raise invalid("pageToken", token, "It does not belong to this list.")
    return text.removeprefix(stamp)
