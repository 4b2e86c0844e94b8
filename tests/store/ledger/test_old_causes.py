import gzip

import pytest

from dispatcher.store.ledger.old_causes import cause_of
from dispatcher.store.ledger.segments import Listing, segment_path
from measurer.shared.causes import Cause
from measurer.shared.stored.filestore import FolderStore

LOST = "lost 10 times, which is the limit; last: preempted"


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        (LOST, "lost"),
        (f"measure failed: {LOST}", "measure_lost"),
        (f"measure failed on a snapshot: {LOST}", "measure_lost"),
        (f"measure failed on a snapshot: build 1 failed: {LOST}", "measure_lost"),
        (f"build 1 failed: {LOST}", "build_lost"),
        (f"build 1 for arm64 failed: {LOST}", "build_lost"),
        (f"build 2 cc=gcc -O2 os=linux failed: {LOST}", "build_lost"),
        (f"RuntimeError: {LOST}", "exception"),
        (f"measure failed: exit code 1: {LOST}", "measure"),
        ("build 1 failed: timeout: still running after 1 s", "build"),
        ("setup failed: exit code 1, in warm-up 1", "setup"),
        ("teardown failed: exit code 1", "teardown"),
        ("timeout: still running after 1 s", "timeout"),
        ("out of memory: used more than runner_memory (1 MiB)", "memory"),
        ("killed by signal 9 (SIGKILL)", "signal"),
        ("exit code 3", "exit_code"),
        ("cannot run 'x': no such program (exit code 127)", "cannot_start"),
        ("$x is too large for an argument, or holds a NUL", "cannot_start"),
        ("memcheck found memory errors or leaks: 1", "instrument"),
        ("not run: an experiment may have 1,000,000 child trials", "not_run"),
        ("`run` returned a list", "bad_output"),
    ],
)
def test_a_stored_sentence_gives_its_cause(reason, cause):
    assert cause_of(reason) == cause


def test_records_of_an_old_segment_are_read_with_causes(tmp_path):
    lines = b"""{"format":2,"segment":1}
{"kind":"failed","task":"b","attempt":"1","outcome":{"trials":{"t":{"failure":"exit code 1"}}}}
{"kind":"result","row":{"trial":"t","params":{},"repetition":1,"state":"failed","reason":"build "}}
{"kind":"result","row":{"trial":"u","params":{},"repetition":1,"state":"done"}}
"""
    store = FolderStore(tmp_path)
    store.write(segment_path(1), gzip.compress(lines))

    retried, failed, done = Listing.of(store).records()

    assert (retried.outcome.cause, retried.outcome.trials["t"].cause) == (None, Cause.EXIT_CODE)
    assert (failed.row.cause, done.row.cause) == (Cause.BUILD, None)
