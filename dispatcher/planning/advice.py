"""What Google says of Spot VMs. Any part of it may be missing."""

from collections.abc import Mapping

from msgspec import Struct

# Prices are asked for this often, so a change may go unseen for so long.
PRICE_PERIOD_S = 60.0


class Advice(Struct, frozen=True):
    """About one machine type in one zone."""

    usd_per_hour: float | None = None
    since: float = 0.0  # the date from which that price holds
    obtainability: float | None = None  # the chance of getting the VMs
    preempted_share: float | None = None  # of the VMs that stopped; it is no rate for an hour


AdviceByPlace = Mapping[tuple[str, str], Advice]  # by zone and machine type
