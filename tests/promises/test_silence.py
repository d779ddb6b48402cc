"""Nothing is contacted but loopback, and keys stay out of logs and arguments.

The keys of every RPC and route are tried in cluster/test_server.py and cluster/test_http.py.
"""

import ipaddress
import re

import pytest

from packshot.vision.model_files import identify

CALLS = "connect,bind,sendto,sendmsg,sendmmsg,execve"
MODEL = "facebook/dinov2-small"


def assert_silent(folder):
    trace = (folder / "trace").read_text(errors="replace")
    found = re.findall(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace)
    hosts = {ipaddress.ip_address(host.removeprefix("::ffff:")) for _, host in found}
    assert hosts and all(host.is_loopback for host in hosts), hosts
    assert "53" not in dict(found), "a name was looked up"
    arguments = "".join(line for line in trace.splitlines() if "execve(" in line)
    logs = (folder / "logs").read_text(errors="replace")
    assert '"--data"' in arguments and "UNAUTHENTICATED" in logs and "hush" not in arguments + logs
    for token in folder.glob("cluster/packshot-cluster/ray/token"):
        assert token.read_text() not in arguments
    print(f"{len(found)} addresses in the trace, all of them {sorted(map(str, hosts))}")


def test_embedded_use_and_a_server_are_silent(scenario, strace, tmp_path):
    scenario("silence", "none", "embedded", "serve", under=[*strace(CALLS), "-s", "4096"])
    assert_silent(tmp_path)


@pytest.mark.long
def test_with_a_cached_model_they_and_a_cluster_are_silent(scenario, strace, namespaces, tmp_path):
    """No route leads out of the namespace, but an attempt would be in the trace."""
    identify(MODEL)
    with_loopback = [*namespaces, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    under = [*with_loopback, *strace(CALLS), "-s", "4096"]
    scenario("silence", MODEL, "embedded", "serve", "cluster", under=under)
    assert_silent(tmp_path)
