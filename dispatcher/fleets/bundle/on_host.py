"""The script that a host's Python runs first. It may import only the standard library.

It describes the host, installs the bundle unless that is cached, and then becomes the worker. The
two sides take turns, so this process never reads input that is meant for the worker.
"""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import shutil
import signal
import site
import sys
import sysconfig
import time
from pathlib import Path

# A login shell may print anything, so our lines have a prefix.
PREFIX = "measure-worker-says:"
# A cut network gives no end of file, so an alarm ends this process after so long a silence.
PATIENCE_S = 120
_KEPT = 3
_NEW, _ABANDONED_AFTER_S = "new-", 24 * 3600
_LEAST_FREE_BYTES = 20 * 2**20
# The size of each file of a bundle. A worker holds a lock on it, which works on NFS too.
_CONTENTS = "contents.json"


def main() -> None:
    if problem := _problem():
        _say(unfit=problem)
        return
    _say(facts=_facts())
    if not (line := sys.stdin.buffer.readline()):
        return
    signal.alarm(0)
    request = json.loads(line)
    # Hosts that share a home folder may have different Pythons.
    key = repr((request["digest"], sys.executable, _site_folders()))
    cache = _cache()
    folder = cache / hashlib.sha256(key.encode()).hexdigest()[:24]
    try:
        if not _hold(folder):
            _say(wants=True)
            if not (archive := _receive()):
                return
            # Another run may have installed it meanwhile.
            if not _hold(folder):
                _install(archive, folder)
        _prune(cache)
    except OSError as error:
        _say(
            unfit=f"cannot keep the worker in {cache}: {error}\n"
            "  -> make room there, or set XDG_CACHE_HOME on the host to another folder"
        )
        return
    _say(ready=True)
    python = str(folder / "bin" / "python")
    os.execve(python, [python, "-P", "-m", *request["arguments"]], _login_environment())


def _say(**message: object) -> None:
    print(f"\n{PREFIX}{json.dumps(message)}", flush=True)


def _receive() -> bytes | None:
    signal.alarm(PATIENCE_S)
    size, archive = int(sys.stdin.buffer.readline() or 0), bytearray()
    while len(archive) < size and (piece := sys.stdin.buffer.read(min(size - len(archive), 2**16))):
        archive += piece
        signal.alarm(PATIENCE_S)
    signal.alarm(0)
    return bytes(archive) if len(archive) == size else None


def _problem() -> str | None:
    if (system := os.uname().sysname) != "Linux":
        return f"trials run only on Linux, and it runs {system}\n  -> remove it from `hosts`"
    if sys.implementation.name != "cpython":
        return f"{sys.executable} is not CPython\n  -> name a CPython in the host's `python`"
    if not shutil.which("bash"):
        return "it has no bash\n  -> install bash there"
    return None


def _facts() -> dict[str, object]:
    glibc = None
    with contextlib.suppress(ValueError, OSError, IndexError):
        version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
        glibc = [int(part) for part in version.split(".")[:2]]
    platform = {
        "version": sys.version_info[:3],
        "abi": f"cp{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}",
        "architecture": os.uname().machine,
        "glibc": glibc,
    }
    folders = (_cache(), Path(os.environ.get("TMPDIR") or "/tmp"), Path("/tmp"))
    return {
        "python": sys.executable,
        "platform": platform,
        "cores": {cpu: _core_of(cpu) for cpu in os.sched_getaffinity(0)},
        "load": os.getloadavg()[0],
        "has_valgrind": bool(shutil.which("valgrind")),
        "unusable_folders": sorted({str(each) for each in folders if not _is_usable(each)}),
    }


def _core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def _is_usable(folder: Path) -> bool:
    """Whether files can be made in it, and run there."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return False
    disk = os.statvfs(nearest)
    return not disk.f_flag & os.ST_NOEXEC and disk.f_bavail * disk.f_frsize >= _LEAST_FREE_BYTES


def _cache() -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(folder, "measure-worker").absolute()


def _login_environment() -> dict[bytes, bytes]:
    """As it was before Python set LC_CTYPE for itself, which trials must not inherit."""
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    return dict(entry.partition(b"=")[::2] for entry in entries if entry)


def _site_folders() -> list[str]:
    return [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()


def _hold(folder: Path) -> bool:
    """Keep a bundle from being pruned until the worker exits. False if it is missing or damaged."""
    try:
        descriptor = os.open(folder / _CONTENTS, os.O_RDONLY)
    except FileNotFoundError:
        return False
    with contextlib.suppress(OSError):  # some network file systems have no locks
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    # A power cut or a cleaner may have taken some of its files.
    with contextlib.suppress(FileNotFoundError, ValueError):
        sizes = json.loads((folder / _CONTENTS).read_bytes())
        if all((folder / name).stat().st_size == size for name, size in sizes.items()):
            os.utime(folder)
            os.set_inheritable(descriptor, True)
            return True
    os.close(descriptor)
    return False


def _install(archive: bytes, folder: Path) -> None:
    """It is a venv, so that every process that the worker starts finds its packages."""
    import tempfile
    import venv
    import zipfile

    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    new = Path(tempfile.mkdtemp(prefix=_NEW, dir=folder.parent))
    try:
        venv.create(new, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(new)}))
        zipfile.ZipFile(io.BytesIO(archive)).extractall(packages)
        # A `worker` class may import the host's own packages. Ours come first.
        lines = (f"import site; site.addsitedir({path!a})\n" for path in _site_folders())
        (packages / "host.pth").write_text("".join(lines))
        files = [new / "pyvenv.cfg", *(path for path in packages.rglob("*") if path.is_file())]
        sizes = {str(path.relative_to(new)): path.stat().st_size for path in files}
        (new / _CONTENTS).write_text(json.dumps(sizes))
        # Of runs that rename at once, one succeeds, and all use its folder.
        for _ in range(3):
            with contextlib.suppress(OSError):
                new.rename(folder)
            if _hold(folder):
                return
            _discard(folder)
        raise OSError(f"{folder} cannot be replaced")
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _prune(cache: Path) -> None:
    """Keep the bundles that were used last, and those that are in use."""
    with contextlib.suppress(OSError):  # another run is pruning too
        used_at = {path: path.stat().st_mtime for path in cache.iterdir()}
        # Hosts that share a home folder install side by side.
        new = {path for path in used_at if path.name.startswith(_NEW)}
        abandoned = [path for path in new if used_at[path] < time.time() - _ABANDONED_AFTER_S]
        for folder in sorted(used_at.keys() - new, key=used_at.__getitem__)[:-_KEPT] + abandoned:
            with contextlib.suppress(OSError), (folder / _CONTENTS).open("a") as contents:
                fcntl.flock(contents, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _discard(folder)


def _discard(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        old = folder.rename(folder.with_name(f"old-{os.urandom(8).hex()}"))
        shutil.rmtree(old, ignore_errors=True)


if __name__ == "__main__":
    main()
