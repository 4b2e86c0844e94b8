"""A worker's filestore, over plain pipes to the dispatcher's side."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher.fleets.ssh.file_relay import FileRelay
from measurer.shared.relay import PIECE_BYTES, Call, Pipes
from measurer.shared.stored.filestore import FilestoreUnavailable, FolderStore
from measurer.worker.relayed.line import Line
from measurer.worker.relayed.store import RelayedStore


@pytest.fixture
def ends(tmp_path):
    (down, to_down), (up, to_up) = os.pipe(), os.pipe()
    with open(down, "rb") as from_dispatcher, open(up, "rb") as from_worker:
        here = Pipes(from_worker, os.fdopen(to_down, "wb"))
        there = Pipes(from_dispatcher, os.fdopen(to_up, "wb"))
        relay = FileRelay(FolderStore(tmp_path / "store"), here.send)

        def serve():
            for message in here.receive():
                if isinstance(message, Call):
                    relay.take(message)

        (thread := threading.Thread(target=serve)).start()
        yield RelayedStore(Line(there), "url"), here
        here.close(10)
        there.close(10)
        thread.join()
        relay.close()


def test_files_of_any_size_go_there_and_back_side_by_side(ends, tmp_path):
    store, _ = ends

    def there_and_back(size):
        (file := tmp_path / str(size)).write_bytes(data := os.urandom(size))
        store.upload(f"attempts/é{size}", file)
        store.download(f"attempts/é{size}", copy := tmp_path / f"{size}.copy")
        return copy.read_bytes() == data

    with ThreadPoolExecutor() as pool:
        assert all(pool.map(there_and_back, [0, 1, PIECE_BYTES, 40 * PIECE_BYTES + 1]))
    store.delete("attempts/é0")
    assert (store.exists("attempts/é0"), len([*store.list("attempts")])) == (False, 3)
    assert (store.create("attempts/x", b"1"), store.create("attempts/x", b"2")) == (True, False)


def test_failures_keep_their_kinds(ends, tmp_path, monkeypatch):
    store, _ = ends
    with pytest.raises(FileNotFoundError):
        store.download("missing", tmp_path / "copy")
    for path in ("ledger/1", "attempts/../status.json"):
        with pytest.raises(PermissionError):
            store.write(path, b"")

    def unavailable(*_):
        raise FilestoreUnavailable("busy")

    monkeypatch.setattr(FolderStore, "read", unavailable)
    with pytest.raises(FilestoreUnavailable):
        store.read("any")


def test_nothing_waits_on_a_line_that_has_closed(ends):
    store, here = ends
    here.close(10)
    with pytest.raises(ConnectionError):
        store.read("any")
