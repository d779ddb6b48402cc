"""Cuts the network between two hosts with a replica of both shards each, and their coordinator.

It runs in namespaces of its own. A host is a further network namespace on a bridge; a cut drops its
packets in silence.
"""

import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from packshot.client import Client, UnavailableError, check
from packshot.cluster.access import Access
from packshot.cluster.catalog import create_shard
from packshot.cluster.front import Front
from packshot.cluster.layout import first_layout, replica_path, write_layout, write_whole
from packshot.cluster.served import ServedCoordinator
from packshot.shards.link import Credentials
from packshot.shards.remote import RemoteShard
from packshot.shards.server import ReplicaServer

from .support import IDS, after, contents, new_catalog, on_disk, perform, picture, random_write, report

CATALOG, SECRET = Path("catalog").absolute(), Credentials("secret")
HOSTS = ["10.77.0.10", "10.77.0.11"]
CUTS = {  # the bridge's ports, and how they are cut
    "one host": (["host0"], "state 0", "state 3"),
    "between the hosts": (["host0", "host1"], "isolated on", "isolated off"),
    "both hosts": (["host0", "host1"], "state 0", "state 3"),
}


def run(command):
    subprocess.run(command.split(), check=True)


def find(place, index):
    path = Path(f"address-{place}-{index}")
    return path.read_text() if path.exists() else None


def be_host(number):
    """Each host has one shard's primary."""
    servers = []
    for place in (0, 1):
        index = (number + place) % 2
        path, create = replica_path(CATALOG, place, index), partial(create_shard, place=place)
        servers.append(ReplicaServer(path, place, index, [0, 1], find, SECRET, create, HOSTS[number]))
        write_whole(Path(f"address-{place}-{index}"), servers[-1].address.encode())
    threading.Event().wait()


def start_hosts():
    run("mount -t tmpfs tmpfs /run")
    for command in ("link set lo up", "link add lan up type bridge", "address add 10.77.0.1/24 dev lan"):
        run(f"ip {command}")
    for number, address in enumerate(HOSTS):
        name = f"host{number}"
        run(f"ip netns add {name}")
        run(f"ip link add {name} up master lan type veth peer name eth0 netns {name}")
        for command in ("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"):
            run(f"ip -netns {name} {command}")
        subprocess.Popen(
            ["ip", "netns", "exec", name, sys.executable, "-P", "-m", __spec__.name, "host", str(number)]
        )


def until_writable(shop):
    """Returns the seconds that it took."""
    started = time.monotonic()
    while True:
        try:
            for product_id in ("a", "d"):  # of both shards
                shop.delete(product_id)
            return time.monotonic() - started
        except UnavailableError:
            assert time.monotonic() < started + 120
            time.sleep(0.1)


class Traffic:
    def __init__(self, shop):
        self.shop, self.counts, self.stop = shop, Counter(), threading.Event()
        self.possible = {
            product_id: [None] for product_id in IDS
        }  # a write that failed may have been applied
        self.rng, self.slowest_search = random.Random(0), 0

    def write(self):
        while not self.stop.wait(0.05):
            name, product_id, *rest, _ = random_write(self.rng)
            write = "delete" if name == "delete" else "add", product_id, *rest, True
            self.possible[product_id].append(written := after({}, write).get(product_id))
            try:
                perform(self.shop, write)
            except UnavailableError:
                self.counts["writes refused"] += 1
            else:
                self.counts["writes acknowledged"] += 1
                self.possible[product_id] = [written]

    def search(self, may_fail):
        while not self.stop.wait(0.1):
            started = time.monotonic()
            try:
                found = {each.product_id for each in self.shop.search(picture(20)).candidates}
            except UnavailableError:
                assert may_fail
                self.counts["searches refused"] += 1
            else:
                assert {"b", "e"} <= found, "an answer lacks a shard"
                self.counts["searches answered"] += 1
                self.slowest_search = max(self.slowest_search, 0 if may_fail else time.monotonic() - started)


def main(rounds):
    with new_catalog(CATALOG, shards=2) as shop:
        for product_id in ("b", "e"):  # of both shards
            shop.add(product_id, picture(20))
        shop.search(picture(20))
    write_layout(CATALOG, first_layout(None, 2, ["local"]).with_replicas(2, ["local"]))
    start_hosts()
    while not all(find(place, index) for place in (0, 1) for index in (0, 1)):
        time.sleep(0.1)
    coordinator = ServedCoordinator.remote([RemoteShard(place, 2, find, SECRET) for place in (0, 1)])
    front, recoveries = Front(coordinator, Access(), 0), []
    with (
        closing(coordinator),
        Client.connect(front.address, timeout=3, retry=0) as shop,
        ThreadPoolExecutor() as pool,
    ):
        until_writable(shop)
        traffic = Traffic(shop)
        for number in range(rounds):
            cut = list(CUTS)[number % 3]
            ports, off, on = CUTS[cut]
            traffic.stop.clear()
            running = pool.submit(traffic.write), pool.submit(traffic.search, cut == "both hosts")
            time.sleep(1)
            for port in ports:
                run(f"bridge link set dev {port} {off}")
            time.sleep([1, 5, 15][number // 3 % 3])  # the longest makes gRPC give its connections up
            for port in ports:
                run(f"bridge link set dev {port} {on}")
            recoveries.append(until_writable(shop))
            time.sleep(1)
            traffic.stop.set()
            for each in running:
                each.result()
            until_writable(shop)
            found = contents(shop)
            assert all(found.get(name) in possible for name, possible in traffic.possible.items()), cut
            assert all(
                on_disk(replica_path(CATALOG, p, 0)) == on_disk(replica_path(CATALOG, p, 1)) for p in (0, 1)
            )
        front.stop()
    assert not check(CATALOG).faults
    report(
        **traffic.counts,
        slowest_search=round(traffic.slowest_search, 2),
        slowest_recovery=round(max(recoveries), 1),
    )


if __name__ == "__main__":
    be_host(int(sys.argv[2])) if sys.argv[1] == "host" else main(int(sys.argv[1]))
