import os
import subprocess
import sys
from collections import Counter

import pytest

from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.loop.tasks.counting import Counting
from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.loop.workers.feeder import Feeder
from dispatcher.loop.workers.heartbeats import Heartbeats
from dispatcher.loop.workers.link import WorkerLink
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.worker_state import AttemptState
from tests.faults.seeds import INCIDENTS, is_found, run_seed

SEEDS = range(200)


def test_every_promise_holds_through_every_kind_of_fault():
    injected = sum((run_seed(seed).injected for seed in SEEDS), Counter())
    calls = {
        f"{fault} of a {port} call"
        for fault in ("failure", "stall", "crash")
        for port in ("filestore", "bus", "fleet")
    }
    messages = {f"{fault} message" for fault in ("lost", "late", "doubled")}
    assert injected.keys() == {*INCIDENTS, *calls, *messages, "stale listing", "slow worker"}


def test_a_seed_gives_the_same_run_in_any_process():
    program = """if True:
        import hashlib
        from tests.faults.seeds import run_seed
        runs = [run_seed(seed).audit.records for seed in range(25)]
        print(hashlib.sha256(repr(runs).encode()).hexdigest())
    """
    digests = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables)
        for variables in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    }
    assert len(digests) == 1


def acknowledge_on_hearing(patch):
    hear = Heartbeats.hear
    patch(Heartbeats, "hear", lambda self, *arguments: (hear(self, *arguments), self.acknowledge()))


def forget_results_on_resuming(patch):
    resume = Counting.resume
    patch(Counting, "resume", lambda counting: (counting._state.done.clear(), resume(counting)))


def trust_a_drain_before_it_is_obeyed(patch):
    patch(WorkerLink, "is_drained", property(lambda link: not link.heartbeat.running))


def keep_the_snapshots_of_lost_attempts(patch):
    rewind, add_result = LedgerState._rewind, LedgerState._add_result
    patch(LedgerState, "_rewind", lambda *arguments: None)
    patch(LedgerState, "_add_result", lambda s, r: (rewind(s, r.trial, None), add_result(s, r)))


def request_vms_off_the_record(patch):
    patch(Tracker, "_record", lambda *arguments: None)


def ignore_the_budget(patch):
    patch(Bill, "headroom_usd", lambda *arguments: 1000.0)


def never_look_for_lost_jobs(patch):
    patch(Feeder, "sweep", lambda *arguments: None)


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (acknowledge_on_hearing, "was acknowledged"),
        (forget_results_on_resuming, "counts twice"),
        (trust_a_drain_before_it_is_obeyed, "the busy VM"),
        (keep_the_snapshots_of_lost_attempts, "and its result has"),
        (request_vms_off_the_record, "max_instances is"),
        (ignore_the_budget, "the budget is"),
        (never_look_for_lost_jobs, "did not end"),
    ],
)
def test_a_fault_planted_in_the_production_code_is_caught(plant, finding, monkeypatch):
    plant(monkeypatch.setattr)
    assert is_found(finding, SEEDS)


def read_blocks_as_they_end(patch):
    add = Comparisons.add
    patch(Comparisons, "add", lambda self, each, _, rows: add(self, each, each.read + 1, rows))


def freeze_a_block_through_a_pause(patch):
    patch(AttemptState, "is_split", property(lambda _: False, lambda *_: None), raising=False)


def store_a_block_in_parts(patch):
    add = Ledger.add
    patch(
        Ledger,
        "add",
        lambda self, record: (add(self, record), isinstance(record, Result) and self.commit()),
    )


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (read_blocks_as_they_end, "its rows say otherwise"),
        (freeze_a_block_through_a_pause, "paused the block"),
        (store_a_block_in_parts, "stored in parts"),
    ],
)
def test_a_fault_planted_in_the_handling_of_blocks_is_caught(plant, finding, monkeypatch):
    plant(monkeypatch.setattr)
    assert is_found(finding, range(2, 600, 3))
