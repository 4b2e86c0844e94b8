"""Says where a run's prices came from."""

from collections.abc import Iterable

from dispatcher.store.status import Price
from dispatcher.wording import listed

_SOURCES = {"file": "from the file", "google": "from Google", "built in": "built in"}


def price_sources(prices: Iterable[Price]) -> str:
    """One sentence, or "" if no price is known."""
    types: dict[str, dict[str, None]] = {}
    for price in prices:
        if price.source:
            name = f"{'Spot' if price.spot else 'standard'} {price.machine_type}"
            types.setdefault(_SOURCES[price.source], {})[name] = None
    if len(types) > 1:
        parts = (f"{source} for {listed(list(names))}" for source, names in types.items())
        return f"Prices are {', and '.join(parts)}."
    return "".join(f"Prices are {source}." for source in types)
