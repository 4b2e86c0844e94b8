from types import SimpleNamespace

import pytest

from dispatcher.config import Host
from dispatcher.fleets.protocol import FleetBroken, VmStatus
from dispatcher.fleets.ssh.fleet import SshFleet
from dispatcher.fleets.ssh.session import Access, End
from measurer.shared.stored.filestore import FolderStore
from tests.support.fleet_contract import FleetContract
from tests.support.hosts import Hosts, why_no_hosts
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with Hosts(tmp_path_factory.mktemp("ssh")) as hosts:
        hosts.add("a")
        yield hosts


class TestSshFleet(FleetContract):
    @pytest.fixture
    def fleet(self, network, tmp_path):
        access = Access(store=FolderStore(tmp_path), ssh_options=tuple(network.options))
        fleet = SshFleet([Host(host="a")], access, boot_timeout_s=60)
        yield fleet
        fleet.teardown()
        wait_until(lambda: not network.all[0].processes())


@pytest.fixture
def scene(monkeypatch, tmp_path):
    """One host on a clock of the test's own. The test decides how each session ends."""
    scene = SimpleNamespace(now=0.0, sessions=[])

    def dial(*_):
        scene.sessions.append(SimpleNamespace(end=None, has_served=False, is_connected=False))
        return scene.sessions[-1]

    monkeypatch.setattr("dispatcher.fleets.ssh.fleet.Session", dial)
    access = Access(store=FolderStore(tmp_path))
    scene.fleet = SshFleet([Host(host="a")], access, 600, now=lambda: scene.now)
    scene.fleet.launch(scene.fleet.pools[0], ["ssh-1"])
    return scene


def test_a_host_that_has_worked_is_tried_ever_less_often_until_boot_timeout(scene):
    fleet = scene.fleet
    vars(scene.sessions[0]).update(has_served=True, end=End("disconnected", "closed"))
    assert [(vm.state, vm.detail) for vm in fleet.observe()] == [(VmStatus.PREEMPTED, "a: closed")]
    fleet.delete(fleet.pools[0], ["ssh-1"])
    fleet.launch(fleet.pools[0], ["ssh-2"])
    tried_at = []
    for scene.now in range(1, 600):
        assert [vm.state for vm in fleet.observe()] == [VmStatus.QUEUED]
        if scene.sessions[-1].end is None:
            tried_at.append(scene.now)
            scene.sessions[-1].end = End(
                "refused" if scene.now == 7 else "disconnected", "no route"
            )
            fleet.observe()
    assert tried_at[:7] == [1, 3, 7, 15, 31, 61, 91]
    scene.now = 600
    with pytest.raises(FleetBroken, match="a: no route"):
        fleet.observe()


def test_a_host_that_refuses_to_go_on_is_not_waited_for(scene):
    vars(scene.sessions[0]).update(has_served=True, end=End("unfit", "its disk is full"))
    with pytest.raises(FleetBroken, match="a: its disk is full"):
        scene.fleet.observe()


def test_a_host_that_is_set_aside_loses_its_worker_and_waits_ten_minutes(scene):
    fleet, (pool,) = scene.fleet, scene.fleet.pools
    vars(scene.sessions[0]).update(has_served=True, is_connected=True)
    assert fleet.usable_hosts() == {"a"}
    fleet.set_aside("a", "it has no zstd")
    with pytest.raises(FleetBroken, match="a: it has no zstd"):
        fleet.observe()
    assert fleet.usable_hosts() == set()
    for scene.now, dialled in ((599, 1), (600, 2)):
        fleet.launch(pool, ["ssh-2"])
        assert len(scene.sessions) == dialled


def test_a_host_whose_libraries_are_still_being_fetched_delays_neither_tasks_nor_the_end(scene):
    killed = []
    vars(scene.sessions[0]).update(
        is_responsive=False, ask_to_stop=lambda: None, kill=lambda: killed.append(True)
    )
    scene.now = 61
    assert scene.fleet.usable_hosts() == set()
    assert (scene.fleet.teardown(), killed) == ((), [True])
