import pytest

from dispatcher.config import Host
from dispatcher.fleets.ssh.fleet import SshFleet
from dispatcher.fleets.ssh.session import Access
from measurer.shared.filestore import FolderStore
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
