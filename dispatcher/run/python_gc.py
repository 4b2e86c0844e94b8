"""Python's garbage collector, tuned for many short-lived objects that form no cycles."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """By default a tick's own objects bring on full collections, which take longer than a tick."""
    before = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
