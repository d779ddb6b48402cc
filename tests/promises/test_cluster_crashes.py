"""Killed actors and a cut network. The quick runs of the former are in cluster/test_ray_cluster.py."""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from packshot.client import BackupError, Client, check
from packshot.cluster.layout import replica_path
from packshot.cluster.local_ray import keeper_of

from .support import (
    IDS,
    PICTURES,
    after,
    assert_searchable,
    contents,
    on_disk,
    perform,
    picture,
    random_write,
)

ROUNDS = 20


class Work:
    """Each step returns once it is acknowledged: the client tries again for as long as that takes."""

    def __init__(self, shop, folder):
        self.shop, self.folder, self.rng = shop, folder, random.Random(0)
        self.state, self.acknowledged = contents(shop), 0

    def write(self):
        perform(self.shop, write := random_write(self.rng))
        self.note([write])

    def ingest(self):
        rows = [(name, self.rng.randrange(PICTURES), str(self.rng.random())) for name in IDS]
        lines = ["image,product_id,turn", *(f"{seed}.jpg,{name},{turn}" for name, seed, turn in rows)]
        (self.folder / "list.csv").write_text("\n".join(lines), "utf-8")
        assert not self.shop.ingest(self.folder / "list.csv").failures
        self.note([("add", name, [seed], {"turn": turn}, False) for name, seed, turn in rows])

    def backup(self):
        assert self.shop.backup(self.folder / "backup") == len(self.state)

    def restore(self):
        self.backup()
        for product_id in self.state:
            self.shop.delete(product_id)
        self.restoring.set()
        with suppress(BackupError):  # "not empty", if only the acknowledgement was lost
            self.shop.restore(self.folder / "backup")

    def note(self, writes):
        for write in writes:
            self.state, self.acknowledged = after(self.state, write), self.acknowledged + 1

    def repeat(self, activity, stop):
        while not stop.is_set():
            getattr(self, activity)()


@pytest.mark.long
def test_kill_9_in_a_cluster_loses_nothing_and_replicas_end_up_equal(cluster, eventually, tmp_path):
    for seed in range(PICTURES):
        (tmp_path / f"{seed}.jpg").write_bytes(picture(seed))
    rng, killed, outages = random.Random(1), Counter(), []
    with Client.connect(cluster.addresses, retry=300, timeout=300) as shop, ThreadPoolExecutor(1) as pool:
        work, status = Work(shop, tmp_path), cluster.status()
        for number in range(ROUNDS):
            activity, stop = ["ingest", "write", "backup", "restore"][number % 4], threading.Event()
            victims = rng.sample(status["replicas"] + status["coordinators"], rng.choice([1, 1, 2]))
            work.restoring = threading.Event()
            working = pool.submit(work.repeat, activity, stop)
            time.sleep(rng.uniform(0.1, 0.6))
            if activity == "restore":
                work.restoring.clear()
                work.restoring.wait(60)
                time.sleep(rng.uniform(0, 0.03))
            for victim in victims:
                os.kill(victim["pid"], signal.SIGKILL)
                killed[{None: "coordinator", 0: "primary"}.get(victim.get("replica"), "second replica")] += 1
            started = time.monotonic()
            stop.set()
            working.result()
            work.ingest()  # which needs every replica
            outages.append(time.monotonic() - started)
            status = eventually(lambda: (now := cluster.status())["healthy"] and now)
            assert contents(shop) == work.state, (number, activity)
            assert_searchable(shop, work.state, rng.randrange(PICTURES))
            for place in (0, 1):
                assert on_disk(replica_path(cluster.folder, place, 0)) == on_disk(
                    replica_path(cluster.folder, place, 1)
                )
    keeper = psutil.Process(keeper_of(cluster.folder).pid)
    for process in [*keeper.children(recursive=True), keeper]:  # Ray's head too
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not keeper_of(cluster.folder))
    assert not check(cluster.folder).faults
    cluster.up()
    with Client.connect(cluster.addresses) as shop:
        assert contents(shop) == work.state
    print(f"\nkilled {dict(killed)}; {work.acknowledged} writes; writes resumed within {max(outages):.1f} s")


@pytest.mark.long
def test_a_cut_network_gives_errors_and_loses_nothing(scenario, namespaces):
    figures = scenario("partition", 9, under=namespaces)
    assert figures["writes acknowledged"] and figures["writes refused"] and figures["searches refused"]
