"""`experiment.json`: all that a dispatcher needs to run an experiment, without the user's files."""

import msgspec

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.store.versioned import read_versioned
from measurer.shared.filestore import Filestore

FORMAT = 3
PATH = "experiment.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment: Experiment
    uid: str
    seed: int
    salt: str = ""  # of the digests in rows. It is never shown.
    source: str = ""
    overrides: tuple[str, ...] = ()
    inputs: str | None = None
    input_digests: dict[str, str] = {}
    emulated: bool = False
    versions: dict[str, str] = {}
    series: str | None = None  # the name of the series that it is a run of

    # These belong to the latest `dispatcher run`.
    arguments: tuple[str, ...] = ()  # with a `repository`: what loads its file again
    launch: str = ""
    cpus: tuple[int, ...] | None = None
    retry_failed: bool = False
    deadline_at: float | None = None


def find_manifest(store: Filestore) -> Manifest | None:
    return read_versioned(store, PATH, Manifest, FORMAT)


def read_manifest(store: Filestore) -> Manifest:
    manifest = find_manifest(store)
    if manifest is None:
        raise DispatcherError(f"{store.url} holds no experiment: it has no {PATH}")
    return manifest


def create_manifest(store: Filestore, manifest: Manifest) -> bool:
    return store.create(PATH, _encode(manifest))


def write_manifest(store: Filestore, manifest: Manifest) -> None:
    store.write(PATH, _encode(manifest))


def _encode(manifest: Manifest) -> bytes:
    current = msgspec.structs.replace(manifest, format=FORMAT)
    return msgspec.json.format(msgspec.json.encode(current), indent=1)
