"""What a status says of each pool of VMs, and of the fleet's latest changes, in words."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from dispatcher.store.status import Instance, PoolStatus, Price, ScalingEvent, Status
from dispatcher.wording import counted

_STATES = ("running", "paused", "booting", "pending", "draining", "drained", "deleting")
_SOURCES = {"file": "file", "google": "Google", "built in": "built in"}
_KINDS = {True: "Spot", False: "standard", None: ""}

_Key = tuple[str, str, bool | None]


@dataclass(frozen=True)
class PoolRow:
    kind: str
    machine_type: str
    zone: str
    states: tuple[tuple[str, int], ...]  # how many VMs are in each
    trouble: str
    busy: str
    price: str
    preemptions: int | None

    @property
    def is_unused(self) -> bool:
        return not (self.states or self.trouble or self.preemptions)


def pool_rows(status: Status) -> list[PoolRow]:
    """A status from an earlier release lists no pools, so it gets rows only for its VMs."""
    pools = {_key(pool): pool for pool in status.pools}
    prices = {_key(price): price for price in status.prices}
    vms: dict[_Key, list[Instance]] = defaultdict(list)
    for vm in status.instances:
        vms[_key(vm)].append(vm)
    keys = sorted({**pools, **vms}, key=lambda key: not key[2])
    sources = _SOURCES | {"google": "emulator"} if status.emulated else _SOURCES
    return [_row(key, vms[key], pools.get(key), prices.get(key), sources) for key in keys]


def _key(each: Instance | PoolStatus | Price) -> _Key:
    return each.machine_type, each.zone, each.spot


def _row(
    key: _Key,
    vms: list[Instance],
    pool: PoolStatus | None,
    price: Price | None,
    sources: dict[str, str],
) -> PoolRow:
    machine_type, zone, spot = key
    states = Counter(dict.fromkeys(_STATES, 0))
    states.update(vm.state for vm in vms)
    busy, slots = sum(vm.running for vm in vms), sum(vm.slots for vm in vms)
    return PoolRow(
        kind=_KINDS[spot],
        machine_type=machine_type,
        zone=zone,
        states=tuple((+states).items()),
        trouble=pool.trouble if pool else "",
        busy=f"{busy:,}/{slots:,}" if slots else f"{busy:,}" if busy else "",
        price=f"${price.usd_per_hour:.4f} {sources[price.source]}"
        if price and price.source
        else "unknown",
        preemptions=pool.preemptions if pool else None,
    )


def time_of(event: ScalingEvent) -> str:
    return time.strftime("%H:%M:%S", time.localtime(event.at))


def sentence_of(event: ScalingEvent) -> str:
    vms = counted(event.vms, f"{_KINDS[event.spot]} {event.machine_type} VM")
    # The reason for a request is the limit that it met.
    lead = ". Why not more" * (event.action == "requested")
    return f"{event.action} {vms} in {event.zone}{lead}: {event.reason}"
