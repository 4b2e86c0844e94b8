"""Digests of what trials were given, by which rows that are not alike can be told apart.

They are salted, so that whoever has only the rows cannot test a guess at a value.
"""

import re
from collections.abc import Mapping

import msgspec

from measurer.shared.recipe import WorkerSetup
from measurer.shared.results import Host
from measurer.shared.secrets.masking import Masker
from measurer.shared.secrets.placeholders import filled
from measurer.shared.tasks import digest_of

# Any other variable counts, since any may change what a command does.
_IGNORED = (
    # Ours, and those that each trial gets a value of its own for.
    "MEASURE_WORKER_* DISPATCHER_* GCE_METADATA_* NO_GCE_CHECK TRIAL_* EXPERIMENT BUILD TMPDIR",
    "DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA",
    # The shell's.
    "_ PWD OLDPWD SHLVL PS[0-4] PROMPT* *_PROMPT HIST* BASH_FUNC_* STARSHIP_* DIRENV_* ATUIN_*",
    # The terminal's. A trial has none.
    "TERM TERM_* TERMINAL_* TERMINATOR_* TERMCAP COLORTERM COLORFGBG COLUMNS LINES LS_COLORS *TTY",
    "TMUX* STY WINDOW* ZELLIJ* KITTY_* ALACRITTY_* WEZTERM_* KONSOLE_* GNOME_* VTE_* VSCODE_*",
    "ITERM_* LC_TERMINAL* WT_* WSL_INTEROP",
    # The login's, or the service's.
    "SSH_* SUDO_* XDG_* DBUS_* *DISPLAY XAUTHORITY DESKTOP_* *SESSION* MOTD_SHOWN MAIL GPG_*",
    "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID MEMORY_PRESSURE_* HOSTNAME HOME",
    # A Slurm job's.
    "SLURM_* SLURMD_*",
    # Credentials come and go, and are safest in no digest at all.
    "*TOKEN *SECRET *PASSWORD *PASSWD *API_KEY *ACCESS_KEY *ACCESS_KEY_ID *CREDENTIALS",
)


def with_provenance(host: Host, worker_setup: WorkerSetup, environment: Mapping[str, str]) -> Host:
    """True for a worker's whole life, since it leaves when the recipe changes."""
    if not (salt := worker_setup.salt):
        return host
    recipe = worker_setup.recipe
    if recipe.secrets:
        recipe = filled(recipe, environment)  # as in rows that were stored with no placeholders
        environment = _without(recipe.secrets, environment)
    return msgspec.structs.replace(
        host,
        inputs_digest=recipe.inputs and digest_of([salt, recipe.inputs]),
        image_digest=worker_setup.arm_image_digests.get(
            host.machine_type or "", worker_setup.image_digest
        ),
        env_digest=digest_of([salt, _that_matter(environment) | recipe.env]),
    )


def _without(secrets: tuple[str, ...], environment: Mapping[str, str]) -> dict[str, str]:
    """Nor may one count as a part of another variable."""
    masker = Masker({name: environment.get(name, "") for name in secrets})
    return {name: masker.name(value) for name, value in environment.items() if name not in secrets}


def _that_matter(environment: Mapping[str, str]) -> dict[str, str]:
    ignored = re.compile("|".join(" ".join(_IGNORED).split()).replace("*", ".*"), re.DOTALL)
    kept = {name: value for name, value in environment.items() if not ignored.fullmatch(name)}
    if "PATH" in kept:
        # A shell within a shell often adds the same folders again, which changes no search.
        kept["PATH"] = ":".join(dict.fromkeys(kept["PATH"].split(":")))
    return kept
