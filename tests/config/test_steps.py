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
    ("command", "warns"),
    [
        ("solve a; echo done", True),
        ("solve a\nsolve b\n", True),
        ("solve a && check a", True),
        ("solve a &&\n  check a", True),
        ("cd a &&\n  solve a 2>&1", False),
        ("cd a; ulimit -s 100\nsolve 'a;b' \\\n  c |\n  tee log  # a; b\n", False),
        ("set +e; solve; code=$?; echo done; exit $code", False),
    ],
)
def test_text_that_a_success_code_would_cut_short_gets_a_warning(load, command, warns):
    text = "success_codes: [10]\ncommand: |\n" + "".join(f"  {c}\n" for c in command.splitlines())
    assert ["bash stops" in warning for warning in load(text).warnings] == [True] * warns
