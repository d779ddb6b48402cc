"""Every kind of write, embedded and to two replicas, for strace. Each ends with a mark in the trace."""

import os
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from packshot.client import Client, reindex
from packshot.cluster.catalog import create_shard
from packshot.cluster.served import ServedCoordinator
from packshot.proto.requests import NewImage
from packshot.shards.link import Credentials
from packshot.shards.merging import Merger
from packshot.shards.remote import RemoteShard
from packshot.shards.server import ReplicaServer

from .support import picture, report, write_vocabulary


def acknowledged(_):
    os.access("ACKNOWLEDGED", os.F_OK)


def main():
    Merger.wake = lambda _: None  # a merge writes at any time, and acknowledges nothing
    disk = Path("disk").absolute()
    Path("oats.jpg").write_bytes(picture(1))
    with Client.open(
        disk / "new/catalog", 2, model="none", vocabulary=write_vocabulary(Path("few.npz"))
    ) as shop:
        acknowledged(shop.add("tea", picture(0)))
        shop.ingest("oats.jpg", lambda done, _: acknowledged(done))
        acknowledged(shop.update("tea", {"price": 1}))
        acknowledged(shop.delete("oats"))
        acknowledged(shop.backup(disk / "backup"))
        acknowledged(reindex(disk / "new/catalog"))
    with Client.open(disk / "restored", 1) as shop:
        acknowledged(shop.restore(disk / "backup"))

    with ExitStack() as stack:
        addresses, secret, replicas = {}, Credentials("secret"), []
        for index, path in enumerate([disk / "restored/packshot-shards/0", disk / "twin"]):
            create = partial(create_shard, place=0)
            server = ReplicaServer(path, 0, index, [0, 1], lambda _, i: addresses.get(i), secret, create)
            addresses[index] = stack.enter_context(closing(server)).address
            replicas.append(server.replica)
        while any(replica.state([]).condition != "serving" for replica in replicas):
            time.sleep(0.05)
        shard = RemoteShard(0, 2, lambda _, index: addresses.get(index), secret)
        coordinator = stack.enter_context(closing(ServedCoordinator.remote([shard])))
        acknowledged(coordinator.add("soap", [NewImage(picture(2))], {}, False))
        acknowledged(coordinator.delete("soap"))
    report(acknowledged=9)


if __name__ == "__main__":
    main()
