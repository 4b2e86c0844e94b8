"""Experiments for the emulator, and the ways in which tests start them."""

import yaml

from dispatcher.config import load_experiment
from dispatcher.fleets.gce.site import cloud_site
from dispatcher.fleets.protocol import FleetUnreachable
from dispatcher.store.prepare import prepare
from dispatcher.store.status import read_status
from measurer.shared.stored.filestore import FolderStore, open_filestore
from tests.support.waiting import wait_until

PROJECT = "lab-project"
BUCKET = "lab-bucket"
FILESTORE = f"gs://{BUCKET}/runs"
ZONE_A, ZONE_B = "us-central1-a", "us-central1-b"


def experiment_file(folder, name="exp", **keys):
    defaults = {
        "experiment": name,
        "command": "true",
        "cloud_project": PROJECT,
        "cloud_compute_zone": ZONE_A,
        "docker_registry": f"us-central1-docker.pkg.dev/{PROJECT}/tools",
        "experiment_filestore": FILESTORE,
        "runner_machine_type": "n2d-standard-2",
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({k: v for k, v in (defaults | keys).items() if v is not None}))
    return path


def prepared(folder, name="exp", **keys):
    loaded = load_experiment(experiment_file(folder, name, **keys))
    store = open_filestore(f"{loaded.experiment.experiment_filestore}/{name}")
    return prepare(loaded, store), store


def open_site(folder, name="exp", *, redis_password=None, **keys):
    manifest, store = prepared(folder, name, **keys)
    return cloud_site(manifest, store, redis_password=redis_password)


def seen(fleet):
    """The fleet's VMs by name, once it can be observed."""

    def observed():
        try:
            return [{vm.name: vm for vm in fleet.observe()}]
        except FleetUnreachable:
            return None

    return wait_until(observed)[0]


def launch(fleet, count, *, pool=0, first=0):
    names = [f"{fleet.name_prefix}-{number}" for number in range(first, first + count)]
    fleet.launch(fleet.pools[pool], names)
    return names


def launch_running(fleet, count, **where):
    names = launch(fleet, count, **where)
    wait_until(lambda: (vms := seen(fleet)) and all(vms[n].state == "running" for n in names))
    return names


def calls(emulator, suffix):
    return [call for call in emulator.calls if call.method and call.method.endswith(suffix)]


def kinds(emulator):
    return sorted(item.partition("/")[0] for item in emulator.inventory())


def workers(emulator):
    return [vm for vm in emulator.vms() if vm.group]


def files_of(emulator, name="exp"):
    """Read behind the emulator's back, so that no injected fault hits the test itself."""
    return FolderStore(emulator.bucket_folder(BUCKET) / "runs" / name)


def status_of(emulator, name="exp"):
    return read_status(files_of(emulator, name))


def await_trials(emulator, name="exp", **counts):
    def reached():
        status = status_of(emulator, name)
        assert not (status and status.has_ended), status
        return status and all(getattr(status.trials, key) >= n for key, n in counts.items())

    wait_until(reached, 120, what=f"trials {counts}")


class Gate:
    """Trials note that they began, and then wait to be let through. Emulated VMs share our disk."""

    def __init__(self, folder):
        self._folder = folder
        (folder / "began").touch()
        self.keys = {
            "command": 'echo $TRIAL_ID >> "$GATE/began"; '
            'until [ -e "$GATE/open" -o -e "$GATE/open-$TRIAL_REPETITION" ]; do sleep 0.2; done',
            "env": {"GATE": str(folder)},
            "expected_duration": "1h",  # so that each trial is worth a VM
        }

    def began(self):
        return (self._folder / "began").read_text().split()

    def open(self, repetition=None):
        (self._folder / ("open" if repetition is None else f"open-{repetition}")).touch()
