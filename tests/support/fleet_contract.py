"""What the loop may assume of any fleet. Subclass it as `Test...`, with a `fleet` fixture."""

from dispatcher.fleets.protocol import FleetUnreachable, VmStatus
from tests.support.waiting import wait_until


class FleetContract:
    def settle(self, fleet, condition):
        """Let time pass until `condition()` holds. A fleet on a virtual clock overrides this."""
        wait_until(condition)

    def expect(self, fleet, names):
        """Wait until exactly these VMs are listed, all of them running."""

        def listed():
            try:
                states = sorted((vm.name, vm.state) for vm in fleet.observe())
            except FleetUnreachable:
                return False
            return states == [(name, VmStatus.RUNNING) for name in sorted(names)]

        self.settle(fleet, listed)

    def launch(self, fleet, *suffixes):
        names = [fleet.name_prefix + suffix for suffix in suffixes]
        fleet.launch(fleet.pools[0], names)
        return names

    def test_a_new_fleet_has_pools_and_no_vms(self, fleet):
        assert fleet.pools
        assert all(pool.slots >= 1 for pool in fleet.pools)
        self.expect(fleet, [])

    def test_vms_appear_under_the_names_and_pool_asked_for(self, fleet):
        self.expect(fleet, self.launch(fleet, "a", "0123456789-abcde"))
        assert {vm.pool for vm in fleet.observe()} == {fleet.pools[0]}

    def test_asking_again_makes_no_second_vm(self, fleet):
        self.launch(fleet, "a")
        self.expect(fleet, self.launch(fleet, "a"))
        self.expect(fleet, self.launch(fleet, "a", "b"))

    def test_deleting_removes_exactly_the_named_vms(self, fleet):
        first, second, third = names = self.launch(fleet, "a", "b", "c")
        self.expect(fleet, names)
        fleet.delete(fleet.pools[0], [second])
        fleet.delete(fleet.pools[0], [second])
        self.expect(fleet, [first, third])

    def test_a_missing_vm_counts_as_deleted(self, fleet):
        fleet.delete(fleet.pools[0], [fleet.name_prefix + "never"])
        self.expect(fleet, self.launch(fleet, "a"))

    def test_a_vm_can_be_withdrawn_before_it_exists(self, fleet):
        withdrawn, kept = self.launch(fleet, "a", "b")
        fleet.delete(fleet.pools[0], [withdrawn])
        self.expect(fleet, [kept])

    def test_an_unknown_vm_has_no_console(self, fleet):
        assert fleet.console(fleet.name_prefix + "never") == ""

    def test_teardown_leaves_nothing_and_can_be_repeated(self, fleet):
        self.expect(fleet, self.launch(fleet, "a", "b"))
        assert fleet.teardown() == ()
        assert fleet.observe() == ()
        assert fleet.teardown() == ()
