"""What a VM does when it boots: cloud-init data for Container-Optimized OS, and its systemd units.

No line here passes through a shell, and every value is quoted for systemd, so text stays text.
"""

import math
import re
from collections.abc import Sequence

import yaml

WORKER_FAILED = "measure-worker has failed"
DISPATCHER_ENDED = "measure-dispatcher has ended"

# A stopped VM's console cannot be read, so a failed one stays up this long to be asked why.
LINGER_S = 300

# Docker's root lacks these, and needs them to pin and to measure the processes of another user.
WORKER_CAPABILITIES = ("CAP_SYS_NICE", "CAP_SYS_PTRACE")

_DOCKER = "/usr/bin/docker"
_PULLS = 2
_HOME = "/home/measure"  # /root is read-only
_GOOGLE_REGISTRY = re.compile(r"[a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io")

Setting = tuple[str, str]


def worker_user_data(
    image: str, arguments: Sequence[str], *, start_s: float, seccomp: str | None = None
) -> str:
    """Run the worker once, then power off: at once if it left in peace, a little later if not."""
    name = "measure-worker"
    options = [f"--cap-add={capability}" for capability in WORKER_CAPABILITIES]
    if seccomp:
        options += ["--security-opt", f"seccomp={seccomp}"]
    worker = _unit(
        [
            *_description(name),
            ("SuccessAction", "poweroff"),
            ("OnFailure", f"{name}-failed.service"),
        ],
        _container(name, image, [name, *arguments], start_s, options),
    )
    failed = _unit(
        [
            ("Description", "Power off after a failure"),
            ("SuccessAction", "poweroff"),
            ("FailureAction", "poweroff"),
        ],
        [
            ("Type", "oneshot"),
            ("StandardOutput", "journal+console"),
            ("ExecStart", _command("/bin/echo", WORKER_FAILED)),
            ("ExecStart", _command("/bin/sleep", str(LINGER_S))),
        ],
    )
    return _cloud_config({name: worker, f"{name}-failed": failed}, first=[])


def dispatcher_user_data(
    image: str, arguments: Sequence[str], *, redis_port: int, start_s: float
) -> str:
    """Run the dispatcher, and again if it dies. Powering off would stop the VM's time limit."""
    name = "measure-dispatcher"
    unit = _unit(
        [*_description(name), ("StartLimitBurst", "10"), ("StartLimitIntervalSec", "600")],
        [
            *_container(name, image, ["dispatcher", *arguments], start_s),
            ("ExecStopPost", _command("/bin/echo", DISPATCHER_ENDED)),
            ("Restart", "on-failure"),
            ("RestartSec", "2"),
        ],
    )
    admit = ["iptables", "-w", "-A", "INPUT", "-p", "tcp", "--dport", str(redis_port)]
    return _cloud_config({name: unit}, first=[[*admit, "-j", "ACCEPT"]])


def _description(name: str) -> list[Setting]:
    # Not gcr-online.target, which waits for gcr.io even where no image comes from there.
    needs = "network-online.target docker.service"
    return [("Description", name), ("Wants", needs), ("After", needs)]


def _container(
    name: str, image: str, command: Sequence[str], start_s: float, options: Sequence[str] = ()
) -> list[Setting]:
    registry = image.partition("/")[0]
    preparations = []
    if _GOOGLE_REGISTRY.fullmatch(registry):
        helper = "/usr/bin/docker-credential-gcr"
        preparations.append(_command(helper, "configure-docker", "--registries", registry))
    # "-" lets a line fail. If the pulls do, `docker run` tries once more.
    preparations.append("-" + _command(_DOCKER, "rm", "--force", name))
    preparations += ["-" + _command(_DOCKER, "pull", "--quiet", image)] * _PULLS
    flags = ["--rm", "--name", name, "--network", "host", "--ulimit", "nofile=65536:65536"]
    flags += ["--shm-size", "2g", "--security-opt", "no-new-privileges"]
    flags += options
    return [
        ("Environment", f"HOME={_HOME}"),
        ("StandardOutput", "journal+console"),
        ("TimeoutStartSec", str(math.ceil(start_s))),
        *(("ExecStartPre", line) for line in preparations),
        ("ExecStart", _command(_DOCKER, "run", *flags, image, *command)),
        # A preempted VM has 30 s in all.
        ("ExecStop", "-" + _command(_DOCKER, "stop", "-t", "25", name)),
    ]


def _command(*words: str) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/:@=.,+-]+", word, re.ASCII):
        return word
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("$", "$$")
    # systemd reads an escaped ";" as text, and a line break would start a new setting.
    escaped = re.sub(r"[\x00-\x1f\x7f;]", lambda found: f"\\x{ord(found[0]):02x}", escaped)
    return f'"{escaped}"'


def _unit(unit: Sequence[Setting], service: Sequence[Setting]) -> str:
    sections = (
        "".join([f"[{title}]\n", *(f"{key}={value}\n" for key, value in settings)])
        for title, settings in (("Unit", unit), ("Service", service))
    )
    return "\n".join(sections)


def _cloud_config(units: dict[str, str], *, first: list[list[str]]) -> str:
    """The first of the units is started."""
    config = {
        "write_files": [
            {"path": f"/etc/systemd/system/{name}.service", "permissions": "0644", "content": text}
            for name, text in units.items()
        ],
        "runcmd": [
            *first,
            ["mkdir", "-p", _HOME],
            ["systemctl", "daemon-reload"],
            ["systemctl", "start", "--no-block", f"{next(iter(units))}.service"],
        ],
    }
    return "#cloud-config\n" + yaml.safe_dump(config, sort_keys=False)


def last_lines(console: str, *, until: str | None = None, count: int = 30) -> str:
    """The end of a console, or of the part before `until`, made safe for a terminal."""
    if until is not None and until in console:
        console = console[: console.rindex(until) + len(until)]
    plain = re.sub(
        r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x09\x0b-\x1f\x7f-\x9f]", "", console.expandtabs()
    )
    return "\n".join([line for line in plain.split("\n") if line.strip()][-count:])
