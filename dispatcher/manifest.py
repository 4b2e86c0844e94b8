"""`experiment.json`: all that a dispatcher needs to run an experiment, without the user's files."""

from typing import Any

import pydantic

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.stored import read_versioned
from measurer.shared.filestore import Filestore

FORMAT = 1
PATH = "experiment.json"


class Manifest(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    experiment: Experiment
    uid: str
    seed: int
    source: str = ""
    overrides: tuple[str, ...] = ()
    inputs: str | None = None
    input_digests: dict[str, str] = {}
    emulated: bool = False
    versions: dict[str, str] = {}

    # These belong to the latest `dispatcher run`.
    launch: str = ""
    cpus: tuple[int, ...] | None = None
    retry_failed: bool = False
    deadline_at: float | None = None


def find_manifest(store: Filestore) -> Manifest | None:
    fields = read_versioned(store, PATH, dict[str, Any], FORMAT)
    try:
        return None if fields is None else Manifest.model_validate(fields)
    except pydantic.ValidationError as error:
        raise DispatcherError(f"{store.url}/{PATH}: this file is damaged: {error}") from error


def read_manifest(store: Filestore) -> Manifest:
    manifest = find_manifest(store)
    if manifest is None:
        raise DispatcherError(f"{store.url} holds no experiment: it has no {PATH}")
    return manifest


def create_manifest(store: Filestore, manifest: Manifest) -> bool:
    return store.create(PATH, manifest.model_dump_json(indent=1).encode())


def write_manifest(store: Filestore, manifest: Manifest) -> None:
    store.write(PATH, manifest.model_dump_json(indent=1).encode())
