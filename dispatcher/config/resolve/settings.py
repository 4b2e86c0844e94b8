"""Settles what the values of axes set for their cells."""

from typing import Any

from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.findings import quoted
from dispatcher.config.forms.matrix import Listed
from dispatcher.config.forms.named_values import NamedValue
from dispatcher.config.model import FORMS, CellSettings
from dispatcher.config.sizes import SIZE_KEYS
from dispatcher.config.syntax.nodes import Place, Scalar


def resolve_settings(draft: Draft) -> None:
    matrix = draft.values["matrix"]
    named: dict[str, dict[str, NamedValue]] = {}
    for axis, written in matrix.items():
        if isinstance(written, Listed):
            matrix[axis], named[axis] = written.values, written.named
    for axis in SIZE_KEYS:
        if named.pop(axis, None):
            remedy = f"rename the axis, and let its values set `{axis}`"
            draft.add("matrix", f"the values of {axis} set that key, and take no names", remedy)
        elif sizes := _sizes_of(draft, axis):
            named[axis] = sizes
    _check_overlaps(draft, named)
    settings = {
        axis: {name: CellSettings(**own.settings) for name, own in values.items() if own.settings}
        for axis, values in named.items()
    }
    draft.values["settings"] = {axis: values for axis, values in settings.items() if values}


def axis_with_commands(draft: Draft) -> str | None:
    settings = draft.values["settings"]
    return next((a for a in settings if any(own.command for own in settings[a].values())), None)


def check_commands(draft: Draft, cells: Cells) -> None:
    """Without a `command` of the file's own, every cell needs one from a named value."""
    if not (axis := axis_with_commands(draft)) or not draft.lacks("command", "worker"):
        return
    settings = draft.values["settings"][axis]
    for value in cells.values(axis):
        if not settings.get(value, CellSettings()).command:
            remedy = "give that value a `command`, or give the file one to fall back on"
            draft.add("command", f"is missing where {axis} is {quoted(value)}", remedy)
            return


def _sizes_of(draft: Draft, axis: str) -> dict[str, NamedValue]:
    values = draft.values
    written: list[tuple[str, Place, str]] = [
        ("matrix", draft.places["matrix"], value) for value in values["matrix"].get(axis, ())
    ]
    for pattern in values.get("include", ()):
        written += [("include", pattern.place, value) for value in pattern.axes.get(axis, ())]
    return {
        value: NamedValue(place, value, {axis: read})
        for key, place, value in written
        if (read := (draft.scope(key) / axis).read(FORMS[axis].read, Scalar(place, value)))
    }


def _check_overlaps(draft: Draft, named: dict[str, dict[str, NamedValue]]) -> None:
    setters: dict[str, str] = {}
    for axis, values in named.items():
        scope = draft.scope("matrix") / axis
        places = {key: own.place for own in values.values() for key in _keys_of(own.settings)}
        for key, place in places.items():
            if (first := setters.setdefault(key, axis)) != axis:
                problem = f"sets `{key}`, and so does the axis {first}"
                scope.add(place, problem, "let one axis set it")
            elif key.startswith("env.") and (name := key.removeprefix("env.")) in draft.axes:
                scope.add(place, f"{name} in `env` is also an axis", "rename one of them")


def _keys_of(settings: dict[str, Any]) -> list[str]:
    keys = [key for key in settings if key != "env"]
    return [*keys, *(f"env.{name}" for name in settings.get("env", ()))]
