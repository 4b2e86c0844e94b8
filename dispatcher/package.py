"""The version of the package, and the files that come with it."""

from pathlib import Path

__version__ = "0.3.0"


def shipped(name: str) -> Path:
    """`docker`, `experiment_configs` or `constraints.txt`, from the wheel or the checkout."""
    package = Path(__file__).parent
    packed = package / "_shipped" / name
    return packed if packed.exists() else package.parent / name
