"""A daily schedule on the emulator, through the nights on which the clocks change."""

from datetime import datetime

import pytest

from tests.support.cli import dispatcher
from tests.support.cloud_lab import CLOUD, cloud_lab  # noqa: F401
from tests.support.emulator import emulator  # noqa: F401
from tests.support.waiting import wait_until

# Each time that a job fires, and the run that it must start.
SPRING = {
    "2027-03-28T03:00+02:00": "lab-20270328-0230",
    "2027-03-29T02:30+02:00": "lab-20270329-0230",
    "2027-03-29T03:00+02:00": None,
}
AUTUMN = {
    "2027-10-31T02:30+02:00": "lab-20271031-0230",
    "2027-10-31T02:30+01:00": None,
}


def fire(cloud, at):
    """Return once the VM that the job made has come and gone, so that no two overlap."""

    def vms_made():
        return sum(c.method == "compute.instances.insert" and c.status == 200 for c in cloud.calls)

    jobs, before = cloud.inventory(), vms_made()
    cloud.advance_clock(datetime.fromisoformat(at).timestamp() - 60 - cloud.now(), deliver=False)
    cloud.advance_clock(61)
    wait_until(lambda: vms_made() > before, what=f"a delivery at {at}")
    wait_until(lambda: cloud.inventory() == jobs, 120, what="the VM to go")


@pytest.mark.parametrize("deliveries", [SPRING, AUTUMN], ids=["spring", "autumn"])
def test_a_daily_run_happens_once_a_day(emulator, cloud_lab, deliveries):  # noqa: F811
    command = 'echo $EXPERIMENT >> "$SYNC/starts"'
    cloud_lab.write(command=command, schedule="30 2 * * *", timezone="Europe/Berlin", **CLOUD)
    dispatcher("schedule", "add", cloud_lab.file)
    expected = []
    for at, run in deliveries.items():
        fire(emulator, at)
        expected += [run] if run else []
        assert cloud_lab.lines() == expected, at
