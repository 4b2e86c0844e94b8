"""Names a trial's variant, where `compare` is one axis or several."""

import shlex
from collections.abc import Mapping

Compare = str | tuple[str, ...] | None


def axes_in(compare: Compare) -> tuple[str, ...]:
    return (compare,) if isinstance(compare, str) else compare or ()


def variant_of(compare: Compare, params: Mapping[str, str]) -> str:
    """Of several axes it reads as in a shell, so no two are alike: `cc=gcc flags='-O2 -g'`."""
    if not isinstance(compare, tuple):
        return params.get(compare or "", "")
    return " ".join(f"{axis}={shlex.quote(params.get(axis, ''))}" for axis in compare)
