"""The public service: keys, TLS, fail-over, uploads, and what a client in another language sees."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import grpc
import pytest
from click.testing import CliRunner
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from packshot.client import AccessError, Client, DeadlineError, InvalidArgumentError, UnavailableError
from packshot.client.cli import main
from packshot.client.synthetic import encode, packshot
from packshot.cluster.access import Access
from packshot.cluster.certificate import self_signed
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto.errors import ClusterError
from packshot.proto.requests import CatalogOptions
from packshot.proto.rpc import open_channel, path_of
from packshot.proto.v1 import catalog_pb2 as pb

SEARCH_KEY, WRITE_KEY = "s" * 16, "w" * 16
CATALOG = pb.DESCRIPTOR.services_by_name["Catalog"]


@pytest.fixture
def coordinator(tmp_path):
    with closing(ServedCoordinator.local(tmp_path / "catalog", CatalogOptions(model="none"))) as opened:
        yield opened


@pytest.fixture
def front(coordinator):
    with ExitStack() as stack:

        def start(**access):
            server = Front(coordinator, Access(**access), 0)
            stack.callback(server.stop)
            return server

        yield start


def call(address, name, *requests, key=None):
    """As generated code would, with nothing of our client."""
    with open_channel(address, None, 1 << 24) as channel:
        headers = [("authorization", f"Bearer {key}")] if key else []
        stub = channel.stream_stream(path_of(CATALOG.methods_by_name[name]))
        return list(stub((each.SerializeToString() for each in requests), 60, headers))


def test_every_method_checks_the_key(front):
    address = front(search_key=SEARCH_KEY, write_key=WRITE_KEY).address

    def code(name, key):
        try:
            call(address, name, pb.StatsRequest(), key=key)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    for name in CATALOG.methods_by_name:
        assert code(name, None) == code(name, "x" * 16) == "UNAUTHENTICATED"
        allowed = code(name, WRITE_KEY)
        assert allowed in ("OK", "INVALID_ARGUMENT", "FAILED_PRECONDITION")
        reads = name in ("Search", "Get", "List", "Picture", "Stats")
        assert code(name, SEARCH_KEY) == (allowed if reads else "PERMISSION_DENIED")


def test_the_client_sends_its_key_and_explains_a_refusal(front, products, monkeypatch):
    address = front(search_key=SEARCH_KEY, write_key=WRITE_KEY).address
    with Client.connect(address) as shop, pytest.raises(AccessError, match="needs a key"):
        shop.stats()
    with Client.connect(address, key=SEARCH_KEY) as shop, pytest.raises(AccessError, match="write key"):
        shop.ingest(products)
    monkeypatch.setenv("PACKSHOT_KEY", WRITE_KEY + "\n")
    with Client.connect(address) as shop:
        assert shop.ingest(products).images == 8


@pytest.mark.parametrize("keys", [("", ""), ("", WRITE_KEY), (WRITE_KEY, WRITE_KEY), ("short", WRITE_KEY)])
@pytest.mark.parametrize("command", [["serve"], ["cluster", "up"]])
def test_nothing_listens_beyond_loopback_without_two_good_keys(command, keys, tmp_path):
    variables = dict(zip(("PACKSHOT_SEARCH_KEY", "PACKSHOT_WRITE_KEY"), keys, strict=True))
    result = CliRunner().invoke(main, [*command, "--data", str(tmp_path), "--host", "0.0.0.0"], env=variables)
    assert result.exit_code == 1 and "PACKSHOT_WRITE_KEY" in result.stderr and not list(tmp_path.iterdir())


def test_serve_with_tls_from_the_command_line(serving, products, shots, tmp_path):
    certificate = self_signed("localhost")
    (chain := tmp_path / "chain.pem").write_bytes(certificate.chain)
    (key := tmp_path / "key.pem").write_bytes(certificate.key)
    (photo := tmp_path / "photo.jpg").write_bytes(shots[2].jpeg())
    with serving(tmp_path / "catalog", "--tls-cert", chain, "--tls-key", key) as (address, process):
        url = address.replace("127.0.0.1", "localhost")

        def run(*arguments):
            return CliRunner().invoke(main, [*map(str, arguments), "--url", url])

        assert "Loaded 8 images" in run("ingest", products, "--tls-ca", chain).stdout
        assert "match, sku-2" in run("search", photo, "--tls-ca", chain).stdout
        assert all("cannot reach" in run("search", photo, *tls).stderr for tls in ([], ["--tls"]))
        process.terminate()
        assert process.wait() == 0
    swapped = ["serve", "--data", str(tmp_path), "--tls-cert", str(key), "--tls-key", str(chain)]
    assert "not a PEM certificate" in CliRunner().invoke(main, swapped).stderr


def test_health_and_reflection_need_no_key(front):
    with open_channel(front(search_key=SEARCH_KEY, write_key=WRITE_KEY).address, None, 1 << 24) as channel:
        for service in ("", CATALOG.full_name):
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert answer.status == answer.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert CATALOG.full_name in reflected.get_services()
        assert reflected.FindFileContainingSymbol(CATALOG.full_name).name == pb.DESCRIPTOR.name


def test_a_port_is_never_shared(front, coordinator):
    with pytest.raises(ClusterError, match="cannot listen"):
        Front(coordinator, Access(), front().port)


def test_plain_messages_add_and_search_and_a_retry_is_applied_once(front, shots):
    address = front().address
    image = {"data": {"file": encode(packshot(0))}}
    add = pb.AddRequest(product_id="tea", images=[image], metadata='{"price": 2}', request_id="first")
    call(address, "Add", add)
    [answer] = call(address, "Search", pb.SearchRequest(image={"file": shots[0].jpeg()}))
    result = pb.SearchResponse.FromString(answer).result
    assert (result.status, result.candidates[0].metadata) == ("match", '{"price": 2}')
    assert result.candidates[0].box.x2 > result.candidates[0].box.x1
    call(address, "Delete", pb.DeleteRequest(product_id="tea"))
    call(address, "Add", add)
    assert call(address, "Get", pb.GetRequest(product_id="tea")) == [b""]


def test_the_server_opens_no_path_that_a_caller_names(front, products):
    address = front().address
    upload = pb.Upload(row={"product_id": "tea", "image": str(products / "sku-0.jpg")})
    [answer] = call(address, "Ingest", upload)
    assert "empty" in pb.Committed.FromString(answer).receipts[0].failure
    assert call(address, "Get", pb.GetRequest(product_id="tea")) == [b""]


def test_ingesting_again_rewrites_only_what_changed(front, products, tmp_path, monkeypatch):
    monkeypatch.setattr("packshot.cluster.ingestion.BATCH_SECONDS", 600)  # one batch, on any machine
    shutil.copytree(products, tmp_path / "in")
    manifest = tmp_path / "list.csv"

    def ingest(price):
        rows = [f"in/sku-{seed}.jpg,p{seed // 2},{price if seed == 3 else seed}" for seed in range(8)]
        manifest.write_text("\n".join(["image,product_id,price", *rows]))
        assert shop.ingest(manifest).images == 8
        return shop.stats().segments  # every write of images makes one

    with Client.connect(front().address) as shop:
        assert ingest(3) == ingest(3) == ingest(99) == 1
        assert [shop.get(f"p{number}").metadata["price"] for number in range(4)] == ["1", "99", "5", "7"]
        before = shop.get("p0").images
        (tmp_path / "in" / "sku-1.jpg").write_bytes(encode(packshot(20)))
        assert ingest(99) == 2
        assert shop.get("p0").images[0] == before[0] and shop.get("p0").images[1:] != before[1:]


def test_a_file_name_that_is_not_utf8_loads(front, tmp_path):
    (tmp_path / "in" / "tea").mkdir(parents=True)
    (tmp_path / "in" / "tea" / os.fsdecode(b"th\xe9.jpg")).write_bytes(encode(packshot(0)))
    with Client.connect(front().address) as shop:
        assert shop.ingest(tmp_path / "in").images == shop.ingest(tmp_path / "in").images == 1
        assert len(shop.get("tea").images) == 1


def test_the_next_server_takes_over_in_the_middle_of_an_ingestion(front, serving, products, tmp_path):
    for copy in range(80):  # more than one batch
        shutil.copytree(products, tmp_path / "in" / f"p{copy}", copy_function=shutil.copy)
    for number, file in enumerate(sorted((tmp_path / "in").glob("*/*"))):
        file.write_bytes(encode(packshot(number % 8, 24).rotate(number)))
    steps = []
    with serving(tmp_path / "catalog") as (address, process):

        def kill_the_first(done, total):
            process.send_signal(signal.SIGKILL)
            steps.append(done)

        with Client.connect([address, front().address]) as shop:
            report = shop.ingest(tmp_path / "in", kill_the_first)
            assert (report.images, report.failures, shop.stats().images) == (640, [], 640)
    assert steps[0] < 640 == steps[-1] and steps == sorted(steps)


def test_wrong_addresses_and_silent_servers_are_clear_errors():
    for address in ("", "http://localhost:7400", "localhost:99999", []):
        with pytest.raises(InvalidArgumentError):
            Client.connect(address)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{port.getsockname()[1]}"
        with (
            Client.connect(address) as shop,
            pytest.raises(UnavailableError, match=f"cannot reach {address}"),
        ):
            shop.stats()
        port.listen()
        with Client.connect(address, timeout=0.2) as shop, pytest.raises(DeadlineError):
            shop.stats()


def test_a_connected_client_imports_nothing_of_the_engine(front, products, shots, tmp_path):
    script = """
import sys
from PIL import Image
from packshot.client import Client
with Client.connect(sys.argv[1]) as shop:
    shop.ingest(sys.argv[2])
    assert shop.search(Image.open(sys.argv[3])).best.product_id == "sku-1"
    shop.backup(sys.argv[3] + ".backup")
heavy = {"torch", "ray", "cv2", "numba", "lmdb"} & set(sys.modules)
assert not heavy, heavy
"""
    (photo := tmp_path / "photo.jpg").write_bytes(shots[1].jpeg())
    subprocess.run([sys.executable, "-P", "-c", script, front().address, products, photo], check=True)


def test_serving_and_embedded_use_import_no_ray():
    script = "import sys, packshot.client.cli, packshot.cluster.front, packshot.cluster.served\n"
    script += "list(packshot.client.cli.main.commands.values())\n"
    subprocess.run([sys.executable, "-P", "-c", script + "assert 'ray' not in sys.modules"], check=True)
