"""The values of `secrets`, which no `Experiment` holds, and the places that name one."""

import json
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import msgspec

from dispatcher.config.model import Experiment
from dispatcher.config.written_secrets import values_of
from dispatcher.errors import UsageError
from measurer.shared.secrets.masking import SHORTEST, Masker
from measurer.shared.secrets.placeholders import PREFIX

Secrets = Mapping[str, str]

# What one version in Secret Manager holds.
MOST_BYTES = 64 * 1024
REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)


def in_shell(experiment: Experiment) -> dict[str, str]:
    """The secrets that are set in this shell or were written in the file, without any check."""
    return values_of(experiment.secrets)


def from_shell(experiment: Experiment) -> dict[str, str]:
    """All of them, or a `UsageError` that names each one that is of no use."""
    if problems := problems_in_shell(experiment):
        raise UsageError("\n".join(f"secrets: {text}\n  -> {remedy}" for text, remedy in problems))
    return in_shell(experiment)


def problems_in_shell(experiment: Experiment) -> list[tuple[str, str]]:
    """What is wrong with the secrets of this shell, each with its remedy."""
    if not experiment.secrets:
        return []

    secrets, problems = in_shell(experiment), []
    for name in experiment.secrets:
        if not (value := secrets.get(name, "").strip()):
            state = "is empty" if name in os.environ else "is not set"
            what = " as the value that the run's file had" if name.startswith(PREFIX) else ""
            remedy = f"export {name}{what}, and try again"
            problems.append((f"{name} {state} in this shell", remedy))
        elif len(value) < SHORTEST:
            remedy = f"use at least {SHORTEST} characters, or move it to `env`"
            problems.append((f"{name} is too short to be masked in logs", remedy))
    if len(json.dumps(secrets)) > MOST_BYTES:
        remedy = "pass a key with which the command can fetch the rest"
        problems.append((f"together they are past the limit of {MOST_BYTES:,} bytes", remedy))
    if not problems and experiment.notify and not is_hook(expand(experiment.notify, secrets)):
        named = ", ".join(named_in(experiment.notify))
        problems.append((f"with {named}, `notify` is no http or https URL", "check the value"))
    return problems


def without_notify(experiment: Experiment) -> Experiment:
    """Also drop the secrets that only `notify` names. One that is set stays, for scripts."""
    quiet = msgspec.structs.replace(experiment, notify=None)
    rest = msgspec.json.encode(msgspec.structs.replace(quiet, secrets=())).decode()
    needed = {*named_in(rest), *in_shell(experiment)}
    spare = set(named_in(experiment.notify or "")) - needed
    secrets = tuple(name for name in experiment.secrets if name not in spare)
    return msgspec.structs.replace(quiet, secrets=secrets)


def masked(text: str, secrets: Secrets, *, ordinary: bool = True) -> str:
    """Without `ordinary`, a value such as `1234` stays, for text that has it only by chance."""
    if not secrets:
        return text
    masker = Masker(secrets)
    return masker.text(text) if ordinary else masker.name(text)


def named_in(text: str) -> list[str]:
    """Each `$NAME` and `${NAME}`."""
    return [*dict.fromkeys(plain or braced for plain, braced in REFERENCE.findall(text))]


def expand(text: str, secrets: Secrets) -> str:
    """For a URL, so without the line break that a value read from a file may end in."""
    return REFERENCE.sub(lambda found: secrets.get(found[1] or found[2], found[0]).strip(), text)


def is_hook(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_sound = bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        return False
    return is_sound and parts.scheme in ("http", "https")
