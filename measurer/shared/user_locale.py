"""In the C locale Python sets LC_CTYPE for itself (PEP 538). Trials must not inherit that."""

import os

_COERCED = ("C.UTF-8", "C.utf8", "UTF-8")


def users_environment() -> dict[str, str]:
    """This process's environment, with LC_CTYPE as it was given."""
    variables = dict(os.environ)
    if variables.get("LC_CTYPE") in _COERCED:
        try:
            with open("/proc/self/environ", "rb") as file:
                given = file.read().split(b"\0")
        except OSError:
            return variables
        del variables["LC_CTYPE"]
        for entry in given:
            if entry.startswith(b"LC_CTYPE="):
                variables["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return variables


def restore_users_locale() -> None:
    """For a process that is all ours. Its own locale stays as it is."""
    if (given := users_environment().get("LC_CTYPE")) is None:
        os.environ.pop("LC_CTYPE", None)
    else:
        os.environ["LC_CTYPE"] = given
