"""`control.json`: how a command reaches a running loop from anywhere."""

import secrets

import msgspec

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


def read_control(store: Filestore) -> Control:
    return read_versioned(store, PATH, Control, FORMAT) or Control()


def request(
    store: Filestore,
    *,
    paused: bool | None = None,
    cpus: tuple[int, ...] | None = None,
    stop: bool = False,
) -> Control:
    """Change what is given, and keep the rest."""
    before = read_control(store)
    control = Control(
        token=secrets.token_hex(6),
        paused=before.paused if paused is None else paused,
        cpus=cpus or before.cpus,
        stop=stop or before.stop,
    )
    store.write(PATH, msgspec.json.encode(control))
    return control
