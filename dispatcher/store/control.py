"""How a command reaches a running loop from anywhere: `control.json`, and `stops/LAUNCH.json`.

Two commands may each read `control.json`, change it and write it back, and one change is then lost.
So a stop is a file of its own, which nothing changes or removes.
"""

import secrets

import msgspec

from dispatcher.store.versioned import read_versioned
from measurer.shared.stored.filestore import Filestore

FORMAT = 1
PATH = "control.json"
LAST_STOP_PATH = "stops/last.json"  # the time of the latest `stop`, for a launch that is starting


class Control(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: str = ""  # the status echoes it once every worker has obeyed
    paused: bool = False
    cpus: tuple[int, ...] | None = None


def read_control(store: Filestore) -> Control:
    return read_versioned(store, PATH, Control, FORMAT) or Control()


def request(
    store: Filestore, *, paused: bool | None = None, cpus: tuple[int, ...] | None = None
) -> Control:
    """Change what is given, and keep the rest."""
    before = read_control(store)
    control = Control(
        token=secrets.token_hex(6),
        paused=before.paused if paused is None else paused,
        cpus=cpus or before.cpus,
    )
    store.write(PATH, msgspec.json.encode(control))
    return control


def request_stop(store: Filestore, launch: str) -> None:
    """This is safe to repeat."""
    if not is_stop_requested(store, launch):
        store.create(_stop_path(launch), msgspec.json.encode({"format": FORMAT}))


def is_stop_requested(store: Filestore, launch: str) -> bool:
    return store.exists(_stop_path(launch))


def _stop_path(launch: str) -> str:
    return f"stops/{launch}.json"
