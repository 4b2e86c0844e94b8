"""Python's garbage collector, tuned for many short-lived objects that form no cycles."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """By default a tick's own objects bring on full collections, which take longer than a tick."""
    before = gc.get_threshold()
    gc.set_threshold(250_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def count_all_as_old() -> None:
    """Imports leave many objects and no garbage. Only a full collection will look at them now."""
    gc.freeze()
    gc.unfreeze()
