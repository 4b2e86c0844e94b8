"""The fleet of a cloud run: zonal managed instance groups, made when they are first needed."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from dispatcher.fleets.backend import tell_of_wait
from dispatcher.fleets.gce.cleanup.inventory import GROUP, Item, find
from dispatcher.fleets.gce.cleanup.reapers import arm_reaper
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.machines.blueprint import Blueprint
from dispatcher.fleets.gce.machines.hardware import OPTIONAL_FIELDS
from dispatcher.fleets.gce.machines.machine_types import pool_of
from dispatcher.fleets.gce.ownership import VmSpec
from dispatcher.fleets.gce.preflight import project_of
from dispatcher.fleets.gce.workers.group import CAPACITY, LISTING_PERIOD_S, Group, NotListedYet
from dispatcher.fleets.gce.workers.inspector import Inspector
from dispatcher.fleets.protocol import FleetUnreachable, PartlyListed, Vm
from dispatcher.planning.pools import Pool
from gcp.compute import Compute, Ref, last_part
from gcp.errors import CloudError, Kind
from gcp.retries import tolerating

# A request whose operation takes longer than this is made again.
_OPERATION_PATIENCE_S = 60.0
_DISCOVERY_PERIOD_S = 30.0
_CLOSING_PATIENCE_S = 25.0


class GceFleet:
    def __init__(
        self,
        blueprint: Blueprint,
        specs: Sequence[VmSpec],
        existing: Sequence[Item],
        *,
        own_vm: Ref | None = None,
        on_wait: Callable[[str], None] = tell_of_wait,
    ) -> None:
        """Adopts the groups among `existing`. Teardown spares `own_vm`, and tells `on_wait`."""
        experiment = blueprint.experiment
        self._blueprint, self._own_vm = blueprint, own_vm
        self._compute = Compute(project_of(experiment), patience_s=_OPERATION_PATIENCE_S)
        self._specs = {
            pool_of(experiment, zone, spec): spec
            for spec in specs
            for zone in experiment.cloud_compute_zone
            if (zone, spec.machine_type) not in blueprint.lacking
        }
        self._on_wait = on_wait
        self._zones = {*experiment.cloud_compute_zone}  # and those of adopted groups
        self._groups: dict[Ref, Group] = {}
        self._lock = threading.RLock()
        self._inspector = Inspector(self._compute, experiment.boot_timeout)
        self._closed = threading.Event()
        self._adopt(existing)
        for chore, period_s in (
            (self._inspector.look_for_preemptions, LISTING_PERIOD_S),
            (self._inspector.look_at_consoles, LISTING_PERIOD_S),
            (self._discover, _DISCOVERY_PERIOD_S),
        ):
            threading.Thread(target=self._repeat, args=[chore, period_s], daemon=True).start()

    @property
    def pools(self) -> Sequence[Pool]:
        return tuple(self._specs)

    @property
    def name_prefix(self) -> str:
        return f"{self._blueprint.mark.owner.stem}-w"

    def observe(self) -> tuple[Vm, ...]:
        listed: list[tuple[Vm, bool]] = []
        unlisted: dict[Pool, str] = {}
        with self._lock:
            for group in self._groups.values():
                try:
                    listed += ((vm, group.spec.spot) for vm in group.vms())
                except NotListedYet:
                    raise
                except FleetUnreachable as error:
                    unlisted[group.pool] = str(error)
        vms = self._inspector.refine(listed)
        if unlisted:
            raise PartlyListed(vms, unlisted)
        return vms

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        spec = self._specs[pool]
        with self._lock:
            known = set[str]().union(*(group.names() for group in self._groups.values()))
            waiting = [name for name in dict.fromkeys(names) if name not in known]
            for number in itertools.count():
                if not waiting or self._closed.is_set():
                    return
                ref = self._blueprint.group_ref(pool.zone, spec, number)
                group = self._groups.get(ref) or self._add_group(ref, spec, adopted=False)
                if (room := CAPACITY - len(group.names())) > 0:
                    group.launch(waiting[:room])
                    del waiting[:room]

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        with self._lock:
            for group in self._groups.values():
                if group.ref.zone == pool.zone and (members := group.names().intersection(names)):
                    group.delete(members)

    def console(self, name: str) -> str:
        return self._inspector.console(name)

    def close(self) -> None:
        """Make no more calls, and leave everything as it is."""
        with self._lock:
            self._closed.set()
            groups, self._groups = self._groups.values(), {}
        self._compute.abandon()
        for group in groups:
            group.close()
        # What a request under way creates must exist before anyone looks for what to remove.
        deadline = time.monotonic() + _CLOSING_PATIENCE_S
        for group in groups:
            group.join(deadline)

    def teardown(self) -> tuple[str, ...]:
        self.close()
        project, name = self._compute.project, self._blueprint.mark.name
        return remove_experiment(
            project, name, spare=self._own_vm, zones=self._zones, on_wait=self._on_wait
        ).left

    def _repeat(self, chore: Callable[[], None], period_s: float) -> None:
        while not self._closed.wait(period_s):
            # These only add to the listings, which report a lasting fault themselves.
            with contextlib.suppress(CloudError):
                chore()

    def _discover(self) -> None:
        """A dispatcher that we took over from may have made a group after we first looked."""
        self._adopt(find(self._compute, self._blueprint.mark.owner, GROUP).items)

    def _adopt(self, items: Sequence[Item]) -> None:
        for item in items:
            if item.ref and item.ref not in self._groups and item.mark and item.mark.spec:
                self._arm_reaper(item.ref)
                with self._lock:
                    if item.ref not in self._groups and not self._closed.is_set():
                        self._add_group(item.ref, item.mark.spec, adopted=True)

    def _add_group(self, ref: Ref, spec: VmSpec, *, adopted: bool) -> Group:
        pool = pool_of(self._blueprint.experiment, str(ref.zone), spec)
        self._zones.add(pool.zone)
        provide = partial(self._provide, ref, spec)
        self._groups[ref] = Group(self._compute, ref, pool, spec, provide=provide, adopted=adopted)
        return self._groups[ref]

    def _provide(self, group: Ref, spec: VmSpec, without: Sequence[str] = ()) -> None:
        """If Google refuses an optional field, try again without it."""
        try:
            self._make_group(group, spec, without)
        except CloudError as error:
            named = (field for field in OPTIONAL_FIELDS if field.lower() in str(error).lower())
            refused = [field for field in named if field not in without]
            if error.kind is not Kind.INVALID or not refused:
                raise
            self._provide(group, spec, [*without, *refused])

    def _make_group(self, group: Ref, spec: VmSpec, without: Sequence[str]) -> None:
        """Make the template, the reaper and then the group, or adopt whichever exist."""
        template, body = self._blueprint.template(str(group.zone), spec, without=without)
        with tolerating(Kind.EXISTS):
            self._compute.insert(template, body)
        self._arm_reaper(group)
        with tolerating(Kind.EXISTS):
            path = template.path(self._compute.project)
            self._compute.insert(group, self._blueprint.group(spec, path))
            return
        found = self._compute.get(group) or {}
        if last_part(found.get("instanceTemplate", "")) != template.name:
            self._compute.set_template(group, template)

    def _arm_reaper(self, group: Ref) -> None:
        if self._closed.is_set():
            raise CloudError(Kind.INVALID, "the fleet is closed")
        blueprint = self._blueprint
        arm_reaper(self._compute.project, group, blueprint.mark, blueprint.dispatcher_account)
