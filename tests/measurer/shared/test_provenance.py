import pytest

from measurer.shared.provenance import with_provenance
from measurer.shared.recipe import Recipe, RedisAddress, WorkerSetup
from measurer.shared.results import Host

SHELL = {"PATH": "/opt/bin:/bin", "LANG": "C", "SHLVL": "1", "HOSTNAME": "vm-1"}


def host(salt="salt", **variables):
    recipe = Recipe(experiment="e", inputs="inputs/1.tar", env={"LEVEL": "9"})
    worker_setup = WorkerSetup(
        uid="u", recipe=recipe, redis=RedisAddress(url=""), heartbeat_s=1, orphan_s=1, salt=salt
    )
    return with_provenance(Host(name="vm"), worker_setup, SHELL | variables)


@pytest.mark.parametrize(
    "name", ["OLDPWD", "SHLVL", "SSH_TTY", "TMUX_PANE", "HOSTNAME", "GITHUB_TOKEN", "LEVEL"]
)
def test_a_variable_that_cannot_matter_leaves_the_digest_alone(name):
    assert host(**{name: "other"}) == host()


@pytest.mark.parametrize("name", ["PATH", "LANG", "LD_PRELOAD", "OMP_NUM_THREADS", "UNHEARD_OF"])
def test_any_other_variable_changes_it(name):
    assert host(**{name: "other"}).env_digest != host().env_digest


def test_a_folder_that_is_on_the_path_twice_counts_once():
    assert host(PATH="/opt/bin:/opt/bin:/bin") == host() != host(PATH="/bin:/opt/bin")


def test_digests_depend_on_the_salt_and_there_are_none_without_one():
    ours, theirs = host(), host(salt="another")
    assert ours.env_digest != theirs.env_digest and ours.inputs_digest != theirs.inputs_digest
    assert host(salt="") == Host(name="vm")
