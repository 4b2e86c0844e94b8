"""`hosts`, `ssh_options` and `slurm`."""

import pytest

from dispatcher.cli.parameters import with_hosts
from dispatcher.config import Host, Slurm, load_experiment
from dispatcher.errors import ConfigError, UsageError
from dispatcher.store.manifest import Manifest
from dispatcher.store.place import SlurmCluster, SshHosts, ThisMachine, place_of
from dispatcher.store.resuming.changes import conflicts

CLOUD = "cloud_project: p\ncloud_compute_zone: us-east1-b\nexperiment_filestore: gs://b/c\nimage: i"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "e.yaml").write_text(f"command: x\n{text}\n")
        return load_experiment(tmp_path / "e.yaml", **options).experiment

    return read


def test_hosts_are_destinations_or_mappings(read, tmp_path):
    experiment = read(
        "hosts: [lab1, me@lab2, {host: lab3, cpus: 0-15, python: /opt/py}]\n"
        "ssh_options: [-F, config, -o, A=1, -o, B=2]"
    )
    third = Host(host="lab3", cpus="0-15", python="/opt/py")
    assert experiment.hosts == (Host(host="lab1"), Host(host="me@lab2"), third)
    assert experiment.ssh_options == ("-F", str(tmp_path / "config"), "-o", "A=1", "-o", "B=2")
    assert (place_of(experiment), experiment.deadline) == (SshHosts(), None)
    assert read("hosts: a, b").hosts == read("hosts: [a, b, a]").hosts
    assert read("ssh_options: -p 22").ssh_options == ("-p", "22")


def test_every_key_of_slurm_is_optional(read):
    assert place_of(read("slurm: {}")) == SlurmCluster()
    slurm = read("slurm: {partition: long, time: 4h, cores: 32, options: [--exclusive]}").slurm
    assert slurm == Slurm(partition="long", time=14400, cores=32, options=("--exclusive",))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("hosts: [-V]", "is an option, not a host"),
        ("hosts: [{host: -V}]", "is an option, not a host"),
        ("hosts: ['lab:2222']", "write ssh://lab:2222"),
        ("hosts: ['a;b']", "is not a host"),
        ("hosts: []", "the list is empty"),
        ("hosts: [{cpus: 1}]", "names no host"),
        ("hosts: [{host: a, cpus: x}]", "is not a list of CPUs"),
        ("hosts: [a, {host: a, cpus: 1}]", "given twice"),
        ("slurm: {partiton: a}", "partition"),
        ("slurm: {time: 30}", "has no unit"),
        ("hosts: a\nslurm: {}", "cannot be combined with `slurm`"),
        ("hosts: a\nlocal_experiment: true", "cannot be combined with `local_experiment`"),
        (f"slurm: {{}}\n{CLOUD}", "cannot be combined with `cloud_project`"),
    ],
)
def test_mistakes_are_named(read, text, said):
    with pytest.raises(ConfigError, match=said):
        read(text)


@pytest.mark.parametrize("text", ["", "slurm: {}", "local_experiment: true", CLOUD, "hosts: z"])
def test_the_command_line_chooses_the_place(read, text):
    experiment = read(text, overrides=with_hosts(None, "a,b"))
    assert [each.host for each in experiment.hosts] == ["a", "b"]
    assert (experiment.slurm, experiment.experiment_filestore) == (None, None)
    assert place_of(read(text, target="local")) == ThisMachine()


def test_a_host_on_the_command_line_keeps_its_settings_and_is_no_option(read):
    experiment = read("hosts: [a, {host: b, cpus: 1}]", overrides=with_hosts(None, "b"))
    assert experiment.hosts == (Host(host="b", cpus="1"),)
    with pytest.raises(UsageError, match="is an option"):
        with_hosts(None, "a,-V")


def test_a_run_may_go_on_with_other_hosts_but_not_in_another_place(read):
    def refused(old, new):
        stored = Manifest(experiment=read(old), uid="u", seed=1)
        return conflicts(stored, read(new), {}, retry_failed=False)

    assert refused("hosts: a", "hosts: b") == {}
    assert refused("", "hosts: a") == {"hosts": "was added"}
    assert refused("slurm: {}", CLOUD) == {"slurm": "was removed"}
    assert refused("", CLOUD) == {"local_experiment": "changed"}
