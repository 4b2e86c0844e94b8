"""Refuses inputs that hold a secret, such as a folder with its `.env`: inputs are stored."""

import contextlib
import stat
from pathlib import Path

from dispatcher.config import Experiment
from dispatcher.config.secret_values import in_shell
from dispatcher.errors import UsageError
from measurer.shared.secrets.placeholders import listed_among
from measurer.shared.secrets.secret_files import held_in
from measurer.shared.stored.archives import walk


def check_inputs(experiment: Experiment) -> None:
    secrets = listed_among(in_shell(experiment))
    for top, source in experiment.inputs.items() if secrets else ():
        with contextlib.suppress(OSError):  # `digest_inputs` says what cannot be read
            for name, path, status in walk(top, Path(source)):
                if stat.S_ISREG(status.st_mode) and (secret := held_in(Path(path), secrets)):
                    raise UsageError(
                        f"inputs: {name} holds the value of the secret {secret}, and inputs are "
                        "stored\n  -> leave that file out, or move the value to `env` if anyone "
                        "may see it"
                    )
