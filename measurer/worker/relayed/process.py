"""What ssh starts: a worker that ends when its line does, and a parent that tidies up after it."""

import functools
import os
import sys
import time
from collections.abc import Callable

from msgspec.structs import replace

from measurer.control import sockets
from measurer.files.build_folders import remove_unused_builds
from measurer.processes.keeper import GRACE_S
from measurer.processes.lock_folder import lock_folder
from measurer.shared.relay import Pipes
from measurer.shared.results import Host
from measurer.shared.scratch import remove_abandoned_scratch
from measurer.worker.relayed.line import Line
from measurer.worker.relayed.store import RelayedStore

_FLUSH_S = 5.0


def run_relayed(host: Host, signalled: Callable[[], bool]) -> int:
    """Returns the exit status, in both processes."""
    incoming, outgoing = os.dup(0), os.dup(1)
    # Nothing that is printed by mistake can get into the line.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if worker := os.fork():
        os.close(incoming)
        os.close(outgoing)
        return _tidy_after(worker)
    pipes = Pipes(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))
    try:
        return _work(Line(pipes), host, signalled)
    except ConnectionError:
        return 1
    except Exception:  # noqa: BLE001 (the usual exit would wait for the thread that reads)
        sys.excepthook(*sys.exc_info())
        return 1
    finally:
        pipes.close(_FLUSH_S)


def _work(line: Line, host: Host, signalled: Callable[[], bool]) -> int:
    from measurer.worker.life import WorkerOptions, serve
    from measurer.worker.relayed.link import RelayedLink

    start = line.start.result()
    os.environb.update(start.secrets)
    settings = WorkerOptions(
        filestore=start.filestore,
        host=replace(host, name=start.name, machine=start.machine),
        cpus=start.cpus,
    )
    store, make_link = RelayedStore(line, start.filestore), functools.partial(RelayedLink, line)
    return serve(settings, store, make_link, lambda: line.must_stop or signalled())


def _tidy_after(worker: int) -> int:
    _remove_leftovers()  # as after a power cut
    status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    if status < 0:
        time.sleep(GRACE_S)  # its keepers are ending its trials
    _remove_leftovers()
    return 128 - status if status < 0 else status


def _remove_leftovers() -> None:
    remove_abandoned_scratch()
    remove_unused_builds()
    sockets.remove_stale(lock_folder())
