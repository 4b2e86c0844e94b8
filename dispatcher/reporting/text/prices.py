"""Says where a run's prices came from."""

from collections.abc import Iterable

from dispatcher.store.status import Price
from dispatcher.wording import listed

_SOURCES = {"file": "from the file", "google": "from Google", "built in": "built in"}


def price_sources(prices: Iterable[Price], *, emulated: bool) -> str:
    """One sentence, or "" if no price is known."""
    wording = _SOURCES | {"google": "from the emulator"} if emulated else _SOURCES
    sources: dict[str, set[str]] = {}
    for price in prices:
        if price.source:
            name = f"{'Spot' if price.spot else 'standard'} {price.machine_type}"
            sources.setdefault(name, set()).add(wording[price.source])
    types: dict[str, list[str]] = {}
    for name, own in sources.items():
        partly = "partly " * (len(own) > 1)
        types.setdefault(listed([partly + source for source in sorted(own)]), []).append(name)
    if len(types) > 1:
        parts = (f"{source} for {listed(names)}" for source, names in types.items())
        return f"Prices are {', and '.join(parts)}."
    return "".join(f"Prices are {source}." for source in types)
