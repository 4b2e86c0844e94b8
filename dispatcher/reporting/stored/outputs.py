"""Copies the `outputs` that a run kept into folders that are named by their axes."""

import filecmp
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from dispatcher.errors import UsageError
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import read_manifest
from dispatcher.wording import counted, listed
from measurer.shared.filestore import Filestore
from measurer.shared.results import Row
from measurer.shared.tasks import digest_of

_MOST_CHARACTERS = 80
_AT_ONCE = 8


class Copied(NamedTuple):
    files: int
    trials: int
    failed_trials: int


def folder_names(pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """`AXIS=VALUE`, escaped as in a URL. They stay distinct where a file system ignores case."""
    plain = {(axis, value): f"{axis}={quote(value, safe='+,=')}" for axis, value in pairs}
    alike = Counter(name.lower() for name in plain.values())
    return {
        pair: name
        if len(name) <= _MOST_CHARACTERS and alike[name.lower()] == 1
        else f"{name[:_MOST_CHARACTERS]}@{digest_of(pair)}"
        for pair, name in plain.items()
    }


def copy_outputs(store: Filestore, folder: Path) -> Copied:
    """Nothing is copied if a file of other content is in the way."""
    experiment = read_manifest(store).experiment
    if not experiment.outputs:
        raise UsageError(
            f"{experiment.experiment} kept no files\n  -> name them in `outputs`, and run it again"
        )
    if folder.resolve().is_relative_to(store.url):
        raise UsageError(f"{folder} is among the run's own files\n  -> choose another folder")
    rows = {result.row.folder: result.row for result in read_results(store)}
    names = folder_names({pair for row in rows.values() for pair in row.params.items()})
    targets: dict[str, Path] = {}
    states: dict[str, str] = {}
    for path in store.list("attempts"):
        attempt, found, name = path.partition("/outputs/")
        # A bucket takes names that would lead out of the folder.
        if found and attempt in rows and {"", ".", ".."}.isdisjoint(name.split("/")):
            targets[path] = folder / _place_of(rows[attempt], names) / name
            states[attempt] = rows[attempt].state
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found_there = pool.map(lambda path: _obstacle(store, path, targets[path], folder), targets)
        if obstacles := sorted({str(each) for each in found_there if each}):
            raise UsageError(
                f"{folder} has {counted(len(obstacles), 'file')} in the way, and nothing was "
                f"copied: {listed(obstacles, 3)}\n  -> move them, or choose another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        list(pool.map(lambda path: _copy(store, path, targets[path]), targets))
    return Copied(len(targets), len(states), [*states.values()].count("failed"))


def _place_of(row: Row, names: Mapping[tuple[str, str], str]) -> Path:
    trial = row.trial if row.parent else str(row.repetition)
    axes = (names[pair] for pair in row.params.items())
    return Path(*axes, trial if row.state == "done" else f"{trial}-failed")


def _obstacle(store: Filestore, path: str, target: Path, top: Path) -> Path | None:
    for above in (top / part for part in target.relative_to(top).parents[:-1]):
        if above.is_symlink() or (above.exists() and not above.is_dir()):
            return above
    if not os.path.lexists(target):
        return None
    if target.is_symlink() or not target.is_file():
        return target
    with tempfile.NamedTemporaryFile() as stored:
        store.download(path, Path(stored.name))
        return None if filecmp.cmp(stored.name, target, shallow=False) else target


def _copy(store: Filestore, path: str, target: Path) -> None:
    """A copy that is cut short leaves no half file, which would be in the next one's way."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".partial-{os.urandom(8).hex()}")
        try:
            store.download(path, partial)
            target.touch(exist_ok=False)  # two names may be one, where case is ignored
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
