"""The system calls that Python's library lacks."""

import ctypes
import os
import signal
from collections.abc import Collection

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36

_SIGNAL_RECORD_BYTES = 128


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own."""
    _prctl(_PR_SET_CHILD_SUBREAPER)


def reclaim_proc_folder() -> None:
    """A change of user leaves `/proc/self` with root; this hands it to the new user."""
    _prctl(_PR_SET_DUMPABLE)


def _prctl(option: int) -> None:
    _checked(ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def signals_as_file(numbers: Collection[int]) -> int:
    """Block these signals, and return a `signalfd` that yields a record for each."""
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    library, mask = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(128)
    for number in numbers:
        library.sigaddset(mask, int(number))
    return _checked(library.signalfd(-1, mask, os.O_CLOEXEC))


def read_signals(file: int, most: int) -> list[int]:
    """Return the numbers of the signals that wait in a `signalfd`."""
    records = memoryview(os.read(file, most * _SIGNAL_RECORD_BYTES)).cast("I")
    return records[:: _SIGNAL_RECORD_BYTES // records.itemsize].tolist()


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
