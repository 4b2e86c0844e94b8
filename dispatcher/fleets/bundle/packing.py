"""The bundle: the worker and its libraries, as the files of a `site-packages` folder."""

import functools
import hashlib
import io
import threading
import zipfile
from importlib import resources
from pathlib import Path

from dispatcher.fleets.bundle.facts import Platform
from dispatcher.fleets.bundle.packages import library_files
from dispatcher.package import __version__

_bundles: dict[Platform, "Bundle"] = {}
_locks: dict[Platform, threading.Lock] = {}


class Bundle:
    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = dict(sorted(files.items()))
        self._packing = threading.Lock()
        digest = hashlib.sha256()
        for name, content in self._files.items():
            digest.update(f"{name}\0{len(content)}\0".encode() + content)
        self.digest = digest.hexdigest()

    def archive(self) -> bytes:
        """A zip file. It is made only when a host lacks the bundle."""
        with self._packing:
            return self._zipped

    @functools.cached_property
    def _zipped(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for name, content in self._files.items():
                archive.writestr(name, content)
        return buffer.getvalue()


def bundle_for(platform: Platform) -> Bundle:
    """Hosts of one platform share the work, and a download for one platform delays no other."""
    with _locks.setdefault(platform, threading.Lock()):
        if platform not in _bundles:
            _bundles[platform] = Bundle(_worker_files() | library_files(platform))
        return _bundles[platform]


@functools.cache
def _worker_files() -> dict[str, bytes]:
    """Read once, so that all hosts of a run get the same worker."""
    package = Path(str(resources.files("measurer")))
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    files = {str(p.relative_to(package.parent)): p.read_bytes() for p in paths if p.is_file()}
    about = f"Metadata-Version: 2.1\nName: measure-dispatcher\nVersion: {__version__}\n"
    return files | {f"measure_dispatcher-{__version__}.dist-info/METADATA": about.encode()}
