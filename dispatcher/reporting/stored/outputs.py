"""Copies a run's outputs, snapshots and Valgrind files into folders named by their axes."""

import contextlib
import filecmp
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from dispatcher.errors import UsageError
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Result
from dispatcher.store.manifest import read_manifest
from dispatcher.wording import counted, listed
from measurer.shared.results import Row
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.secret_files import keep_masks
from measurer.shared.stored.archives import Archive
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.snapshots import digest_of_file, files_in, take_repeats
from measurer.shared.tasks import digest_of

_MOST_CHARACTERS = 80
_AT_ONCE = 8
_KEPT = re.compile(
    r"(?P<attempt>attempts/[^/]+/[^/]+)/(?:outputs/(?P<output>.+)|(?P<report>instrument/.+))",
    re.DOTALL,
)

_Fetch = Callable[[Path], object]  # writes a file there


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
    if not (experiment.outputs or experiment.snapshot or experiment.instrument):
        raise UsageError(
            f"{experiment.experiment} kept no files\n  -> name them in `outputs`, and run it again"
        )
    if folder.resolve().is_relative_to(store.url):
        raise UsageError(f"{folder} is among the run's own files\n  -> choose another folder")
    results = {result.row.folder: result for result in read_results(store)}
    names = folder_names({pair for each in results.values() for pair in each.row.params.items()})
    sources: dict[Path, _Fetch] = {}
    states: dict[str, str] = {}

    def add(row: Row, name: str, fetch: _Fetch) -> None:
        # A bucket takes names that would lead out of the folder.
        if {"", ".", ".."}.isdisjoint(name.split("/")):
            sources[folder / _place_of(row, names) / name] = fetch
            states[row.trial] = row.state

    found = [kept for kept in map(_KEPT.fullmatch, store.list("attempts")) if kept]
    taken = {(kept["attempt"], kept["output"].split("/")[0]) for kept in found if kept["output"]}

    def beside_outputs(attempt: str | None, name: str) -> str:
        while (attempt, name.split("/")[0]) in taken:
            name = f"_{name}"
        return name

    with scratch_folder("outputs") as scratch:
        for attempt, result in results.items():
            for name, file in _snapshot_files(store, result, scratch):
                add(result.row, beside_outputs(attempt, name), partial(shutil.copyfile, file))
        for kept in found:
            if (attempt := kept["attempt"]) in results:
                name = kept["output"] or beside_outputs(attempt, kept["report"])
                add(results[attempt].row, name, partial(store.download, kept[0]))
        _copy_all(sources, folder)
    return Copied(len(sources), len(states), [*states.values()].count("failed"))


def _snapshot_files(store: Filestore, result: Result, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Unpack a trial's snapshots. A file that repeats another's content gets it from that one."""
    by_digest: dict[str, Path] = {}
    archives = result.snapshot_archives
    first = 0 if result.row.snapshots and result.row.snapshots[0].time_s == 0 else 1
    for number, archive in enumerate(archives, first):
        if archive is None:
            continue
        unpacked = scratch / digest_of(archive)
        _unpack(store, archive, unpacked)
        repeats, files = take_repeats(unpacked), files_in(unpacked)
        by_digest |= {repeats.get(n) or digest_of_file(file): file for n, file in files.items()}
        files |= {name: by_digest[each] for name, each in repeats.items() if each in by_digest}
        place = f"snapshot-{number:0{len(str(len(archives) - 1 + first))}}"
        yield from ((f"{place}/{name}", file) for name, file in files.items())


def _unpack(store: Filestore, path: str, folder: Path) -> None:
    store.download(path, packed := folder.with_suffix(".tar"))
    keep_masks(packed)  # the copies keep their asterisks, as outputs do
    with contextlib.closing(Archive(packed, path)) as archive:
        packed.unlink()
        for member in (each for each in archive.members if each.kind == stat.S_IFREG):
            target = Path(f"{folder}{member.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(archive.chunks(member))


def _copy_all(sources: Mapping[Path, _Fetch], folder: Path) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found_there = pool.map(partial(_obstacle, top=folder), sources.values(), sources)
        if obstacles := sorted({str(each) for each in found_there if each}):
            raise UsageError(
                f"{folder} has {counted(len(obstacles), 'file')} in the way, and nothing was "
                f"copied: {listed(obstacles, 3)}\n  -> move them, or choose another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        list(pool.map(_copy, sources.values(), sources))


def _place_of(row: Row, names: Mapping[tuple[str, str], str]) -> Path:
    trial = row.trial if row.parent else row.trial.partition("-")[2]  # in a suite, with its group
    axes = (names[pair] for pair in row.params.items())
    return Path(*axes, trial if row.state == "done" else f"{trial}-failed")


def _obstacle(fetch: _Fetch, target: Path, top: Path) -> Path | None:
    for above in (top / part for part in target.relative_to(top).parents[:-1]):
        if above.is_symlink() or (above.exists() and not above.is_dir()):
            return above
    if not os.path.lexists(target):
        return None
    if target.is_symlink() or not target.is_file():
        return target
    with tempfile.NamedTemporaryFile() as stored:
        fetch(Path(stored.name))
        return None if filecmp.cmp(stored.name, target, shallow=False) else target


def _copy(fetch: _Fetch, target: Path) -> None:
    """A copy that is cut short leaves no half file, which would be in the next one's way."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f".partial-{os.urandom(8).hex()}")
        try:
            fetch(unfinished)
            target.touch(exist_ok=False)  # two names may be one, where case is ignored
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
