"""Chooses where Redis listens. A login node often has a public address too, which it avoids."""

import contextlib
import ipaddress
import socket

from dispatcher.errors import DispatcherError
from dispatcher.fleets.protocol import FleetUnreachable
from dispatcher.fleets.slurm import commands

_NODES_TRIED = 4


def address_for_nodes(partition: str | None) -> str:
    """This machine's address on its route to the nodes, or else that of its own name."""
    nodes = (partition and _nodes(f"--partition={partition}")) or _nodes()
    for hosts in (list(dict.fromkeys(nodes))[:_NODES_TRIED], [socket.gethostname()]):
        # This machine may be one of the nodes, and the others cannot reach its loopback.
        if own := list(filter(None, map(_source_towards, hosts))):
            return min(own, key=lambda address: ipaddress.ip_address(address).is_loopback)
    raise DispatcherError(
        "found no address at which the nodes can reach this machine\n"
        "  -> set redis_host to a server that they can reach"
    )


def free_port(address: str) -> int:
    with socket.create_server((address, 0)) as probe:
        return int(probe.getsockname()[1])


def _nodes(*options: str) -> list[str]:
    try:
        listing = commands.call(["sinfo", "--noheader", "--Node", "--format=%o", *options])
    except (FleetUnreachable, commands.Refused):
        return []
    return listing.stdout.split()


def _source_towards(host: str) -> str | None:
    """Connecting a UDP socket sends nothing."""
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])
    return None
