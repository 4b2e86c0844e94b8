"""Reads what the dispatcher left in the filestore, and refuses another version of it."""

from functools import partial

import msgspec

from measurer.errors import Unfit
from measurer.shared.filestore import Filestore
from measurer.shared.recipe import BLOCKS_PROTOCOL, BRIEFING_PATH, PROTOCOL, Briefing
from measurer.shared.versions import check_version


def check_protocol(message: bytes | str) -> None:
    check_version(message, "protocol", PROTOCOL, partial(_other_protocol, PROTOCOL), exact=True)


def _other_protocol(known: int, found: int) -> Unfit:
    return Unfit(
        f"the dispatcher speaks protocol version {found}, and this worker {known}; "
        "use one release for both (`dispatcher image` rebuilds the workers' image)"
    )


def read_briefing(store: Filestore) -> Briefing | None:
    """None while there is none to be had."""
    try:
        text = store.read(BRIEFING_PATH)
    except PermissionError as error:
        raise Unfit(
            f"cannot read {store.url}/{BRIEFING_PATH}: {error}; "
            "let the worker's account read and write the filestore"
        ) from error
    except OSError:
        return None
    try:
        check_version(text, "protocol", BLOCKS_PROTOCOL, partial(_other_protocol, BLOCKS_PROTOCOL))
        return msgspec.json.decode(text, type=Briefing)
    except msgspec.DecodeError as error:
        raise Unfit(
            f"{store.url}/{BRIEFING_PATH} is damaged ({error}); `dispatcher run` writes it again"
        ) from error
