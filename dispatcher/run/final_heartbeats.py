"""What workers finished with no dispatcher, for commands that run no loop."""

import secrets
import time

import msgspec

from dispatcher.loop.tasks.work import Work
from dispatcher.store.manifest import read_manifest
from dispatcher.store.worker_files import final_heartbeats
from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER, WORKER_SETUP_PATH
from measurer.shared.stored.filestore import Filestore


def count_final_heartbeats(store: Filestore) -> bool:
    """Count it as a dispatcher would, and say whether there was any. None may be in charge."""
    if not (found := dict(final_heartbeats(store))):
        return False
    work = Work(read_manifest(store), store, secrets.token_hex(8), time.time())
    for heartbeat in found.values():
        work.counting.accept_final_heartbeat(heartbeat)
    work.ledger.commit()
    for path in found:
        store.delete(path)
    return True


def dismiss_workers(store: Filestore, uid: str) -> None:
    """Let nothing count that workers of another `uid` still hold. Those trials run again."""
    if store.exists(WORKER_SETUP_PATH):
        # A worker that reads this leaves, and writes no final heartbeat.
        worker_setup = msgspec.json.decode(store.read(WORKER_SETUP_PATH))
        store.write(WORKER_SETUP_PATH, msgspec.json.encode(worker_setup | {"uid": uid}))
    for path in list(store.list(FINAL_HEARTBEATS_FOLDER)):
        store.delete(path)
