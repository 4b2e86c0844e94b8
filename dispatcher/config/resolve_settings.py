"""Settles what the values of axes set for their cells."""

from dispatcher.config.keys import Draft
from dispatcher.config.model import Settings
from dispatcher.config.nodes import Scalar
from dispatcher.config.settings import SIZE_FORMS


def resolve_settings(draft: Draft) -> None:
    values = draft.values
    settings = values.setdefault("settings", {})
    for axis, form in SIZE_FORMS.items():
        written = [("matrix", value) for value in values["matrix"].get(axis, ())]
        for pattern in values.get("include", ()):
            written += [("include", value) for value in pattern.axes.get(axis, ())]
        for key, value in written:
            node = Scalar(draft.places[key], value)
            if read := (draft.scope(key) / axis).read(form.read, node):
                settings.setdefault(axis, {})[value] = Settings(**{axis: read})
