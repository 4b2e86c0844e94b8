"""What workers finished with no dispatcher, for commands that run no loop."""

import secrets
import time

import msgspec

from dispatcher.loop.tasks.work import Work
from dispatcher.store.manifest import read_manifest
from dispatcher.store.worker_files import parting_heartbeats
from measurer.shared.filestore import Filestore
from measurer.shared.recipe import BRIEFING_PATH, PARTING_FOLDER


def take_in_partings(store: Filestore) -> bool:
    """Count it as a dispatcher would, and say whether there was any. None may be in charge."""
    if not (partings := dict(parting_heartbeats(store))):
        return False
    work = Work(read_manifest(store), store, secrets.token_hex(8), time.time())
    for heartbeat in partings.values():
        work.counting.accept_parting(heartbeat)
    work.ledger.commit()
    for path in partings:
        store.delete(path)
    return True


def dismiss_workers(store: Filestore, uid: str) -> None:
    """Let nothing count that workers of another `uid` still hold. Those trials run again."""
    if store.exists(BRIEFING_PATH):
        # A worker that reads this leaves, and writes no parting heartbeat.
        briefing = msgspec.json.decode(store.read(BRIEFING_PATH))
        store.write(BRIEFING_PATH, msgspec.json.encode(briefing | {"uid": uid}))
    for path in list(store.list(PARTING_FOLDER)):
        store.delete(path)
