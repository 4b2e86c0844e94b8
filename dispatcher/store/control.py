"""How a command reaches a running loop from anywhere: `control.json`, and `stops/LAUNCH.json`.

Two commands may each read `control.json`, change it and write it back, and one change is then lost.
So a stop is also a file of its own, which nothing changes or removes.
"""

import secrets

import msgspec
from msgspec.structs import replace

from dispatcher.store.versioned import read_versioned
from measurer.shared.filestore import Filestore

FORMAT = 1
PATH = "control.json"


class Control(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: str = ""  # the status echoes it once every worker has obeyed
    paused: bool = False
    cpus: tuple[int, ...] | None = None
    stop: bool = False


def read_control(store: Filestore, launch: str) -> Control:
    control = _read(store)
    return replace(control, stop=True) if store.exists(_stop_path(launch)) else control


def request(
    store: Filestore, *, paused: bool | None = None, cpus: tuple[int, ...] | None = None
) -> Control:
    """Change what is given, and keep the rest."""
    before = _read(store)
    paused = before.paused if paused is None else paused
    return _write(store, replace(before, paused=paused, cpus=cpus or before.cpus))


def request_stop(store: Filestore, launch: str) -> None:
    """Safe to repeat, and then writes only what is missing."""
    if not store.exists(_stop_path(launch)):
        store.create(_stop_path(launch), msgspec.json.encode({"format": FORMAT}))
    # A dispatcher of release 0.1.0 reads only this, so `stop` asks again until it has gone.
    if not (before := _read(store)).stop:
        _write(store, replace(before, stop=True))


def _stop_path(launch: str) -> str:
    return f"stops/{launch}.json"


def _read(store: Filestore) -> Control:
    return read_versioned(store, PATH, Control, FORMAT) or Control()


def _write(store: Filestore, control: Control) -> Control:
    control = replace(control, token=secrets.token_hex(6))
    store.write(PATH, msgspec.json.encode(control))
    return control
