import json

import pytest

from dispatcher.store.manifest import Manifest, create_manifest, read_manifest
from dispatcher.store.resuming.changes import conflicts
from measurer.shared.stored.filestore import FolderStore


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


@pytest.mark.parametrize(
    "setup",
    [
        "dd if=/dev/zero of=data \\\n  count=10",
        "cd data\nmake\ncd ..",
        "umask 077; touch key; umask 022",
        "python -c 'import warm; warm=1'",
        "sh -c 'make; cd data'",
        "set -a; N=1",
        "export N; N=1",
        "HOME=$PWD",
        "SET_IN_ENV=2",
        "make  # builds it; cd is not needed",
    ],
)
def test_a_setup_that_only_seems_to_end_idly_is_accepted(read, setup):
    assert read(f"env: {{SET_IN_ENV: 1}}\nsetup: {json.dumps(setup)}").setup == setup


@pytest.mark.parametrize(
    "step",
    [
        "cat > $BUILD/run <<'END'\nexec program $n\nEND",
        'echo "exec program \\$n" > $BUILD/run',
        "ls | while read -r name n; do echo $n; done",
        "make  # the same for each $n",
    ],
)
def test_a_step_that_only_mentions_an_axis_is_accepted(read, problem, step):
    assert read(f"matrix: {{n: [1, 2]}}\nbuild: {json.dumps(step)}").build
    used = json.dumps(f"make ${{#n}} N=$n\n{step}".replace("name n", "name"))
    assert "step 1 uses $n" in problem(f"matrix: {{n: [1, 2]}}\nbuild: {used}")
