"""The session's one Ray cluster, with its processes killed and frozen."""

import ipaddress
import os
import signal
import socket
import threading
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from packshot.client import CatalogError, Client, UnavailableError
from packshot.client.synthetic import encode, packshot
from packshot.cluster.layout import replica_path
from packshot.cluster.local_ray import keeper_of
from packshot.cluster.ray_ingestion import FEW_ROWS
from packshot.shards.contents import LocalContents, each_digest
from packshot.shards.journal import POSITION


@pytest.fixture(scope="module")
def shop(cluster, products, stored_products):
    with Client.connect(cluster.addresses, retry=120) as client:
        for product_id in stored_products(client):
            client.delete(product_id)
        client.ingest(products)
        yield client


def pid_of(status, place, index):
    return next(
        each["pid"] for each in status["replicas"] if (each["shard"], each["replica"]) == (place, index)
    )


def on_disk(cluster, place, index):
    with closing(LocalContents(replica_path(cluster.folder, place, index))) as contents:
        return contents.values([POSITION]), list(each_digest(contents))


def twins_are_equal(cluster):
    return all(on_disk(cluster, place, 0) == on_disk(cluster, place, 1) for place in (0, 1))


@contextmanager
def repeating(step):
    """Calls step(n) in another thread for the length of the block. Gives the list of the n that are done."""
    done, errors, stop = [], [], threading.Event()

    def repeat():
        try:
            while not stop.wait(0.05):
                step(len(done))
                done.append(len(done))
        except Exception as error:
            errors.append(error)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield done
    finally:
        stop.set()
        thread.join()
        assert not errors


@contextmanager
def searching(cluster, shots):
    photos = [shot.jpeg() for shot in shots]

    def search(number):
        assert reader.search(photos[number % 8]).best.product_id == f"sku-{number % 8}"

    with Client.connect(cluster.addresses, retry=0) as reader, repeating(search) as done:
        yield done


def test_everything_listens_on_loopback_only(cluster):
    keeper = psutil.Process(keeper_of(cluster.folder).pid)
    hosts = set()
    for process in [keeper, *keeper.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            hosts |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    assert hosts and all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts), (
        hosts
    )


def test_killing_actors_fails_no_search_and_loses_no_write(cluster, shop, shots, eventually):
    picture = encode(packshot(50, 64))
    before = cluster.status()
    with (
        searching(cluster, shots) as searches,
        repeating(lambda n: shop.add(f"new-{n}", picture, {"n": n})) as added,
    ):
        eventually(lambda: len(added) >= 3 and searches)
        for pid in (pid_of(before, 0, 0), pid_of(before, 1, 1), before["coordinators"][0]["pid"]):
            os.kill(pid, signal.SIGKILL)
        so_far = len(added)
        eventually(lambda: len(added) >= so_far + 6)
        after = eventually(lambda: (now := cluster.status())["healthy"] and now)
    assert pid_of(after, 0, 0) != pid_of(before, 0, 0) and pid_of(after, 0, 1) == pid_of(before, 0, 1)
    assert [each["address"] for each in after["coordinators"]] == cluster.addresses
    assert [shop.get(f"new-{n}").metadata for n in added] == [{"n": n} for n in added]
    assert twins_are_equal(cluster)


def test_a_frozen_replica_is_passed_over_until_it_thaws(cluster, shop, shots):
    status = cluster.status()
    for index in (0, 1):
        frozen = pid_of(status, 0, index)
        os.kill(frozen, signal.SIGSTOP)
        try:
            for seed, shot in enumerate(shots):
                result = shop.search(shot.jpeg())
                assert result.best.product_id == f"sku-{seed}"
            with Client.connect(cluster.addresses, timeout=2) as hurried, pytest.raises(UnavailableError):
                hurried.delete("d")  # of shard 0
        finally:
            os.kill(frozen, signal.SIGCONT)
    assert shop.add("d", packshot(51, 64)) and twins_are_equal(cluster)


def test_repair_rebuilds_a_damaged_primary_while_searches_go_on(cluster, shop, shots, eventually):
    expected = on_disk(cluster, 1, 1)
    with searching(cluster, shots) as searches:
        data = replica_path(cluster.folder, 1, 0) / "data.mdb"
        pid = pid_of(cluster.status(), 1, 0)
        data.unlink()
        data.write_bytes(b"damaged" * 9999)
        os.kill(pid, signal.SIGKILL)
        output = cluster.run("repair", "--wait", 120)
    assert searches and "Rebuilding shard 1 replica 0" in output and output.count("Rebuilding") == 1
    assert on_disk(cluster, 1, 0) == expected and list(data.parent.parent.glob("1.replaced-*/data.mdb"))
    assert shop.add("a", packshot(52, 64)) and twins_are_equal(cluster)


def test_ray_data_ingests_in_order_and_does_not_redo_finished_images(cluster, shop, tmp_path):
    rows = [(f"{number}.jpg", f"bulk-{number // 2}", number) for number in range(2 * FEW_ROWS + 20)]
    for name, _, number in rows:
        (tmp_path / name).write_bytes(encode(packshot(number % 8, 48).rotate(number)))
    (tmp_path / "41.jpg").write_bytes(encode(packshot(0))[:3000])
    keeper, workers = psutil.Process(keeper_of(cluster.folder).pid), set()

    def watch(_):
        for process in keeper.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "MapWorker" in " ".join(process.cmdline()):
                    workers.add(process.pid)

    def ingest(listed):
        lines = ["image,product_id,n", *(",".join(map(str, row)) for row in listed)]
        (tmp_path / "list.csv").write_text("\n".join(lines))
        with repeating(watch):
            return shop.ingest(tmp_path / "list.csv")

    assert ingest(rows[10:20]).images == 10 and not workers  # as if an earlier job had got so far
    report = ingest(rows)
    [failure] = report.failures
    assert workers and report.images == len(rows) - 1
    assert failure.origin.endswith("line 43") and "truncated" in failure.cause
    assert [shop.get(f"bulk-{n}").metadata["n"] for n in (0, 7, 20, 41)] == ["1", "15", "40", "83"]
    assert twins_are_equal(cluster)
    started = set(workers)
    assert ingest(rows).images == report.images and workers == started


def test_a_clusters_folder_takes_no_embedded_write(cluster, shop):
    with Client.open(cluster.folder) as embedded:
        assert embedded.get("sku-0") == shop.get("sku-0")
        for write in (lambda: embedded.delete("sku-0"), lambda: embedded.add("x", packshot(0))):
            with pytest.raises(CatalogError, match="belongs to a cluster"):
                write()


def test_a_backup_becomes_a_cluster_that_outlives_down(other_cluster, shop, shots, tmp_path):
    products = shop.backup(tmp_path / "backup")
    expected = shop.search(shots[0].jpeg()).candidates
    with other_cluster(tmp_path / "moved") as moved:
        assert "different machines" in moved.up("--replicas", 2, "--model", "none", status=1)
        moved.up("--shards", 1, "--restore", tmp_path / "backup")
        moved.run("down")
        with socket.create_server(("127.0.0.1", 0)) as taken:
            assert "cannot listen" in moved.up("--port", taken.getsockname()[1], status=1)
        moved.up()
        with Client.connect(moved.addresses) as again:
            assert (again.stats().products, again.stats().shards) == (products, 1)
            assert again.search(shots[0].jpeg()).candidates == expected
