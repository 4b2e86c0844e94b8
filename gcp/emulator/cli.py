"""The command line of the emulator."""

import argparse
import fnmatch
import math
import os
import select
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from gcp.emulator.compute.catalog import ZONES, find_machine_type
from gcp.emulator.settings import EmulatorSettings

_DESCRIPTION = """\
Serve an emulated Google Cloud on 127.0.0.1, and print its endpoint. Its VMs are processes on this
machine, and end when it does."""
_EXAMPLE = """\
example:
  %(prog)s --port 8099 --stockout us-central1-a --quota-cpus 8 &
  DISPATCHER_GCP_ENDPOINT=http://127.0.0.1:8099 dispatcher run experiment.yaml"""


def main(argv: Sequence[str] | None = None, prog: str = "dispatcher emulator") -> int:
    options = vars(_parser(prog).parse_args(argv))
    port, data_dir = options.pop("port", 0), options.pop("data_dir", None)
    watch_stdin = options.pop("exit_with_stdin", False)
    options["spot_prices"] = dict(options.get("spot_prices", ()))
    options |= {name: set(given) for name, given in options.items() if isinstance(given, list)}
    settings = EmulatorSettings(**options)

    from gcp.emulator.server import Emulator

    signalled = _catch_signals()
    try:
        with Emulator(settings, data_dir, port) as emulator:
            print(emulator.endpoint, flush=True)
            _wait(signalled, watch_stdin)
    except OSError as error:
        print(f"{prog}: {error}\n  -> check --port and --data-dir", file=sys.stderr)
        return 2
    return 0


def _catch_signals() -> int:
    """A descriptor that becomes readable when the emulator is told to end."""
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    return signalled


def _wait(signalled: int, watch_stdin: bool) -> None:
    watched = [signalled, 0] if watch_stdin else [signalled]
    while signalled not in select.select(watched, [], [])[0] and os.read(0, 4096):
        pass


def _parser(prog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        description=_DESCRIPTION,
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        usage="%(prog)s [OPTION]...",
    )
    seconds, share = _number(float, 0, 86400), _number(float, 0, 1)

    add = parser.add_argument
    add("--port", type=_number(int, 0, 65535), metavar="N", help="port (0, which picks a free one)")
    add("--data-dir", type=Path, metavar="DIR", help="keep buckets and consoles here")
    add("--exit-with-stdin", action="store_true", help="end when standard input is closed")
    add("--boot-s", type=seconds, metavar="S", help="time for a VM to start (0.2)")
    add("--operation-s", type=seconds, metavar="S", help="time for a change to take effect (0.05)")
    add("--page-size", type=_number(int, 1), metavar="N", help="most items in a page of a list")
    add("--no-processes", dest="run_processes", action="store_false", help="VMs run nothing")

    add = parser.add_argument_group("advice on Spot VMs").add_argument
    add(
        "--spot-price",
        dest="spot_prices",
        action="append",
        type=_spot_price,
        metavar="TYPE=USD",
        help="the price of an hour of this machine type (may be repeated)",
    )
    add("--no-advice", dest="gives_advice", action="store_false", help="refuse advice with 403")

    add = parser.add_argument_group("faults").add_argument
    add(
        "--stockout",
        dest="stockout_zones",
        action="append",
        type=_zone,
        metavar="ZONE",
        help="this zone has no capacity (may be repeated)",
    )
    add(
        "--stockout-type",
        dest="stockout_types",
        action="append",
        type=_machine_type,
        metavar="TYPE",
        help="no zone has capacity for this machine type (may be repeated)",
    )
    add("--quota-cpus", type=_number(int, 0), metavar="N", help="vCPUs allowed in each region")
    add("--api-error-rate", type=share, metavar="R", help="share of calls that fail, 0 to 1")
    add("--seed", type=int, metavar="N", help="seed for --api-error-rate")
    add("--preempt-after-s", type=seconds, metavar="S", help="preempt each Spot VM at this age")
    add("--preempt-grace-s", type=seconds, metavar="S", help="time for a VM to shut down (5)")
    add("--fail-boot", action="store_true", help="containers of a group's VMs exit with 1")
    add(
        "--stick",
        dest="stuck_methods",
        action="append",
        type=_method,
        metavar="METHOD",
        help="operations of this method never end (may be repeated)",
    )
    add("--member-error", metavar="CODE", help="no VM of a group can be made, with this code")
    add("--double-delivery", action="store_true", help="Cloud Scheduler sends each request twice")

    add = parser.add_argument_group("a project that is not set up (may be repeated)").add_argument
    for flag, dest, metavar, text in (
        ("--missing-project", "missing_projects", "ID", "this project does not exist"),
        ("--missing-bucket", "missing_buckets", "NAME", "this bucket does not exist"),
        ("--missing-image", "missing_images", "TEXT", "no image with this in its name exists"),
        ("--missing-network", "missing_networks", "NAME", "this network or subnet does not exist"),
        ("--deny", "denied_permissions", "PERMISSION", "such as compute.firewalls.create"),
        ("--disable-api", "disabled_apis", "API", "such as cloudscheduler.googleapis.com"),
    ):
        add(flag, dest=dest, action="append", metavar=metavar, help=text)
    add(
        "--no-roles",
        dest="project_roles",
        action="store_const",
        const={},
        help="policies give no service account a role",
    )
    add(
        "--no-private-google-access",
        dest="private_google_access",
        action="store_false",
        help="VMs without an external address cannot pull images",
    )
    return parser


def _number(kind: type[float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            wanted = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise argparse.ArgumentTypeError(f"{text} is not {wanted}")
        return value

    return number


def _method(text: str) -> str:
    from gcp.emulator.rest.discovery import compute_methods

    if not fnmatch.filter(compute_methods(), text):
        example = "compute.instanceGroupManagers.deleteInstances"
        raise argparse.ArgumentTypeError(f"{text} is not a method, such as {example}")
    return text


def _machine_type(text: str) -> str:
    if find_machine_type(text) is None:
        raise argparse.ArgumentTypeError(f"{text} is not a machine type, such as n2d-standard-4")
    return text


def _spot_price(text: str) -> tuple[str, float]:
    machine, _, usd = text.partition("=")
    try:
        return _machine_type(machine), _number(float, 0, 1e12)(usd)
    except ValueError:
        example = "n2d-standard-4=0.05"
        raise argparse.ArgumentTypeError(f"{text} is not TYPE=USD, such as {example}") from None


def _zone(text: str) -> str:
    if text not in ZONES:
        raise argparse.ArgumentTypeError(f"{text} is not a zone, such as us-central1-a")
    return text
