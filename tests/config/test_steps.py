import pytest

from dispatcher.store.manifest import Manifest, create_manifest, read_manifest
from dispatcher.store.resuming.changes import conflicts
from measurer.shared.filestore import FolderStore


@pytest.mark.parametrize("key", ["setup: [rm, a]", "teardown: echo a: b", "success_codes: 10"])
def test_each_key_is_part_of_what_was_measured(read, tmp_path, key):
    plain, store = read("trials: 1"), FolderStore(tmp_path / "store")
    create_manifest(store, Manifest(experiment=read(key), uid="u", seed=1))
    stored = read_manifest(store)
    assert conflicts(stored, read(key), {}, retry_failed=False) == {}
    assert conflicts(stored, plain, {}, retry_failed=False) == {key.split(":")[0]: "changed"}


def test_success_codes_are_a_set_of_exit_codes(read, problem):
    assert read("success_codes: [20, 10, 20]").success_codes == (10, 20)
    assert read("success_codes: 0").success_codes == (0,)
    assert "255" in problem("success_codes: [10, 256]")
    assert "the list is empty" in problem("success_codes: []")


@pytest.mark.parametrize(
    "setup", ["ulimit -s unlimited", "mkdir a && cd a", "true; umask 0", "N=$n"]
)
def test_a_setup_that_only_changes_its_own_shell_is_refused(problem, read, setup):
    assert "has no effect on `command`" in problem(f"setup: {setup}")
    assert read(f"setup: {setup}; touch a").setup
