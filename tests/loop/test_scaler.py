from dispatcher.planning.views import AddVms, Delete, Drain, Undrain
from tests.loop.parts import Parts
from tests.support.worlds import SPOT


def test_no_plan_passes_max_instances():
    parts = Parts(trials=100, max_instances=3)
    parts.carry_out(AddVms(SPOT, 2, ""), AddVms(SPOT, 2, ""))
    parts.carry_out(AddVms(SPOT, 2, ""))
    assert len(parts.vms.by_name) == 3


def test_no_plan_deletes_a_busy_vm():
    parts = Parts(trials=1, max_instances=2)
    busy, booting = parts.busy_vm(), parts.add()
    parts.carry_out(Drain(busy.name, ""), Delete(busy.name, ""), Delete(booting.name, ""))
    parts.tick()
    assert [name for verb, name in parts.fleet.asked if verb == "delete"] == [booting.name]
    parts.carry_out(Undrain(busy.name, ""))
    assert busy.state == "ready"
