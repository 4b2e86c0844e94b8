import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher.store import control
from measurer.shared.filestore import FolderStore


class Stepped:
    """Runs a command on a real filestore, one call of it at each `step`."""

    def __init__(self, pool, store, command):
        self._store, self._is_done = store, False
        self._may_go, self._has_halted = threading.Semaphore(0), threading.Semaphore(0)
        self.url = store.url
        self.future = pool.submit(self._run, command)
        assert self._has_halted.acquire(timeout=60)

    def _run(self, command):
        try:
            command(self)
        finally:
            self._is_done = True
            self._has_halted.release()

    def __getattr__(self, method):
        self._has_halted.release()
        assert self._may_go.acquire(timeout=60)
        return getattr(self._store, method)

    def step(self):
        if not self._is_done:
            self._may_go.release()
            assert self._has_halted.acquire(timeout=60)
        return not self._is_done


def stop_as_the_first_release_reads_it(store):
    return json.loads(store.read("control.json"))["stop"]


def test_no_interleaving_with_a_pause_undoes_a_stop(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        # Each command makes at most four calls before the other has ended.
        for number, turns in enumerate(itertools.combinations(range(8), 4)):
            store = FolderStore(tmp_path / str(number))
            stop = Stepped(pool, store, lambda store: control.request_stop(store, "one"))
            pause = Stepped(pool, store, lambda store: control.request(store, paused=True))
            seen = []
            for command in [*(stop if turn in turns else pause for turn in range(8)), *[pause] * 4]:
                command.step()
                seen.append(control.read_control(store, "one").stop)
            stop.future.result(60), pause.future.result(60)
            assert seen == sorted(seen) and seen[-1], turns
            control.request_stop(store, "one")
            assert stop_as_the_first_release_reads_it(store), turns


@pytest.mark.parametrize("launch", ["one", "two"])
def test_a_stop_holds_for_its_own_launch_alone(tmp_path, launch):
    store = FolderStore(tmp_path)
    control.request_stop(store, "one")
    store.delete(control.PATH)  # as each new launch does
    assert control.read_control(store, launch).stop == (launch == "one")
