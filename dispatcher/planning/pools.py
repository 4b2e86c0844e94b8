"""The lanes that a run's tasks wait in, and the pools of VMs that serve them."""

from collections.abc import Iterator
from dataclasses import dataclass

from dispatcher.config import Experiment
from measurer.shared.messages import Lane


@dataclass(frozen=True)
class Pool:
    """VMs that are alike. On Compute Engine, one or more managed instance groups."""

    zone: str
    machine_type: str
    lane: Lane
    slots: int
    price_per_hour: float | None = None
    spot: bool = True


@dataclass(frozen=True)
class Lanes:
    """The only place that gives a lane's key a meaning. Ledgers and groups store these keys."""

    main: Lane = "main"
    fallback: Lane | None = None  # on standard VMs, for tasks that Spot VMs kept losing

    @classmethod
    def of(cls, experiment: Experiment) -> "Lanes":
        return cls(fallback="fallback" if experiment.falls_back else None)

    def __iter__(self) -> Iterator[Lane]:
        """In the order in which they get VMs. Tasks that were lost are the furthest behind."""
        return filter(None, (self.fallback, self.main))


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
