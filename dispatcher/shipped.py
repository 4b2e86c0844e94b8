"""Files that come with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    """`docker`, `experiment_configs` or `constraints.txt`, from the wheel or the checkout."""
    package = Path(__file__).parent
    packed = package / "_shipped" / name
    return packed if packed.exists() else package.parent / name
