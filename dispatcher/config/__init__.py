"""Experiment files: reading them, and what they resolve to."""

from importlib import import_module
from typing import TYPE_CHECKING

from dispatcher.config.cells import Cells
from dispatcher.config.forms.own_machines import Host, Slurm
from dispatcher.config.model import BuildStep, CellSettings, Experiment, Prices
from dispatcher.config.sizes import Size, machine_types_in, size_of, sizes_in, width_of

if TYPE_CHECKING:
    from dispatcher.config.loading import LoadedExperiment, Whereabouts, load_experiment, peek
    from dispatcher.config.resolve.site import Target
    from dispatcher.config.schema import json_schema

__all__ = [
    "BuildStep",
    "CellSettings",
    "Cells",
    "Experiment",
    "Host",
    "LoadedExperiment",
    "Prices",
    "Size",
    "Slurm",
    "Target",
    "Whereabouts",
    "json_schema",
    "load_experiment",
    "machine_types_in",
    "peek",
    "size_of",
    "sizes_in",
    "width_of",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Most commands read only a stored experiment, and need not load YAML or its rules."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "schema" if name == "json_schema" else "loading"
        return getattr(import_module(f"{__name__}.{module}"), name)
