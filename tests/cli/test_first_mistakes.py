"""The usual mistakes of a first file, and what is said of them."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from dispatcher.analysis.data import Failure
from dispatcher.cli.failure_hints import hints
from dispatcher.config import Experiment
from dispatcher.errors import UsageError
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.resuming.continuing import continuation, describe_refusal
from measurer.shared.causes import Cause
from tests.statistics.pairs import FAILED
from tests.support.in_process import command

PLAIN = Experiment(experiment="e", timeout=2.0)
MISSING = "python3: can't open file 'server.py': [Errno 2] No such file or directory"


@pytest.mark.parametrize(
    ("code", "line", "codes", "keys"),
    [
        (20, "s UNSATISFIABLE", (0,), ["success_codes: [10, 20]"]),
        (20, "s UNSATISFIABLE", (10,), []),
        (None, MISSING, (0,), ["inputs"]),
        (1, "assertion failed", (0,), []),
    ],
)
def test_a_failure_names_the_key_that_is_likely_missing(code, line, codes, keys):
    row = replace(FAILED, cause=Cause.EXIT_CODE if code else Cause.SETUP, exit_code=code)
    said = hints([Failure("why", row, [line])] * 2, replace(PLAIN, success_codes=codes))
    assert [hint.split("`")[1] for hint in said] == keys


def test_the_live_line_quotes_the_trial_and_not_our_note_on_it():
    state = LedgerState()
    stderr = f"{MISSING}\n\n[measure-worker: the output 'load.json' was not written]\n"
    state.apply(Result(row=replace(FAILED, reason="exit code 2"), stderr=stderr))
    assert state.first_failure == f"exit code 2 ({MISSING})"


@pytest.mark.parametrize(("warmup", "remedy"), [(0, "pass --retry-failed"), (1, "undo that")])
def test_a_higher_timeout_alone_is_not_answered_with_a_restart(warmup, remedy):
    new = replace(PLAIN, timeout=3.0, warmup=warmup)
    ledger = Ledger(store := MemoryStore(), "writer")
    ledger.add(Result(row=replace(FAILED, state="done")))
    ledger.commit()
    stored = Manifest(experiment=PLAIN, uid="u", seed=1)
    way = continuation(stored, new, {}, store, retry_failed=False)
    assert f"-> {remedy}" in describe_refusal(Path("e.yaml"), new, way)


@pytest.mark.parametrize("file", ["solvers.yaml", "./suite/solvers.yml"])
def test_a_file_in_place_of_a_name_is_told_so(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("command: 'true'")
    with pytest.raises(UsageError, match=r"not its file.*'solvers'"):
        command("report", file)
