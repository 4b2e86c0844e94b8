"""Which files in a filestore are a run's own: how large they are, and removing just those."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from dispatcher.store.manifest import PATH, find_manifest
from dispatcher.store.versioned import Damaged
from measurer.shared.stored.filestore import Filestore, is_bucket

_ATTEMPT = r"attempts/[^/]+/\d+-[0-9a-f]+"
_FOLDERS = (
    rf"ledger|stops|removals|tracebacks|parting|refusals|notified|inputs|sources|slurm"
    rf"|attempts(/[^/]+)?|{_ATTEMPT}"
)
_OWN_FOLDER = re.compile(rf"{_FOLDERS}|{_ATTEMPT}/(outputs|instrument)(/.*)?", re.DOTALL)
_OWN_FILE = re.compile(
    r"(experiment|status|control|pins|briefing)\.json"
    r"|ledger/[\d-]+\.jsonl\.gz|removals/\d+|tracebacks/[0-9a-f]+\.txt"
    r"|attempts/sets-[^/]+/[0-9a-f]+\.jsonl\.gz"
    r"|(inputs|sources)/[0-9a-f]+\.tar"
    r"|slurm/[^/]+\.(log|password)"
    r"|(stops|parting|refusals|notified)/[^/]+\.json"
    rf"|{_ATTEMPT}/(stdout|stderr|profile\.json|(build|state|snapshot-\d+|checkpoint-\d+)\.tar)"
    rf"|{_ATTEMPT}/(origin|for-[0-9a-f]+)\.json"
    rf"|{_ATTEMPT}/(outputs|instrument)/.*"
    rf"|(({_FOLDERS})/)?\.partial-[0-9a-f]+",
    re.DOTALL,
)
_REPORT = "report.html"
_AT_ONCE = 16


def size_bytes(url: str) -> int:
    return sum(size or 0 for _, size in _files(url))


def is_own(path: str) -> bool:
    return bool(_OWN_FILE.fullmatch(path))


def remove_run(store: Filestore) -> list[str]:
    """Returns the paths that are not the run's, and stay. No link is followed or removed."""
    files = dict(_files(store.url))
    if PATH not in files:  # then nothing says that the others are ours
        return [*files]
    own = {path for path, size in files.items() if size is not None and is_own(path)}
    if files.get(_REPORT) is not None and _publishes_here(store):
        own.add(_REPORT)
    # If this is cut short, no result names a file that is gone, and it can be repeated.
    ledger, last = {path for path in own if path.startswith("ledger/")}, own & {PATH}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for paths in (ledger, own - ledger - last, last):
            list(pool.map(store.delete, sorted(paths)))
    if not is_bucket(store.url):
        _remove_empty_folders(store.url)
    return sorted(files.keys() - own)


def _files(url: str) -> Iterator[tuple[str, int | None]]:
    """With their sizes. What is no plain file has none."""
    if is_bucket(url):
        from measurer.shared.stored.bucket_store import BucketStore

        with contextlib.suppress(FileNotFoundError):
            yield from BucketStore(url).sizes()
        return
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(FileNotFoundError), os.scandir(f"{url}/{folder}") as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # a live run replaces files
                    found = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(found.st_mode):
                        waiting.append(f"{folder}{entry.name}/")
                    else:
                        size = found.st_size if stat.S_ISREG(found.st_mode) else None
                        yield folder + entry.name, size


def _publishes_here(store: Filestore) -> bool:
    with contextlib.suppress(Damaged):
        if manifest := find_manifest(store):
            experiment = manifest.experiment
            folder = (experiment.report_filestore or "").rstrip("/")
            return bool(folder) and folder == (experiment.experiment_filestore or "").rstrip("/")
    return False


def _remove_empty_folders(root: str) -> None:
    for folder, _, _ in os.walk(root, topdown=False):
        if folder == root or _OWN_FOLDER.fullmatch(os.path.relpath(folder, root)):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
