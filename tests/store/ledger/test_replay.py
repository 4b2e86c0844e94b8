import functools
import gzip
import itertools
import typing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.errors import NewerFormat
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger import records
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.segments import (
    PACK_SIZE,
    LedgerDamaged,
    Listing,
    encode_segment,
    pack_path,
    segment_path,
)
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.ledger.writer import Ledger, Superseded
from measurer.shared.stored.filestore import FilestoreUnavailable, FolderStore
from tests.faults.seeds import run_seed

examples = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SINCE_2 = {records.BlockEnded, records.Decided}
FILLER = records.Closing(at=0.0, reason="")


@functools.cache
def history(seed):
    """The records of a run with faults in it."""
    return run_seed(seed).audit.records


def replayed(store, writer="next"):
    ledger = Ledger(store, writer)
    ledger.replay()
    return ledger


def add_segments(ledger, count):
    for _ in range(count):
        ledger.add(FILLER)
        ledger.commit()


def packed_store():
    """One pack and three segments."""
    ledger = Ledger(store := MemoryStore(), "first")
    add_segments(ledger, PACK_SIZE + 3)
    while store.exists(segment_path(1)):
        ledger.commit()
    return store


@examples
@given(st.integers(0, 7), st.randoms(use_true_random=True), st.floats(0, 1), st.integers(0, 250))
def test_any_split_into_segments_packs_and_writers_gives_the_same_state(seed, random, cuts, before):
    ledger, expected = Ledger(store := MemoryStore(), "first"), LedgerState()
    add_segments(ledger, before)
    for number, record in enumerate(history(seed)[: random.randint(1, len(history(seed)))]):
        expected.apply(record)
        ledger.add(record)
        if random.random() < cuts:
            ledger.commit()
            if random.random() < 0.03:
                ledger = replayed(store, f"writer {number}")
    ledger.commit()
    assert replayed(store).state == ledger.state == expected
    assert {result.row.trial for result in read_results(store)} == {
        *expected.done,
        *expected.failed,
    }


@examples
@given(st.randoms(use_true_random=True))
def test_writes_that_fail_before_or_after_landing_store_each_record_once(random):
    class Unsteady(MemoryStore):
        def create(self, path, data):
            if random.random() < 0.8:
                created = super().create(path, data)
                if random.random() < 0.8:
                    return created
            raise FilestoreUnavailable

    ledger = Ledger(store := Unsteady(), "first")
    added = [records.Closing(at=float(number), reason="") for number in range(2 * PACK_SIZE)]
    waiting = iter(added)
    while (record := next(waiting, None)) or not ledger.is_committed:
        if record:
            ledger.add(record)
        try:
            ledger.commit()
        except FilestoreUnavailable:
            continue
    assert list(Listing.of(store).records()) == added


@pytest.mark.parametrize("first", [1, PACK_SIZE - 1, PACK_SIZE, PACK_SIZE + 1])
@pytest.mark.parametrize("second", [1, 3 * PACK_SIZE])
def test_a_writer_that_was_taken_over_adds_nothing_however_long_it_slept(first, second):
    sleeper = Ledger(store := MemoryStore(), "sleeper")
    add_segments(sleeper, first)
    add_segments(replayed(store), second)
    with pytest.raises(Superseded):
        sleeper.check_in_charge()
    sleeper.add(records.Reopened(task="stale"))
    with pytest.raises(Superseded):
        sleeper.commit()
    assert list(Listing.of(store).records()) == [FILLER] * (first + second)


def test_a_reader_follows_segments_that_are_packed_under_it():
    ledger = Ledger(store := MemoryStore(), "first")
    add_segments(ledger, 50)
    reading = Listing.of(store).records()
    read = list(itertools.islice(reading, 10))
    add_segments(ledger, 2 * PACK_SIZE)
    assert not store.exists(segment_path(11))
    assert [*read, *reading] == [FILLER] * 50


PATHS = st.sampled_from([pack_path(1), segment_path(PACK_SIZE + 1), segment_path(PACK_SIZE + 3)])


@examples
@given(PATHS, st.data())
def test_a_changed_bit_is_named_unless_it_changes_nothing(path, data):
    store = packed_store()
    damaged = bytearray(store.read(path))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    store.write(path, bytes(damaged))
    try:
        read = list(Listing.of(store).records())
    except LedgerDamaged as error:
        assert str(error).startswith(f"{store.url}/{path}: ")
    else:  # gzip's header has bytes that mean nothing
        assert read == [FILLER] * (PACK_SIZE + 3)


@examples
@given(PATHS, st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_named(path, share):
    store = packed_store()
    store.write(path, store.read(path)[: int(share * len(store.read(path)))])
    with pytest.raises(LedgerDamaged, match=f"{path}: .* cut short"):
        replayed(store)


@pytest.mark.parametrize(("path", "first"), [(pack_path(1), 1), (segment_path(102), 102)])
def test_a_missing_file_is_named(path, first):
    store = packed_store()
    store.delete(path)
    with pytest.raises(LedgerDamaged, match=f"{segment_path(first)}: .* missing"):
        replayed(store)


@pytest.mark.parametrize(
    ("content", "error", "words"),
    [
        (gzip.compress(b'{"format": 99,"segment":102}\n{"kind":"new"}\n'), NewerFormat, "upgrade"),
        (gzip.compress(b'{"format": 99,"segment":"a"}\n'), NewerFormat, "upgrade"),
        (gzip.compress(b'{"format":1,"segment":102}\n{"kind":"new"}\n'), LedgerDamaged, "new"),
        (encode_segment(7, "first", []), LedgerDamaged, "holds segment 7"),
        (encode_segment(102, "first", []) + b"more", LedgerDamaged, "extra bytes"),
    ],
    ids=["newer", "newer header", "unknown record", "misplaced", "overlong"],
)
def test_a_segment_that_does_not_belong_is_named(content, error, words):
    store = packed_store()
    store.write(segment_path(102), content)
    with pytest.raises(error, match=f"(?s){segment_path(102)}: .*{words}"):
        replayed(store)


def test_a_ledger_of_format_1_always_opens():
    """Never write this fixture again: a new format gets a fixture of its own."""
    store = FolderStore(Path(__file__).parent / "format-1")
    assert set(map(type, Listing.of(store).records())) == set(
        typing.get_args(records.Record)
    ) - SINCE_2 - {records.Unpaired, records.Priced, records.Grouped}

    state = replayed(store).state
    assert (state.done, state.failed, state.on_fallback) == ({"long-1", "child-x"}, {}, {"long-1"})
    assert (state.running["flaky-1"].attempt, state.histories["flaky-1"].attempts) == ("3-a", 3)
    assert (state.launch, state.lost_attempts, list(state.built)) == ("second", 1, ["build-1-x"])
    assert {vm.name: vm.stage for vm in state.vms.values()} == {
        "vm-1-1": "requested",
        "vm-1-2": "condemned",
    }
    assert (state.last_sample.sample.spend_usd, state.last_sample.usd_per_hour) == (0.25, 0.5)

    child, long = read_results(store)
    assert (child.row.parent, child.row.params) == ("long-1", {"codec": "gzip"})
    assert (long.row.wall_s, long.row.cpus, long.row.restored) == (1800.0, (2,), True)
    assert (long.row.metrics, long.own_metrics) == ({"runs": 7, "edges": 12}, {"runs": 7})
    assert [snapshot.metrics for snapshot in long.row.snapshots] == [{"edges": 10}, {"edges": 12}]
    assert (long.stdout, long.stderr, long.snapshot_archives[1]) == ("out\n", None, None)


def test_a_ledger_of_format_2_always_opens():
    """Never write this fixture again either."""
    store = FolderStore(Path(__file__).parent / "format-2")
    assert set(map(type, Listing.of(store).records())) >= SINCE_2

    state = replayed(store).state
    assert (len(state.done), state.running, state.lost_attempts) == (16, {}, 0)
    [decided] = state.decisions
    assert (decided.params, decided.decision.verdict, decided.decision.pairs) == (
        {"v": "new"},
        "worse",
        8,
    )
