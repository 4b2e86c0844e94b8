"""What a worker needs of its way to the dispatcher."""

from collections.abc import Callable, Sequence
from typing import Protocol

from measurer.jobs import Job
from measurer.shared.recipe import WorkerSetup


class JobSource(Protocol):
    """One that cannot be reached seems empty."""

    most_at_once: int  # more than 1 if it is so far away that slots should share a round trip

    def has_jobs(self) -> bool: ...

    def ask_ahead(self) -> None:
        """A slot is about to fall free. This does not wait."""

    def take_up_to(self, count: int) -> Sequence[Job]: ...


class Link(Protocol):
    worker_setup: WorkerSetup
    password: str | None  # of Redis, which no trial may inherit
    secrets: dict[str, str]  # those that the dispatcher has published
    published_at: float

    @property
    def queue(self) -> JobSource | None: ...

    def publish(self) -> None:
        """Send a heartbeat if that is possible, without waiting."""

    def keep_in_touch(self, on_cut_off: Callable[[str], None]) -> None:
        """Begin to publish and to follow orders. It may block until the worker leaves."""

    def close(self) -> None:
        """Send a last heartbeat."""
