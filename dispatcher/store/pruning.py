"""Removes what only an unfinished trial needs: its checkpoints, and the copies of its `STATE`."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from dispatcher.config import Experiment
from measurer.shared.stored.filestore import Filestore

# Each captures the trial's id.
_PASSING = re.compile(
    r"attempts/([^/]+)/[^/]+/checkpoint-\d+\.tar"
    r"|attempts/measure-([^/]+)-\d+-[0-9a-f]+-\d+/[^/]+/state\.tar"
    r"|attempts/remeasure-([^/]+)/[^/]+/state\.tar"
)
_AT_ONCE = 16


def prune(store: Filestore, experiment: Experiment, has_ended: Callable[[str], bool]) -> None:
    """`has_ended` must answer from what the ledger has stored."""
    if experiment.snapshot or experiment.checkpoint:
        found = filter(None, map(_PASSING.fullmatch, store.list("attempts")))
        needless = [match[0] for match in found if has_ended(match[match.lastindex or 0])]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(store.delete, needless))
