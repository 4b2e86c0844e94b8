"""Reads what the dispatcher left in the filestore, and refuses another version of it."""

import msgspec

from measurer.errors import Unfit
from measurer.shared.recipe import PROTOCOL, WORKER_SETUP_PATH, WorkerSetup
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.versions import check_version


def check_protocol(message: bytes | str) -> None:
    check_version(message, "protocol", PROTOCOL, _other_protocol, exact=True)


def _other_protocol(found: int) -> Unfit:
    return Unfit(
        f"the dispatcher speaks protocol version {found}, and this worker {PROTOCOL}; "
        "use one release for both (`dispatcher image` rebuilds the workers' image)"
    )


def read_worker_setup(store: Filestore) -> WorkerSetup | None:
    """None while there is none to be had."""
    try:
        text = store.read(WORKER_SETUP_PATH)
    except PermissionError as error:
        raise Unfit(
            f"cannot read {store.url}/{WORKER_SETUP_PATH}: {error}; "
            "let the worker's account read and write the filestore"
        ) from error
    except OSError:
        return None
    try:
        check_protocol(text)
        return msgspec.json.decode(text, type=WorkerSetup)
    except msgspec.DecodeError as error:
        raise Unfit(
            f"{store.url}/{WORKER_SETUP_PATH} is damaged ({error}); "
            "`dispatcher run` writes it again"
        ) from error
