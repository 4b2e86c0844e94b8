"""Loads only those parts of RQ and its Redis client that are used, in half the time.

Their `__init__.py` do nothing but gather names, from async and cluster clients, schedulers and
more. Here each of those files runs only once a name is wanted that the used parts do not have.
"""

import functools
import importlib
import importlib.util
import sys
from types import ModuleType

_USED_PARTS = {
    "redis": ("exceptions", "connection", "client"),
    "redis.asyncio": (),
    "rq": ("queue", "worker"),
}
_TELEMETRY = "opentelemetry.metrics"


def load_only_used_parts() -> None:
    """For a process that is all ours, before it imports either. One thread is to load them."""
    for name in _USED_PARTS:
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            package = sys.modules[name] = importlib.util.module_from_spec(spec)
            vars(package)["__getattr__"] = functools.partial(_find, package)


def _find(package: ModuleType, name: str) -> object:
    if importlib.util.find_spec(submodule := f"{package.__name__}.{name}"):
        return importlib.import_module(submodule)
    for part in _USED_PARTS[package.__name__]:
        names = vars(_import_without_telemetry(f"{package.__name__}.{part}"))
        if name in names:
            vars(package)[name] = names[name]
            return names[name]
    vars(package).pop("__getattr__", None)
    return getattr(importlib.reload(package), name)


def _import_without_telemetry(name: str) -> ModuleType:
    """The client would load OpenTelemetry just because Google's libraries have installed it."""
    if _TELEMETRY in sys.modules:
        return importlib.import_module(name)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules[_TELEMETRY]
