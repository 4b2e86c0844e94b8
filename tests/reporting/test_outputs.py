import pytest

from dispatcher.config import Experiment
from dispatcher.errors import UsageError
from dispatcher.reporting.stored.outputs import copy_outputs
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest, write_manifest
from measurer.shared.results import Row
from measurer.shared.stored.filestore import FolderStore
from tests.support.in_process import files_in

VALUES = ["a/b", "a%2Fb", "a_b", "..", "../../x", "", "gcc", "GCC", "é", "e\u0301", "a\0\n*"]
VALUES += ["x" * 5000, "x" * 5001, "-O2 -g"]


def stored(folder, values):
    store = FolderStore(folder / "store")
    write_manifest(
        store, Manifest(experiment=Experiment(experiment="e", outputs=("out",)), uid="u", seed=1)
    )
    ledger = Ledger(store, "test")
    for number, value in enumerate(values):
        attempt = f"attempts/t{number}-1/2-ab"
        row = Row(
            trial=f"t{number}-1", params={"v": value}, repetition=1, state="done", folder=attempt
        )
        ledger.add(Result(row=row))
        store.write(f"{attempt}/outputs/out", value.encode())
        store.write(f"attempts/t{number}-1/1-cd/outputs/lost", b"")
    ledger.commit()
    return store


def test_any_values_give_short_distinct_folders_inside_the_target(tmp_path):
    copied = copy_outputs(stored(tmp_path, VALUES), tmp_path / "deep" / "kept")
    found = files_in(tmp_path / "deep" / "kept")
    assert sorted(found.values()) == sorted(value.encode() for value in VALUES)
    assert copied.files == len({name.lower() for name in found}) == len(VALUES)
    assert all(name.isascii() and len(name) < 120 and name.count("/") == 2 for name in found)
    assert found["v=-O2%20-g/1/out"] == b"-O2 -g"


def test_it_can_be_repeated_but_overwrites_nothing_and_follows_no_link(tmp_path):
    store, kept = stored(tmp_path, ["a", "b", "c"]), tmp_path / "kept"
    for _ in range(2):
        copy_outputs(store, kept)
    (kept / "v=a/1/out").write_text("mine")
    (kept / "v=b/1/out").unlink()
    (kept / "v=c").symlink_to((kept / "v=c").rename(tmp_path / "elsewhere"))
    before = files_in(tmp_path)
    with pytest.raises(UsageError, match=r"2 files in the way.*v=a/1/out and .*v=c\n"):
        copy_outputs(store, kept)
    with pytest.raises(UsageError, match="among the run's own files"):
        copy_outputs(store, tmp_path / "store" / "kept")
    assert files_in(tmp_path) == before
