"""All that differs between hosting the loop for a local run and for a cloud run."""

from dataclasses import dataclass

from dispatcher.fleets.protocol import Fleet


@dataclass(frozen=True, kw_only=True)
class Site:
    fleet: Fleet
    # The embedded Redis listens here, or on a Unix socket if this is None.
    redis_bind: tuple[str, int] | None = None
    redis_password: str | None = None
    # Where workers find that password: one of these.
    password_file: str | None = None
    password_secret: str | None = None
    # What the dispatcher's own VM adds to the bill.
    overhead_per_hour: float = 0.0
