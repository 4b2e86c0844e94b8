"""Turns Ctrl-C and its kin into a request, so that a teardown is never cut off halfway."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def stop_on_signals(
    on_signal: Callable[[], None] = lambda: None, *, only_ctrl_c: bool = False
) -> Iterator[threading.Event]:
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    first = threading.Lock()

    def announce() -> None:
        stop.set()
        on_signal()

    def handle(*_: object) -> None:
        # In a thread and only once: the interrupted code may hold the event's lock, be in the
        # middle of printing, or be this very handler.
        if first.acquire(blocking=False):
            threading.Thread(target=announce).start()

    # A signal that was ignored, as under nohup, stays ignored; but Ctrl-C always works.
    numbers = [signal.SIGINT] + [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is not signal.SIG_IGN and not only_ctrl_c
    ]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
