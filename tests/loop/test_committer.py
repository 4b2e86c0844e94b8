import pytest

from dispatcher.loop.committer import PATIENCE_S, Committer
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.records import Reopened
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.stored.filestore import FilestoreUnavailable


class FailingStore(MemoryStore):
    is_down = False

    def create(self, path, data):
        if self.is_down:
            raise FilestoreUnavailable
        return super().create(path, data)


@pytest.fixture
def store():
    return FailingStore()


@pytest.fixture
def committer(store):
    ledger = Ledger(store, "writer")
    ledger.add(Reopened(task="t"))
    return Committer(ledger, store, now=0.0)


def test_it_writes_once_a_second_unless_it_is_forced(committer, store):
    assert not committer.commit(0.5, urgent=False, force=False)
    assert store.files == {}
    assert committer.commit(0.6, urgent=False, force=True)
    assert len(store.files) == 1


def test_a_final_heartbeat_is_deleted_only_once_the_ledger_has_it(committer, store):
    store.write("parting/w.json", b"")
    committer.delete_when_committed("parting/w.json")
    for now, is_down in ((1.0, True), (2.0, False)):
        store.is_down = is_down
        committer.commit(now, urgent=False, force=False)
        assert store.exists("parting/w.json") == store.is_down


def test_an_outage_is_borne_for_a_stated_time(committer, store):
    store.is_down = True
    assert not committer.commit(PATIENCE_S - 1, urgent=False, force=False)
    with pytest.raises(FilestoreUnavailable):
        committer.commit(PATIENCE_S + 1, urgent=False, force=False)
