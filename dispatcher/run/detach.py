"""Hands a prepared launch to a process of its own. `python -m` on this module is that process."""

import subprocess
import sys
import threading
from pathlib import Path

import msgspec

from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options, see_through, start_vm
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest
from dispatcher.store.run_folder import RunFolder


class _Handover(msgspec.Struct):
    entry: registry.Entry
    lock: int
    emulate: bool
    here: bool
    profile: str | None
    redis_password: str | None


def detach(launch: Launch) -> None:
    folder, options = launch.folder, launch.options
    if not launch.needs_a_process_here:
        try:
            return start_vm(launch)
        finally:
            folder.unlock()
    assert folder.descriptor is not None
    profile = str(options.profile.absolute()) if options.profile else None
    handover = _Handover(
        launch.entry,
        folder.descriptor,
        options.emulate,
        options.here,
        profile,
        launch.redis_password,
    )
    logs = registry.home() / "logs"
    logs.mkdir(exist_ok=True)
    with (logs / f"{launch.entry.name}.log").open("wb") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[folder.descriptor],
            start_new_session=True,
        )
    assert child.stdin is not None
    with child.stdin:
        child.stdin.write(msgspec.json.encode(handover))
    folder.let_go()
    threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie in a long program
    return None


def _serve() -> None:
    handover = msgspec.json.decode(sys.stdin.buffer.read(), type=_Handover)
    store, folder = handover.entry.open(), RunFolder(handover.entry.filestore)
    folder.descriptor = handover.lock
    manifest = read_manifest(store)
    options = Options(
        emulate=handover.emulate,
        here=handover.here,
        cpus=None if manifest.cpus is None else frozenset(manifest.cpus),
        profile=Path(handover.profile) if handover.profile else None,
    )
    launch = Launch(manifest, handover.entry, options, handover.redis_password, folder)
    with stop_on_signals() as stop:
        see_through(launch, stop)


if __name__ == "__main__":
    _serve()
