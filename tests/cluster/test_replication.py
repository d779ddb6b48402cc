"""Replicas over real sockets and LMDB files, in this process, so that a test can stop any one of them."""

import shutil
import socket
import time
from contextlib import ExitStack, closing
from functools import partial

import httpx2
import pytest

from packshot.client import Client, ShardUnavailableError, UnavailableError
from packshot.client.synthetic import packshot
from packshot.cluster.access import Access
from packshot.cluster.catalog import create_shard, new_values
from packshot.cluster.certificate import self_signed
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto.calls import Call, calling
from packshot.proto.errors import AccessError, DeadlineError
from packshot.proto.requests import CatalogOptions
from packshot.shards import replica as replication
from packshot.shards.contents import each_digest
from packshot.shards.interface import Delete, Put, SetValue
from packshot.shards.journal import Journal
from packshot.shards.link import Credentials, Link
from packshot.shards.remote import RemoteShard
from packshot.shards.server import ReplicaServer

SECRET = Credentials("secret")


class Network:
    def __init__(self, folder, shards, replicas, credentials, eventually):
        self.folder, self.credentials, self.eventually = folder, credentials, eventually
        self.epochs = [list(range(replicas)) for _ in range(shards)]
        self.servers, self.addresses, self.stack = {}, {}, ExitStack()
        values = new_values(CatalogOptions(shards, model="none"))
        for place in range(shards):
            create_shard(folder / f"{place}-0", values, place).close()
            for index in range(replicas):
                self.start(place, index)

    def start(self, place, index, wait=True, name=None):
        path, create = self.folder / (name or f"{place}-{index}"), partial(create_shard, place=place)
        server = ReplicaServer(path, place, index, self.epochs[place], self.find, self.credentials, create)
        self.servers[place, index], self.addresses[place, index] = server, server.address
        if wait:
            self.eventually(lambda: self.state(place, index).condition == "serving")

    def stop(self, place, index):
        self.servers.pop((place, index)).close()

    def find(self, place, index):
        return self.addresses.get((place, index))

    def state(self, place, index):
        return self.servers[place, index].replica.state([])

    def shard(self, place):
        shard = RemoteShard(place, len(self.epochs[0]), self.find, self.credentials, 1 << 24)
        return self.stack.enter_context(closing(shard))

    def client(self, **options):
        """With a coordinator of its own."""
        coordinator = ServedCoordinator.remote([self.shard(place) for place in range(len(self.epochs))])
        front = Front(coordinator, Access(), 0)
        self.stack.callback(front.stop)
        return self.stack.enter_context(Client.connect(front.address, **options))

    def contents(self, place, index):
        contents = self.servers[place, index].replica.disk.contents
        values = [each for each in contents.value_digests() if each.name != replication.EPOCH]
        return values, list(each_digest(contents))

    def close(self):
        self.stack.close()
        for server in self.servers.values():
            server.close()


@pytest.fixture
def network(tmp_path, eventually, monkeypatch):
    monkeypatch.setattr(replication, "HEARTBEAT", 0.1)
    with ExitStack() as stack:
        yield lambda shards=1, replicas=2, credentials=SECRET: stack.enter_context(
            closing(Network(tmp_path, shards, replicas, credentials, eventually))
        )


def put(product_id, **metadata):
    return [Put(product_id, [], metadata)]


def write_as(request_id, shard, writes):
    with calling(Call(request_id=request_id)):
        return shard.write(writes)


def test_while_a_replica_is_down_its_shard_reads_and_the_others_write(network, products, shots):
    net = network(shards=2)
    shop = net.client(retry=0)
    shop.ingest(products)
    before = shop.search(shots[0].jpeg()).candidates
    for index in (0, 1):
        net.stop(0, index)
        assert shop.search(shots[0].jpeg()).candidates == before
        with pytest.raises(ShardUnavailableError, match=rf"shard 0 takes no writes.*replica {index}"):
            shop.add("d", packshot(9))
        assert shop.add("a", packshot(9), {"index": index}).metadata == {"index": index} and shop.delete("a")
        net.start(0, index)
    assert shop.get("d") is None and net.contents(0, 0) == net.contents(0, 1)


def test_a_missing_shard_is_an_error_unless_a_partial_result_was_asked_for(network, products, shots):
    net = network(shards=2, replicas=1)
    shop = net.client(retry=0)
    shop.ingest(products)
    [kept, *_] = (seed for seed in range(8) if net.shard(1).get(f"sku-{seed}"))
    assert shop.search(shots[kept].jpeg(), partial=True).missing_shards == []
    net.stop(0, 0)
    for method in ("auto", "regional", "sparcl"):
        with pytest.raises(ShardUnavailableError, match="shard 0 has no replica"):
            shop.search(shots[kept].jpeg(), method=method)
        result = shop.search(shots[kept].jpeg(), method=method, partial=True)
        assert result.missing_shards == [0]
        assert all(net.shard(1).get(each.product_id) for each in result.candidates)
    assert shop.search(shots[kept].jpeg(), partial=True).best.product_id == f"sku-{kept}"
    assert shop.add("a", packshot(9)) and shop.delete("a")  # although the word weights cannot be counted
    net.stop(1, 0)
    with pytest.raises(ShardUnavailableError):
        shop.search(shots[kept].jpeg(), partial=True)


def test_a_coordinator_is_ready_while_every_shard_has_a_replica(network, eventually):
    net = network(shards=2)
    front = Front(ServedCoordinator.remote([net.shard(0), net.shard(1)]), Access(), 0, 0)
    net.stack.callback(front.stop)
    web = net.stack.enter_context(httpx2.Client(base_url=front.url, trust_env=False, timeout=60))

    def down():
        lines = web.get("/metrics").text.splitlines()
        return [line for line in lines if line.startswith("packshot_replica_up") and line.endswith(" 0.0")]

    net.stop(1, 0)
    assert web.get("/readyz").is_success and down() == ['packshot_replica_up{replica="0",shard="1"} 0.0']
    net.stop(1, 1)
    assert len(down()) == 2 and web.get("/healthz").is_success
    for answer in (web.get("/readyz"), web.get("/v1/stats")):
        assert answer.status_code == 503 and "shard 1 has no replica" in answer.json()["message"]
    net.start(1, 1)
    eventually(lambda: web.get("/readyz").is_success)


def test_a_write_through_one_coordinator_is_seen_by_the_next_search_through_another(network, products, shots):
    net = network(shards=2)
    writer, reader = net.client(), net.client()
    writer.ingest(products)
    photo = shots[0].jpeg()
    for price in range(3):
        assert reader.search(photo).best.metadata == ({"price": price - 1} if price else {})
        writer.add("sku-0", products / "sku-0.jpg", {"price": price})
    unweighted = reader.search(photo, 8).candidates
    ServedCoordinator.remote([net.shard(0), net.shard(1)]).refresh_weights()
    assert reader.search(photo, 8).candidates == net.client().search(photo, 8).candidates != unweighted
    writer.delete("sku-0")
    assert "sku-0" not in [each.product_id for each in reader.search(photo).candidates]


def test_a_retry_never_undoes_a_later_write(network):
    net = network()
    shard = net.shard(0)
    assert write_as("add", shard, put("a")) == [False]
    assert write_as("delete", shard, [Delete("a")]) == [True]
    net.stop(0, 0)
    shutil.rmtree(net.folder / "0-0")  # even a new primary knows the old one's writes
    net.start(0, 0)
    net.eventually(lambda: net.state(0, 0).sequence == 2)
    shard = net.shard(0)
    assert write_as("add", shard, put("a")) == [False] and shard.get("a") is None
    write_as("again", shard, put("a"))
    assert write_as("delete", shard, [Delete("a")]) == [True] and shard.get("a")


@pytest.mark.parametrize("ahead", [0, 1])
def test_a_write_that_reached_one_replica_only_reaches_the_other(network, eventually, ahead):
    net = network()
    net.shard(0).write(put("a") + put("b"))
    net.stop(0, ahead)
    with closing(replication.LocalShard.open(net.folder / f"0-{ahead}")) as disk:  # as if killed in between
        journal = Journal(disk)
        journal.commit(journal.numbered([Delete("a"), *put("b", price=1), SetValue("note", b"x")], "cut"))
    net.start(0, ahead)
    eventually(
        lambda: net.state(0, 1 - ahead).sequence == 2 and net.state(0, 1 - ahead).condition == "serving"
    )
    assert net.contents(0, 0) == net.contents(0, 1)
    assert write_as("cut", net.shard(0), [Delete("a")])[0] and net.state(0, 0).sequence == 2


def test_an_outdated_disk_catches_up_and_an_empty_one_never_serves_alone(network, products, stored_products):
    net = network()
    shop = net.client()
    shop.add("old", packshot(9))
    net.stop(0, 1)
    shutil.copytree(net.folder / "0-1", net.folder / "outdated")
    net.start(0, 1)
    shop.delete("old")
    shop.ingest(products)
    shop.backup(net.folder / "from-both")
    net.stop(0, 1)
    net.start(0, 1, name="outdated")
    assert net.contents(0, 0) == net.contents(0, 1)
    net.stop(0, 0)
    assert sorted(stored_products(shop)) == [f"sku-{seed}" for seed in range(8)]
    net.stop(0, 1)
    net.start(0, 1, name="empty", wait=False)
    net.eventually(lambda: "no whole copy" in net.state(0, 1).cause)
    with pytest.raises(ShardUnavailableError, match="no whole copy"):
        shop.get("sku-0")


def test_a_replaced_primary_stops_serving(network, eventually):
    net = network()
    old = net.servers[0, 0]
    stale = net.stack.enter_context(closing(RemoteShard(0, 1, lambda *_: old.address, SECRET)))
    stale.write(put("a"))
    net.stack.callback(old.close)
    net.epochs[0] = [5, 1]
    net.start(0, 0, name="new")
    for call in (lambda: stale.write(put("lost")), lambda: stale.get("a")):
        with pytest.raises(ShardUnavailableError):
            call()
        eventually(lambda: old.replica.state([]).condition == "replaced")
    net.shard(0).write(put("b"))
    assert [each.name for each in net.contents(0, 0)[1]] == ["a", "b"] and net.contents(0, 0) == net.contents(
        0, 1
    )


def test_a_silent_replica_is_passed_over_and_a_deadline_ends_the_wait_for_the_last(network, shots):
    net = network()
    net.shard(0).write(put("a"))
    with socket.create_server(("127.0.0.1", 0)) as silent:  # it accepts connections, and says nothing
        for index in (0, 1):
            real, net.addresses[0, index] = net.addresses[0, index], f"127.0.0.1:{silent.getsockname()[1]}"
            with calling(Call(time.monotonic() + 4)):  # gRPC itself would give up after 5 s
                assert all(net.shard(0).get("a") for _ in range(3))
            net.addresses[0, index] = real
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with (
            closing(RemoteShard(0, 2, lambda *_: address, SECRET)) as shard,
            calling(Call(time.monotonic() + 1)),
            pytest.raises((ShardUnavailableError, DeadlineError), match=r"in time|deadline"),
        ):
            shard.get("a")


def test_shards_answer_only_their_own_cluster(network):
    ours = Credentials("secret", self_signed())
    net = network(shards=2, replicas=1, credentials=ours)

    def ask(credentials, place=0):
        with closing(Link(place, 0, lambda *_: net.addresses[0, 0], credentials)) as link:
            return link.ask("stats", timeout=30)

    assert ask(ours).products == 0
    with pytest.raises(AccessError, match="secret"):
        ask(Credentials("guess", ours.certificate))
    with pytest.raises(UnavailableError, match="shard 0 has that address"):
        ask(ours, place=1)
    for stranger in (Credentials("secret"), Credentials("secret", self_signed())):
        with pytest.raises(UnavailableError, match="cannot reach"):
            ask(stranger)


def test_covers_rank_the_same_in_one_embedded_shard_and_in_four_over_grpc(
    network, shared_data, tmp_path, monkeypatch
):
    monkeypatch.setattr("packshot.cluster.weights.CHECK_SECONDS", 600)  # a stall must not skip a count
    remote = network(shards=4, replicas=1).client()
    with Client.open(tmp_path / "embedded", model="none") as embedded:
        for shop in (embedded, remote):
            assert not shop.ingest(shared_data / "covers" / "catalog.csv").failures
        rows = (shared_data / "covers" / "queries.csv").read_text().splitlines()[1:]
        for method, step in [("auto", 8), ("regional", 66), ("sparcl", 66)]:
            for row in rows[::step]:
                photo = shared_data / "covers" / row.split(",")[0]
                here, there = (shop.search(photo, 10, method=method) for shop in (embedded, remote))
                assert here.candidates and (here.status, here.candidates) == (there.status, there.candidates)
                assert here.response_ratio == there.response_ratio
