import socket

import pytest

from packshot.cluster import ports
from packshot.proto.errors import ClusterError

HOST = "127.0.0.1"


def test_a_port_is_neither_in_use_nor_promised(monkeypatch):
    first = ports.free_ports(HOST, [])
    second = ports.free_ports(HOST, first)
    assert len({*first, *second}) == 4 and max(*first, *second) < 32768  # where Linux's own begin
    monkeypatch.setattr(ports, "UNCLAIMED", [*first, *second])
    with socket.create_server((HOST, first.grpc)):
        assert set(ports.free_ports(HOST, [first.http])) == set(second)
        with pytest.raises(ClusterError, match="are free"):
            ports.free_ports(HOST, second)
