"""The plan for the user's own hosts. They cost nothing, so all are used while work waits."""

from dispatcher.config import Host
from dispatcher.planning.planner import release
from dispatcher.planning.pools import MAIN, Pool
from dispatcher.planning.views import Action, AddVms, Plan, RunView, Undrain

SSH = "ssh"  # in place of a machine type


def pool_of(host: Host) -> Pool:
    """Only its worker can tell how many slots it has."""
    return Pool(zone=host.host, machine_type=SSH, lane=MAIN, slots=1, spot=False)


def plan_hosts(run: RunView) -> Plan:
    """A host that has not come up counts for nothing, so no other is ever let go in its favour."""
    idle = [vm for vm in run.vms if not vm.is_busy]
    waiting = sum(demand.tasks + demand.behind_builds for demand in run.demand.values())
    if run.paused:
        # A worker that stays keeps its inputs and builds, and holds no cores.
        needless = [vm for vm in idle if vm.is_booting or not waiting]
        return Plan(tuple(release(needless, "idle while the run is paused")), "paused")
    if not waiting:
        # An open comparison asks for its next block as soon as one ends.
        is_more_coming = run.builds or any(demand.later_s for demand in run.demand.values())
        reason = "nothing is waiting for a slot"
        return Plan(() if is_more_coming else tuple(release(idle, reason)), reason)
    reason = "trials are waiting"
    actions: list[Action] = [Undrain(vm.name, reason) for vm in run.vms if vm.is_leaving]
    serving = (vm for vm in run.vms if not (vm.is_booting or vm.pool.zone in run.barred_hosts))
    vacant = sum(max(0, vm.slots - len(vm.tasks)) for vm in serving)
    if waiting > vacant:
        used = {vm.pool for vm in run.vms}
        actions += (AddVms(view.pool, 1, reason) for view in run.pools if view.pool not in used)
    return Plan(tuple(actions), reason)
