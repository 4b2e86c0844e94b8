from dispatcher.store import control
from measurer.shared.stored.filestore import FolderStore


def test_a_request_changes_only_what_it_gives(tmp_path):
    store = FolderStore(tmp_path)
    first = control.request(store, cpus=(1,))
    control.request(store, paused=True)
    found = control.read_control(store)
    assert (found.paused, found.cpus) == (True, (1,)) and found.token != first.token


def test_a_stop_holds_for_its_own_launch_alone_and_nothing_undoes_it(tmp_path):
    store = FolderStore(tmp_path)
    control.request_stop(store, "one")
    control.request_stop(store, "one")
    assert list(store.list("")) == ["stops/one.json"]
    control.request(store, paused=False)
    store.delete(control.PATH)  # as each new launch does
    assert control.is_stop_requested(store, "one")
    assert not control.is_stop_requested(store, "two")
