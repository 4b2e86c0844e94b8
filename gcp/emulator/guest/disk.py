"""A VM's boot disk: a folder, laid out by the rules of Container-Optimized OS."""

import os
import posixpath
import tempfile
from pathlib import Path, PurePosixPath

_WRITABLE = ("/etc", "/home", "/mnt/disks", "/mnt/stateful_partition", "/run", "/tmp", "/var")
_LOST_ON_REBOOT = ("/etc", "/mnt/disks", "/run", "/tmp", "/var/lib/cloud")


class Disk:
    def __init__(self) -> None:
        # Sockets will be made inside, and their paths are limited to 108 bytes.
        parent = None if len(tempfile.gettempdir()) <= 24 else "/tmp"
        self._folder = tempfile.TemporaryDirectory(
            prefix="vm-", dir=parent, ignore_cleanup_errors=True
        )
        self.root = Path(self._folder.name)

    def locate(self, guest_path: str) -> Path:
        path = self.root / _normal(guest_path).lstrip("/")
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise PermissionError(f"{guest_path} leads outside the VM's disk")
        return path

    def locate_writable(self, guest_path: str) -> Path:
        if not _below(guest_path, _WRITABLE):
            raise PermissionError(f"{guest_path}: Read-only file system")
        return self.locate(guest_path)

    def mount(self) -> None:
        """Make the disk what it is at the start of a boot."""
        with tempfile.TemporaryDirectory(dir=self.root, ignore_cleanup_errors=True) as discarded:
            for number, lost in enumerate(map(self.locate, _LOST_ON_REBOOT)):
                if lost.exists():
                    lost.rename(os.path.join(discarded, str(number)))
        for guest_path in _WRITABLE:
            self.locate(guest_path).mkdir(parents=True, exist_ok=True)

    def destroy(self) -> None:
        self._folder.cleanup()


def _normal(guest_path: str) -> str:
    return posixpath.normpath("/" + guest_path.lstrip("/"))


def _below(guest_path: str, folders: tuple[str, ...]) -> bool:
    return any(map(PurePosixPath(_normal(guest_path)).is_relative_to, folders))
