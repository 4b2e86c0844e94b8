"""The rules for labels, which Compute Engine and Secret Manager share."""

from collections.abc import Mapping

from gcp.emulator.errors import invalid


def check_labels(where: str, labels: Mapping[str, str]) -> None:
    if len(labels) > 64:
        raise invalid(where, len(labels), "At most 64 labels are allowed.")
    for key, value in labels.items():
        if not key[:1].isalpha() or not _is_label_text(key):
            raise invalid(where, key, "A key is 1-63 of [a-z0-9_-], and starts with a letter.")
        if not _is_label_text(value):
            raise invalid(f"{where}.{key}", value, "A value is at most 63 of [a-z0-9_-].")


def _is_label_text(text: str) -> bool:
    allowed = all(character.isalnum() or character in "_-" for character in text)
    return allowed and len(text) <= 63 and text == text.lower()
