"""One run's Slurm jobs as a fleet. Slurm may answer slowly, so a thread does all the asking."""

import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from dispatcher.fleets.protocol import (
    FleetBroken,
    FleetUnreachable,
    Obstacle,
    PartlyListed,
    Vm,
    VmStatus,
)
from dispatcher.fleets.slurm import commands, jobs
from dispatcher.fleets.slurm.cleanup import Canceller, remove_jobs
from dispatcher.fleets.slurm.commands import Job, Refused
from dispatcher.planning.pools import Pool

# The controller is shared by everyone, so listings slow down while nothing changes.
_LEAST_GAP_S, _LONGEST_GAP_S = 1.0, 10.0
_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD")
_FAILED = ("FAILED", "OUT_OF_MEMORY", "BOOT_FAIL")
# In the name of each limit on how many jobs a user, an account or a QOS may submit.
_SUBMIT_LIMIT = "MaxSubmit"


class SlurmFleet:
    def __init__(
        self,
        filestore: str,
        pool: Pool,
        requests: list[str],
        environment: Mapping[str, str],
        password_file: str = "",
    ) -> None:
        self.pools = (pool,)
        self.name_prefix = jobs.name_prefix(filestore)
        self._filestore, self._requests, self._environment = filestore, requests, environment
        self._lock = threading.Lock()
        self._vms: dict[str, Vm] = {}
        self._unsent: dict[str, None] = {}
        self._deleted: set[str] = set()
        self._trouble: Exception | None = FleetUnreachable("Slurm has not been asked yet")
        self._wake, self._is_closed = threading.Event(), False
        Path(filestore, jobs.FOLDER).mkdir(parents=True, exist_ok=True)
        self._canceller = Canceller(self.name_prefix, password_file)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def observe(self) -> tuple[Vm, ...]:
        with self._lock:
            if self._trouble:
                raise self._trouble.with_traceback(None)
            return tuple(self._vms.values())

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        with self._lock:
            for name in names:
                if name not in self._vms and name not in self._deleted:
                    self._vms[name] = Vm(name, pool, VmStatus.QUEUED, detail="being submitted")
                    self._unsent[name] = None
        self._wake.set()

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        with self._lock:
            self._deleted.update(names)
        self._wake.set()

    def console(self, name: str) -> str:
        return jobs.console_of(name, self._filestore)

    def teardown(self) -> tuple[str, ...]:
        self.close()
        left = remove_jobs(self.name_prefix).left
        if not left:
            self._vms, self._trouble = {}, None
            shutil.rmtree(Path(self._filestore, jobs.FOLDER), ignore_errors=True)
        return left

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        self._thread.join()
        self._canceller.dismiss()

    def _serve(self) -> None:
        gap_s = _LEAST_GAP_S
        while not self._is_closed:
            self._wake.clear()
            before = dict(self._vms)
            try:
                self._take_in(commands.list_jobs(self.name_prefix))
                self._submit_all()
            except FleetUnreachable as error:
                self._trouble = PartlyListed((), {self.pools[0]: str(error)})
            except Exception as error:  # noqa: BLE001 (`observe` raises it in the loop's thread)
                self._trouble = error
                return
            rested_at = time.monotonic() + _LEAST_GAP_S / 4
            is_news = self._wake.wait(gap_s) or self._vms != before
            gap_s = _LEAST_GAP_S if is_news else min(1.5 * gap_s, _LONGEST_GAP_S)
            time.sleep(0 if self._is_closed else max(0.0, rested_at - time.monotonic()))

    def _take_in(self, listing: list[Job]) -> None:
        listed: dict[str, Job] = {}
        # A submission that timed out may have got through after it was repeated.
        for job in sorted(listing, key=lambda job: (job.has_ended, int(job.id))):
            listed.setdefault(job.name, job)
        with self._lock:
            deleted, known = set(self._deleted), set(self._vms)
        vms = {
            name: self._as_vm(job, is_deleted=name in deleted)
            for name, job in listed.items()
            if not job.has_ended or name in known - deleted
        }
        with self._lock:
            self._unsent = {n: None for n in self._unsent if n not in listed and n not in deleted}
            refused = (n for n, vm in self._vms.items() if vm.obstacle and n not in deleted)
            self._vms = {name: self._vms[name] for name in (*self._unsent, *refused)} | vms
            self._trouble = None
        living = (job for job in listing if not job.has_ended and job.state != "COMPLETING")
        commands.cancel([j for j in living if j.name in deleted or j is not listed[j.name]])

    def _as_vm(self, job: Job, *, is_deleted: bool) -> Vm:
        state, detail = VmStatus.RUNNING, ""
        if is_deleted:
            state = VmStatus.DELETING
        elif job.state in _WAITING:
            state, detail = VmStatus.QUEUED, job.reason.replace("None", "not scheduled yet")
        elif job.state in _FAILED:
            state, detail = VmStatus.STOPPED, jobs.why_failed(job, self._filestore)
        elif job.has_ended:
            state, detail = VmStatus.PREEMPTED, f"its Slurm job ended ({job.state})"
        return Vm(job.name, self.pools[0], state, detail=detail, id=job.id)

    def _submit_all(self) -> None:
        """Call this only after a listing, which shows those that were submitted before."""
        with self._lock:
            names = list(self._unsent)
        for name in names:
            if self._is_closed:
                return
            try:
                script = jobs.script(name, self._filestore, self.pools[0].lane)
                commands.call(jobs.sbatch(name, self._requests), script, self._environment)
            except Refused as error:
                self._note_refusal(name, str(error))
            with self._lock:
                del self._unsent[name]

    def _note_refusal(self, name: str, said: str) -> None:
        """A limit on the number of jobs only slows a run that has some already."""
        with self._lock:
            others = (vm for vm in self._vms.values() if vm.name not in self._unsent)
            if _SUBMIT_LIMIT not in said or all(vm.obstacle for vm in others):
                raise FleetBroken(
                    f"Slurm refused a job:\n{said}\n  -> change `slurm` in the file, and run again"
                )
            detail = said.partition("\n")[0]
            self._vms[name] = Vm(name, self.pools[0], VmStatus.PENDING, Obstacle.QUOTA, detail)
