"""How a field of the model declares a key. `model.py` has the declarations."""

from enum import Enum, auto
from typing import TypeVar, get_type_hints

_Kind = TypeVar("_Kind")


class OnChange(Enum):
    """Whether a stored run may continue after the key was edited. See `store/resuming/`."""

    REFUSED = auto()  # the default: old and new results could not be mixed
    REFUSED_IN_CLOUD = auto()  # a local run ignores the key
    MAY_RISE = auto()  # a higher limit changes which trials fail, but no finished one
    OWN_RULE = auto()  # `conflicts` has code for this key
    ACCEPTED = auto()


def declared(model: type, kind: type[_Kind]) -> dict[str, _Kind]:
    """Each field whose `Annotated` type holds a value of this kind, with that value."""
    return {
        name: note
        for name, hint in get_type_hints(model, include_extras=True).items()
        for note in getattr(hint, "__metadata__", ())
        if isinstance(note, kind)
    }
