"""Measures stored snapshots and outputs with no dispatcher and no Redis."""

import sys
from pathlib import Path

import msgspec

from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.slot import Slot
from measurer.shared.causes import Cause
from measurer.shared.messages import Ended
from measurer.shared.recipe import Recipe
from measurer.shared.replays import BUILD_AGAIN
from measurer.shared.results import Host, Outcome
from measurer.shared.stored.filestore import open_filestore
from measurer.shared.tasks import MeasureTask


def measure_each_line(filestore: str, recipe_file: Path, host: Host) -> int:
    """Read one `MeasureTask` a line from standard input, and print one `Outcome` a line."""
    recipe = msgspec.json.decode(recipe_file.read_bytes(), type=Recipe)
    monitor = StateMonitor(host, cores_each=recipe.cores, cpus=None, most_slots=1)
    resources = Resources(open_filestore(filestore), None, None)
    slot = Slot(monitor, resources, secret=None)
    try:
        for line in sys.stdin.buffer:
            task = msgspec.json.decode(line, type=MeasureTask)
            event = slot.carry_out(slot.plan(recipe, task, task.id))
            slot.release_cores()
            if isinstance(event, Ended):
                outcome = event.outcome
            else:
                remedy = f"\n  -> {BUILD_AGAIN}" if event.damaged_build else ""
                reason = f"measure failed: {event.detail}{remedy}"
                outcome = Outcome(failure=reason, cause=Cause.MEASURE_LOST)
            sys.stdout.buffer.write(msgspec.json.encode(outcome) + b"\n")
            sys.stdout.buffer.flush()
    finally:
        resources.close()
    return 0
