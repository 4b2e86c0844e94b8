"""`stop` ends a launch that is still starting, and no VM boots."""

import pytest

from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce import dispatcher_vm
from dispatcher.fleets.gce.backend import GceBackend
from dispatcher.revisions import sources
from dispatcher.revisions.git import Repository
from dispatcher.run import bisect
from dispatcher.run.stop import stop
from dispatcher.store.status import read_status
from tests.fleets.gce.world import PROJECT, calls, experiment_file, files_of
from tests.support.repositories import Repo


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(GceBackend, "is_dispatcher_gone", lambda *_: True)  # these VMs run nothing
    repo = Repo(tmp_path / "repo")
    for speed in (100, 80):
        repo.commit("a change", speed=speed)
    build = [{"command": "true", "per": ["revision"]}]
    return experiment_file(tmp_path, repository="repo", matrix={"revision": ["main"]}, build=build)


def before(patch, owner, name, action):
    real = getattr(owner, name)

    def overtaken(*arguments, **options):
        action()
        return real(*arguments, **options)

    patch.setattr(owner, name, overtaken)


def check_ends_with_3(records, command, *words):
    inserts = len(calls(records, "compute.instances.insert"))
    with pytest.raises(DispatcherError, match="stop") as raised:
        command(*words)
    assert (raised.value.exit_status, records.inventory()) == (3, [])
    assert len(calls(records, "compute.instances.insert")) == inserts


@pytest.mark.parametrize("flag", ["--detach", "--here"])
def test_a_first_run_that_checks_out(records, command, file, monkeypatch, flag):
    before(monkeypatch, sources, "check_out", lambda: stop("exp", project=PROJECT))
    check_ends_with_3(records, command, "run", file, flag)


def test_a_resumed_run_and_a_stop_from_another_machine(records, command, file, monkeypatch):
    def stop_elsewhere():
        with monkeypatch.context() as patch:
            patch.setenv("DISPATCHER_HOME", str(file.parent / "other-home"))
            stop("exp", file)

    command("run", file, "--detach")
    stop("exp")
    with monkeypatch.context() as patch:
        before(patch, Repository, "__init__", stop_elsewhere)
        check_ends_with_3(records, command, "run", file, "--detach")

    command("run", file, "--detach")
    assert len(records.vms()) == 1, "a stop does not hold a later run back"


def test_a_bisection_that_checks_out(records, command, file, monkeypatch):
    names, start = [], bisect.start

    def noting(loaded, *others):
        names.append(loaded.experiment.experiment)
        return start(loaded, *others)

    monkeypatch.setattr(bisect, "start", noting)
    monkeypatch.setattr("dispatcher.run.complete.follow", lambda *_: pytest.fail("a VM booted"))
    before(monkeypatch, sources, "check_out", lambda: stop(names[0], project=PROJECT))
    check_ends_with_3(records, command, "bisect", file, "--good", "main~1", "--bad", "main")


def test_a_run_that_is_about_to_create_its_vm(records, command, file, monkeypatch):
    def stop_unheard():
        answers = iter([False, True])
        monkeypatch.setattr(GceBackend, "is_dispatcher_gone", lambda *_: next(answers))
        stop("exp")

    before(monkeypatch, dispatcher_vm, "with_digest", stop_unheard)
    check_ends_with_3(records, command, "run", file, "--detach")
    assert read_status(files_of(records)).state == "stopped"
