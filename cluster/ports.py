"""A coordinator's ports: listening on one, and finding free ones."""

import errno
import random
import socket
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from packshot.proto.errors import ClusterError

# Above those of Ray's workers, and below those that the system hands to whoever asks for any port.
UNCLAIMED = range(20_000, 30_000)


class Ports(NamedTuple):
    grpc: int
    http: int


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")


def free_ports(host: str, promised: Collection[int]) -> Ports:
    """Chosen ahead, so that they stay across restarts. `promised` ones may have no listener yet."""
    shuffled = random.SystemRandom().sample(UNCLAIMED, len(UNCLAIMED))
    free = list(islice((port for port in shuffled if port not in promised and _is_free(host, port)), 2))
    if len(free) < 2:
        raise ClusterError(f"no two ports from {UNCLAIMED[0]} to {UNCLAIMED[-1]} are free: name them")
    return Ports(*free)


def _is_free(host: str, port: int) -> bool:
    try:
        listen(host, port).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
