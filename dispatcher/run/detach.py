"""Hands a prepared launch to a process of its own. `python -m` on this module is that process."""

import subprocess
import sys
import threading

import msgspec

from dispatcher.config import written_secrets
from dispatcher.config.secret_values import in_shell
from dispatcher.run.complete import complete, start_remote
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest
from measurer.shared.stored.filestore import open_filestore
from measurer.shared.user_locale import users_environment


class _Handover(msgspec.Struct):
    filestore: str
    lock: int
    options: Options
    redis_password: str | None


def detach(launch: Launch) -> None:
    entry, folder = launch.backend.entry, launch.backend.folder
    if not launch.backend.needs_this_machine:
        try:
            return start_remote(launch, launch.backend)
        finally:
            folder.unlock()
    assert folder.descriptor is not None
    handover = _Handover(entry.filestore, folder.descriptor, launch.options, launch.redis_password)
    logs = registry.home() / "logs"
    logs.mkdir(exist_ok=True)
    with (logs / f"{entry.name}.log").open("wb") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=users_environment() | in_shell(launch.manifest.experiment),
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
    manifest = read_manifest(open_filestore(handover.filestore))
    written_secrets.remember(in_shell(manifest.experiment))
    backend = handover.options.backend(manifest.experiment)
    backend.folder.inherit(handover.lock)
    with stop_on_signals() as stop:
        complete(Launch(manifest, backend, handover.options, handover.redis_password), stop)


if __name__ == "__main__":
    _serve()
