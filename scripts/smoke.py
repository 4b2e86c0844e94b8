"""Tries the cloud path in a file's project: trials, a preemption, `stop`, and that nothing is left.

Run it with `make smoke FILE=first.yaml`. docs/cloud.md describes it.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from dispatcher import Run
from dispatcher.cli.output import show, tell
from dispatcher.config import Experiment, load_experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce import dispatcher_vm
from dispatcher.fleets.gce.accounts import accounts_of, own_accounts
from dispatcher.fleets.gce.cleanup.inventory import VM, Item, find, take_inventory
from dispatcher.fleets.gce.emulation import emulated_cloud
from dispatcher.fleets.gce.machines.images import OS_FAMILY, OS_PROJECT
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.store.manifest import read_manifest
from dispatcher.store.status import Status, read_status
from gcp import clients
from gcp.compute import Compute
from gcp.errors import CloudError, Kind
from gcp.retries import classified, persistently
from measurer.shared.stored.filestore import open_filestore

T = TypeVar("T")

NAME = "dispatcher-smoke"
DEADLINE_S = 1800
TAKEN_FROM_THE_FILE = (
    *("cloud_project", "cloud_compute_zone", "docker_registry", "experiment_filestore", "labels"),
    *("network", "subnetwork", "external_ip", "service_account", "dispatcher_service_account"),
)
SMALL_RUN = {
    "experiment": NAME,
    "command": "sleep 1",
    "trials": DEADLINE_S,  # so that there is still work when it is stopped
    "runner_machine_type": "e2-standard-2",
    "max_instances": 1,
    "deadline": f"{DEADLINE_S}s",
    "budget_usd": 0.5,
    # Generous prices, so that the budget holds in a region whose prices we do not know.
    "prices": {"spot": 0.2, "standard": 0.2, "dispatcher": 0.1},
}
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

PAGE = Path(__file__).parent.parent / "docs" / "google-behaviour.md"
# Each is the start of a row in the page's table of unconfirmed assumptions.
ASSUMPTIONS = {
    "pull": "After `network-online.target`",
    "same name": "Creating a second VM with the same name",
    "request id": "A repeated `requestId`",
    "record": "A preemption's operation is listed",
    "quick": "`deleteInstances` and `createInstances` finish",
    "roles": "The [roles that we list]",
}


class Smoke:
    def __init__(self, experiment: Experiment, folder: Path) -> None:
        self.seen: dict[str, tuple[bool, str]] = {}  # whether an assumption held, and the evidence
        self._experiment, self._file = experiment, folder / "smoke.json"
        self._compute = Compute(str(experiment.cloud_project))
        self._store = open_filestore(f"{experiment.experiment_filestore}/{NAME}")
        self._began_at = time.time()
        keys = {key: getattr(experiment, key) for key in TAKEN_FROM_THE_FILE}
        if not experiment.docker_registry:
            keys["docker_registry"] = str(experiment.image).rpartition("/")[0]
        given = {key: value for key, value in keys.items() if value not in (None, {})}
        self._file.write_text(json.dumps(given | SMALL_RUN))

    def prepare(self) -> None:
        """This starts nothing, so a failure here needs no clean-up."""
        if left := self.leftovers():
            raise DispatcherError(f"another smoke test may be running:\n  {self._describe(left)}")
        if not clients.endpoint():  # the emulator has every image
            _dispatcher("image", self._file)
        _dispatcher("doctor", self._file)

    def exercise(self) -> None:
        self._began_at = time.time()  # building the images may have taken long
        _dispatcher("run", self._file, "--restart", "--detach")
        self._await("three trials", lambda status: status.trials.done >= 3)
        self.seen["pull"] = True, "both VMs started their containers"
        vms = find(self._compute, Owner(NAME), VM).items
        self._try_a_taken_name(next(vm for vm in vms if vm.is_dispatcher_vm))
        worker = self._await("a running worker", lambda _: self._running_worker())
        self._preempt(worker)
        done = self._await("a new VM", lambda status: _after_replacing(status, worker)).trials.done
        self._await("trials on the new VM", lambda status: status.trials.done >= done + 3)
        self._time_operations(worker)

    def stop(self) -> None:
        """Stop the run whatever state it is in, and ask Google what is left."""
        with contextlib.suppress(DispatcherError):
            _dispatcher("stop", NAME, "--project", self._compute.project, is_shielded=True)
        if left := self.leftovers():
            raise DispatcherError(f"these may still be billed:\n  {self._describe(left)}")
        show("Nothing is left in the project but the images and the results.")

    def check_results(self) -> None:
        rows, status = Run(NAME).results(), read_status(self._store)
        trials = {row["repetition"] for row in rows if row["state"] == "done"}
        if not status or not len(rows) == len(trials) == status.trials.done:
            raise DispatcherError(f"{len(rows)} results do not match {len(trials)} finished trials")
        spent = status.estimated_spend_usd or 0
        show(f"{len(rows)} trials each counted once, for an estimated ${spent:.4f}.")
        if accounts_of(self._compute, self._experiment) == own_accounts(self._compute.project):
            self.seen["roles"] = True, "the run used the accounts of the set-up script"

    def leftovers(self) -> list[str]:
        found = take_inventory(self._compute, Owner(NAME))
        return [*map(str, found.items), *found.gaps]

    def _describe(self, left: list[str]) -> str:
        remedy = f"-> `dispatcher stop {NAME} --project {self._compute.project}` removes them"
        return "\n  ".join([*left, remedy])

    def _await(self, what: str, reached: Callable[[Status], T | None]) -> T:
        tell(f"Waiting for {what}.")
        manifest = read_manifest(self._store)
        while time.time() < self._began_at + DEADLINE_S:
            status = read_status(self._store)
            if status and status.has_ended:
                raise DispatcherError(f"the run ended before {what}: {status.reason}")
            if trouble := dispatcher_vm.trouble(manifest):
                raise DispatcherError(trouble)
            if status and status.trials.failed:
                raise DispatcherError(f"a trial failed: {status.first_failure}")
            if status and (found := reached(status)):
                return found
            time.sleep(1)
        raise DispatcherError(f"the deadline passed before {what}")

    def _running_worker(self) -> Item | None:
        vms = find(self._compute, Owner(NAME), VM).items
        running = (vm for vm in vms if vm.resource["status"] == "RUNNING")
        return next((vm for vm in running if not vm.is_dispatcher_vm), None)

    def _try_a_taken_name(self, vm: Item) -> None:
        """The copy has the run's label, so `stop` would remove it if Google made it."""
        assert vm.ref is not None
        image = self._compute.newest_image(OS_PROJECT, OS_FAMILY)
        body = {key: vm.resource[key] for key in ("machineType", "labels")} | {
            "disks": [
                {"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": image}}
            ],
            "networkInterfaces": [
                {"subnetwork": vm.resource["networkInterfaces"][0]["subnetwork"]}
            ],
            "shieldedInstanceConfig": {"enableSecureBoot": True},
        }
        try:
            self._compute.insert(vm.ref, body)
            self.seen["same name"] = False, "Google accepted the request"
        except CloudError as error:
            if error.kind is Kind.EXISTS:
                self.seen["same name"] = "(HTTP 409)" in str(error), str(error)

    def _preempt(self, vm: Item) -> None:
        assert vm.ref is not None
        ref, zone = vm.ref, str(vm.ref.zone)
        send = clients.compute_client("InstancesClient").simulate_maintenance_event_unary
        request = {"project": self._compute.project, "zone": zone, "instance": vm.name}
        request["request_id"] = str(uuid.uuid4())
        first = persistently(lambda: send(request=request, timeout=60))
        try:
            again = persistently(lambda: send(request=request, timeout=60)).name
            self.seen["request id"] = again == first.name, f"{first.name}, then {again}"
        except CloudError as error:
            if not error.transient:
                self.seen["request id"] = False, str(error)

        def is_off(_: Status) -> bool:
            return (self._compute.get(ref) or {}).get("status") in (None, "TERMINATED")

        self._await(f"Google to preempt {vm.name}", is_off)
        stopped_at = time.monotonic()
        while not (is_listed := vm.resource["id"] in self._compute.preempted(zone)):
            if time.monotonic() > stopped_at + 10:
                break
            time.sleep(2)
        waited = f"{time.monotonic() - stopped_at:.0f} s after the VM was seen to be off"
        self.seen["record"] = is_listed, f"{'listed' if is_listed else 'not listed'} {waited}"

    def _time_operations(self, vm: Item) -> None:
        assert vm.ref is not None
        request = {"project": self._compute.project, "zone": vm.ref.zone}
        request["filter"] = f"targetLink eq .*/instanceGroupManagers/{Owner(NAME).stem}-.*"
        with classified():
            operations = [*clients.compute_client("ZoneOperationsClient").list(request=request)]
        took: dict[str, float] = {}
        for each in operations:
            verb = each.operation_type.rpartition(".")[2]
            began = datetime.fromisoformat(each.insert_time).timestamp()
            if verb in ("createInstances", "deleteInstances") and began >= self._began_at:
                ended = each.end_time and datetime.fromisoformat(each.end_time).timestamp()
                took_s = (ended or time.time()) - began
                if ended or took_s > 15:
                    took[verb] = max(took.get(verb, 0), took_s)
        if len(took) == 2 or max(took.values(), default=0) > 15:
            self.seen["quick"] = (
                max(took.values()) <= 15,
                f"the slowest took {max(took.values()):.1f} s",
            )


def _after_replacing(status: Status, lost: Item) -> Status | None:
    working = {instance.name for instance in status.instances if instance.running}
    return status if working and lost.name not in working else None


def _dispatcher(*words: object, is_shielded: bool = False) -> None:
    """A shielded command does not get the terminal's Ctrl-C."""
    command = [sys.executable, "-P", "-m", "dispatcher", *map(str, words)]
    if status := subprocess.run(command, start_new_session=is_shielded, check=False).returncode:
        raise DispatcherError(f"`dispatcher {words[0]}` exited with {status}")


def unconfirmed_assumptions() -> list[str]:
    section = PAGE.read_text().partition("## Unconfirmed")[2].partition("\n## ")[0]
    return re.findall(r"^\| (.*?) \|", section, re.M)[1:]


def report(seen: dict[str, tuple[bool, str]], *, is_emulated: bool) -> None:
    rows = unconfirmed_assumptions()
    words = ("emulator differs", "emulator agrees") if is_emulated else ("refuted", "confirmed")
    show("\n| Result | Assumption | What was seen |\n|---|---|---|")
    for key, (held, evidence) in seen.items():
        text = next(row for row in rows if row.startswith(ASSUMPTIONS[key]))
        show(f"| {words[held]} | {text} | {evidence} |")
    show(f"\nThe other {len(rows) - len(seen)} assumptions in docs/{PAGE.name} were not tried.")
    if is_emulated:
        show("This ran against the emulator, so it says nothing about Google.")


def attempt(step: Callable[[], None]) -> bool:
    try:
        step()
    except (DispatcherError, CloudError, OSError) as error:
        tell(f"The smoke test failed: {error}")
    except KeyboardInterrupt:
        tell("The smoke test was interrupted.")
    else:
        return True
    return False


def run(smoke: Smoke) -> bool:
    def interrupt(*_: object) -> None:
        ignore_signals()
        raise KeyboardInterrupt

    def ignore_signals() -> None:
        for number in ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    for number in ENDING_SIGNALS:
        signal.signal(number, interrupt)
    if not attempt(smoke.prepare):
        return False
    try:
        has_run = attempt(smoke.exercise)
    finally:
        ignore_signals()
        is_clean = attempt(smoke.stop)
    has_passed = has_run and is_clean and attempt(smoke.check_results)
    report(smoke.seen, is_emulated=clients.endpoint() is not None)
    return has_passed and all(held for held, _ in smoke.seen.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="an experiment file with the cloud keys")
    parser.add_argument("--emulate", action="store_true", help="use an emulator, not Google")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="smoke-")))
        os.environ["DISPATCHER_HOME"] = str(folder / "home")
        try:
            experiment = load_experiment(options.file).experiment
        except DispatcherError as error:
            parser.error(str(error))
        if experiment.local_experiment:
            parser.error(f"{options.file} runs on this machine: add the cloud keys")
        if options.emulate:
            stack.enter_context(emulated_cloud(folder / "cloud"))
        return 0 if run(Smoke(experiment, folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
