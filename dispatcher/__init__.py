"""Run thousands of trustworthy trials from one YAML file, on one box or on Compute Engine.

The names in `__all__` are the public interface. Every other module is private.
"""

from typing import TYPE_CHECKING, Any

from dispatcher.errors import ConfigError, DispatcherError, UsageError
from dispatcher.package import __version__ as __version__

if TYPE_CHECKING:
    from dispatcher.api import Run, Worker, schedule_loop, start, stop_experiment

__all__ = [
    "ConfigError",
    "DispatcherError",
    "Run",
    "UsageError",
    "Worker",
    "schedule_loop",
    "start",
    "stop_experiment",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dispatcher --help` stays quick.
    if name in __all__:
        from dispatcher import api

        return getattr(api, name)
    raise AttributeError(f"module 'dispatcher' has no attribute {name!r}")
