"""Searches all that was stored for a value that should be nowhere."""

import base64
import contextlib
import gzip
import io
import os
import tarfile
import zlib
from pathlib import Path
from urllib.parse import quote

from gcp import scheduler


def traces(value, *folders, emulator=None):
    """Each place that holds the value, plain or encoded as in a URL or in base64.

    Archives are unpacked. Of an emulator: its buckets, consoles and VMs' disks, and every request
    but those that add a secret's version, which covers metadata and Scheduler jobs.
    """
    raw = value.encode()
    forms = {raw, quote(raw, safe="").encode()}
    forms |= {base64.b64encode(bytes(shift) + raw)[4:-4] for shift in range(3) if len(raw) > 11}
    places = [*_files(*folders)]
    if emulator:
        places += [*_files(emulator.data_dir), *_requests(emulator)]
    assert places, "there was nothing to search"
    return [
        name
        for place in places
        for name, content in _unpacked(*place)
        if any(form in content or form in os.fsencode(name) for form in forms)
    ]


def _files(*folders):
    for folder in folders:
        for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file():
                    yield str(path), path.read_bytes()


def _requests(emulator):
    for call in emulator.calls:
        if not (call.method or "").endswith("addVersion"):
            yield f"request {call.method}", repr(call).encode()
        if isinstance(call.body, dict) and "body" in call.body.get("httpTarget", ()):
            yield f"target of {call.method}", repr(scheduler.target_body(call.body)).encode()


def _unpacked(name, content):
    yield name, content
    if content.startswith(b"\x1f\x8b"):
        with contextlib.suppress(OSError, EOFError, zlib.error):
            yield from _unpacked(f"{name} (gzip)", gzip.decompress(content))
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                yield from _unpacked(f"{name}:{member.name}", tar.extractfile(member).read())
