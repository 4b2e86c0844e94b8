"""`list` and `rm`, on stored runs."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import msgspec
import psutil
import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.local.fleet import Worker
from dispatcher.fleets.local.processes import started_s
from dispatcher.run.end import record_stop
from dispatcher.store import registry
from dispatcher.store.place import ComputeEngine
from dispatcher.store.prepare import prepare
from dispatcher.store.run_folder import RunFolder
from measurer.shared.stored.filestore import FolderStore
from tests.fleets.gce import world
from tests.support.cli import COMMAND
from tests.support.emulator import emulator  # noqa: F401
from tests.support.in_process import command, files_in, listing

RELEASED = Path(__file__).parents[1] / "release" / "format-1" / "home" / "experiments"


@pytest.fixture
def stored(tmp_path):
    def stored(name, file=None, restart=False):
        (tmp_path / "local.yaml").write_text("command: 'true'")
        loaded = load_experiment(file or tmp_path / "local.yaml", name=name)
        entry = backend_for(loaded.experiment).entry
        prepare(loaded, entry.open(), restart=restart)
        record_stop(entry.open())
        registry.register(entry)
        return Path(entry.filestore)

    return stored


def names():
    return [each["name"] for each in listing()]


def test_what_restart_set_aside_is_listed_read_and_removed_only_when_asked_for(stored):
    lookalike = "a.replaced-20260101-000000-abcd"
    stored(lookalike)
    for restart in (False, True, True):
        folder = stored("a", restart=restart)
    (mine := folder.with_name("a.replaced-20260101-000000-ffff")).mkdir()
    (mine / "status.json").write_text("mine")
    run, first, second, other = listing()
    assert [each["set_aside"] for each in (run, first, second, other)] == [False, True, True, False]
    assert run["size_bytes"] == sum(map(len, files_in(folder).values()))
    assert command("list").stdout.count("stopped (set aside)") == 2
    assert "stopped" in command("status", first["name"]).stdout

    command("rm", first["name"])
    assert second["name"] in command("rm", "a").stderr
    assert set(names()) == {second["name"], lookalike}
    stored("a")
    command("rm", "a", "--set-aside")
    assert names() == ["a", lookalike]
    assert sorted(os.listdir(folder.parent)) == ["a", lookalike, mine.name]


@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_all_that_a_release_stored_is_removed(tmp_path, name):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    registry.register(registry.RunEntry(name=name, filestore=str(folder), has_process_here=True))
    command("rm", folder)
    assert not folder.exists() and names() == []


def test_rm_touches_nothing_that_is_not_ours(stored, tmp_path):
    folder, moved, emptied = map(stored, ("a", "moved", "emptied"))
    (elsewhere := tmp_path / "elsewhere" / "t-1" / "1-ab").mkdir(parents=True)
    (elsewhere / "stdout").write_text("mine")
    (folder / "attempts").symlink_to(tmp_path / "elsewhere")
    (folder / "pins.json").symlink_to(elsewhere / "stdout")
    (folder / "ledger").mkdir()
    for name in ("notes.txt", "report.html", "ledger/notes.txt"):
        (folder / name).write_text("mine")
    moved.symlink_to(moved.rename(tmp_path / "moved"))
    (emptied / "experiment.json").unlink()
    with pytest.raises(UsageError, match="is a link"):
        command("rm", moved)
    before = files_in(tmp_path), files_in(emptied)

    said = command("rm", "a", "moved", "emptied").stderr
    assert "notes.txt" in said and "only the name moved" in said
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*")) == [
        *("attempts", "ledger", "ledger/notes.txt", "notes.txt", "pins.json", "report.html")
    ]
    assert (files_in(tmp_path), files_in(emptied)) == before and names() == []


def test_one_name_that_is_unknown_or_in_use_keeps_them_all(stored):
    stored("a")
    folder = RunFolder(str(stored("b")))
    with pytest.raises(UsageError, match="knows no experiment 'c'"):
        command("rm", "a", "c")
    assert folder.try_lock()
    with pytest.raises(UsageError, match="b is running"):
        command("rm", "a", "b")
    folder.unlock()
    # This stands for a worker that has outlived its dispatcher.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        record = Worker(worker.pid, started_s(psutil.Process(worker.pid)))
        assert folder.try_lock()
        FolderStore(folder.workers).write("local-1.json", msgspec.json.encode(record))
        folder.unlock()
        with pytest.raises(UsageError, match="may still have worker local-1"):
            command("rm", "a", "b")
    assert names() == ["a", "b"]


def test_rm_asks_on_a_terminal(stored):
    stored("a")
    for answer, exit_status, left in ((b"\n", 1, ["a"]), (b"y\n", 0, [])):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        done = subprocess.run(
            [*COMMAND, "rm", "a"], stdin=terminal, capture_output=True, check=False
        )
        os.close(keyboard)
        os.close(terminal)
        assert (done.returncode, b"for good?" in done.stderr, names()) == (exit_status, True, left)


def test_in_a_bucket_rm_waits_for_the_vms_and_spares_longer_names(emulator, stored, tmp_path):  # noqa: F811
    emulator.settings.run_processes = False
    file, bucket = world.experiment_file(tmp_path), emulator.bucket_folder(world.BUCKET) / "runs"
    fleet = world.open_site(tmp_path).fleet
    world.launch_running(fleet, 1)
    fleet.close()
    for name, restart in (("exp", False), ("exp2", False), ("exp2", True)):
        stored(name, file, restart)
    (bucket / "exp" / "notes.txt").write_text("mine")
    assert [(each["size_bytes"], each["set_aside"]) for each in listing()] == [
        (sum(map(len, files_in(folder).values())), "." in folder.name)
        for folder in sorted(bucket.iterdir())
    ]
    with pytest.raises(UsageError, match=r"exp may still have VM .*instance group"):
        command("rm", "exp")
    command("stop", "exp")
    others = {path: data for path, data in files_in(bucket).items() if not path.startswith("exp/")}
    command("rm", "exp")
    assert files_in(bucket) == others | {"exp/notes.txt": b"mine"}
    command("rm", "exp2", "--set-aside")
    assert names() == ["exp2"]


def test_a_run_on_an_emulator_is_never_looked_for_at_google(monkeypatch):
    entry = registry.RunEntry(
        name="a", filestore="gs://bucket/a", place=ComputeEngine("some-project")
    )
    registry.register(entry)
    endpoint = os.environ["DISPATCHER_GCP_ENDPOINT"]
    monkeypatch.delenv("DISPATCHER_GCP_ENDPOINT")
    monkeypatch.setattr("gcp.clients.storage_client", lambda: pytest.fail("it made a client"))
    monkeypatch.setattr("gcp.clients._credentials", lambda _: pytest.fail("it wanted a login"))
    listed = command("list")
    assert "unknown (emulated)" in listed.stdout and endpoint in listed.stderr
    for verb in ("status", "stop", "rm"):
        with pytest.raises(UsageError, match=f"set DISPATCHER_GCP_ENDPOINT={endpoint}"):
            command(verb, "a")

    # A real run may take that name, but a rehearsal not one whose VMs may be on the bill.
    assert registry.check_reuse(entry) == entry.filestore
    registry.register(entry)
    assert [each.endpoint for each in (*registry.entries(), *registry.unnamed())] == ["", endpoint]
    monkeypatch.setenv("DISPATCHER_GCP_ENDPOINT", endpoint)
    with pytest.raises(UsageError, match="may still have VMs"):
        registry.check_reuse(entry)
