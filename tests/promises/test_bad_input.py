"""Input past the limits, and fuzzed input for the parsers and the servers."""

import json
import random
from contextlib import closing, suppress
from dataclasses import replace

import grpc
import numpy as np
import pytest
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from packshot.client import BackupError, Client, PackshotError, check
from packshot.client.sources import read_source
from packshot.client.synthetic import encode, packshot
from packshot.cluster.access import Access
from packshot.cluster.backup import PUT
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto import public
from packshot.proto.backup_file import framed, read_parts, records_in
from packshot.proto.filters import read_filter
from packshot.proto.requests import CatalogOptions, NewImage, Removal, Row, SearchOptions, Upload
from packshot.proto.rpc import key_header, open_channel
from packshot.proto.v1 import catalog_pb2, shard_pb2
from packshot.shards.contents import LocalContents
from packshot.shards.interface import Amend, ColourQuery, NearestQuery, RegionalQuery, ScanQuery
from packshot.shards.link import METHODS, PLACE_HEADER, Credentials
from packshot.shards.server import ReplicaServer
from packshot.vision.decode import Photo

from .support import new_catalog, picture

SIZES = [300, pytest.param(10_000, marks=pytest.mark.long)]
FILTER = {"price": {"gte": 0, "lt": 5}, "or": [{"price": [1, "two"]}, {"not": {"price": {"exists": True}}}]}
PIECES = [
    b'"',
    b",",
    b"\n",
    b"\r",
    b"\0",
    b"{",
    b"}",
    b"[" * 2000,
    b"1e999",
    b"NaN",
    b"9" * 5000,
    b"\\ud800",
    b"\xff",
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = int(rng.random() ** 2 * len(content))  # headers come first
        piece = rng.choice(
            [rng.randbytes(1), rng.randbytes(4), b"", rng.choice(PIECES), content[at : at + 30] * 2]
        )
        content[at : at + rng.choice([0, len(piece), 1, 30])] = piece
    return bytes(content[: rng.choice([None, None, None, rng.randrange(len(content) + 1)])])


def fields_in(message):
    for field in message.DESCRIPTOR.fields:
        yield message, field
        value = getattr(message, field.name)
        for part in (
            value
            if field.is_repeated
            else [value]
            if field.message_type and message.HasField(field.name)
            else []
        ):
            if isinstance(part, Message):
                yield from fields_in(part)


def with_a_wrong_field(kind, content, rng):
    """Still a message, so that it gets past protobuf to our own checks and kernels."""
    message = kind.FromString(content)
    if not (fields := list(fields_in(message))):
        return content
    owner, field = rng.choice(fields)
    value = getattr(owner, field.name)
    if field.name == "shape":
        size, shapes = int(np.prod(value)), [[], [-1], [0, 1 << 40], [1 << 40, 0], [0, 4], [0, 1]]
        value[:] = shape = rng.choice([*shapes, [size], [size, 1], [1, size], value[::-1], [1, 1, size]])
        owner.data = b"" if 0 in shape else owner.data
    elif field.is_repeated or field.message_type or isinstance(value, bool):
        owner.ClearField(field.name)
    elif isinstance(value, bytes):
        setattr(owner, field.name, rng.choice([rng.randbytes(len(value)), b"\x7f" * len(value), value[1:]]))
    elif isinstance(value, str):
        setattr(
            owner,
            field.name,
            rng.choice(["", "\0" * 600, mutated(value.encode(), rng).decode(errors="replace")]),
        )
    else:
        odd = (
            [float("nan"), float("inf"), 1e300, -1e-300]
            if isinstance(value, float)
            else [(1 << 63) - 1, 1 << 30]
        )
        with suppress(ValueError):  # out of the field's range
            setattr(owner, field.name, rng.choice([0, -1, *odd]))
    return message.SerializeToString()


def fuzz_server(address, headers, service, requests, rounds):
    """Returns the status codes that came."""
    rng, codes = random.Random(0), set()
    with open_channel(address, None, 1 << 28) as channel:
        for _ in range(rounds):
            path, content = rng.choice(requests)
            kind = GetMessageClass(service.methods_by_name[path.rpartition("/")[2]].input_type)
            wrong = mutated(content, rng) if rng.random() < 0.2 else with_a_wrong_field(kind, content, rng)
            try:
                list(channel.stream_stream(path)(iter([wrong]), 60, headers))
                codes.add("OK")
            except grpc.RpcError as error:
                codes.add(error.code().name)
                assert error.code().name in ("INVALID_ARGUMENT", "FAILED_PRECONDITION"), (
                    path,
                    error,
                    wrong[:300],
                )
    return codes


@pytest.fixture
def folder(tmp_path):
    with new_catalog(tmp_path / "catalog") as shop:
        for seed in range(3):
            shop.add(f"sku-{seed}", picture(seed), {"price": seed})
    return tmp_path / "catalog"


@pytest.mark.parametrize("size", ["quick", pytest.param("long", marks=pytest.mark.long)])
def test_past_a_limit_comes_a_refusal_and_within_it_an_answer(scenario, size):
    figures = scenario("limits", size)
    assert all(
        each and each["error"] and "to decode" not in each["error"] for each in figures["refused"].values()
    )
    assert all(each and not each["error"] for each in figures["accepted"].values())


@pytest.mark.parametrize("rounds", SIZES)
def test_no_message_takes_the_public_service_down(folder, rounds):
    pixels, box = np.asarray(packshot(0, 64)), (1.0, 2.0, 40.0, 50.0)
    calls = [
        ("search", [picture(0), SearchOptions(region=box, filter=FILTER)]),
        ("search", [pixels, SearchOptions(method="regional", regions=2)]),
        ("add", ["new", [NewImage(pixels, "a.jpg", box), NewImage(picture(1))], {"price": [1]}, True]),
        ("update", ["new", {"price": 2}, False]),
        ("prune", [[Removal("new", False, ["0" * 16], ["price"])]]),
        ("list", ["sku-0", 5, FILTER]),
        ("picture", ["sku-0", "0" * 16]),
    ]
    requests = [(public.METHODS[name].path, public.METHODS[name].request.dump(each)) for name, each in calls]
    row = Row("line 1", "row", "a.jpg", (0.1, 0.1, 0.9, 0.9), {"price": 3}, True)
    requests.append((public.INGEST, public.UPLOAD.dump(Upload(row, picture(4)))))
    with closing(ServedCoordinator.local(folder, CatalogOptions())) as coordinator:
        front = Front(coordinator, Access(), 0)
        try:
            service = catalog_pb2.DESCRIPTOR.services_by_name["Catalog"]
            assert fuzz_server(front.address, [], service, requests, rounds) >= {"OK", "INVALID_ARGUMENT"}
            with Client.connect(front.address) as shop:
                assert shop.search(picture(2)).best.product_id == "sku-2"
        finally:
            front.stop()
    assert not check(folder).faults


@pytest.mark.parametrize("rounds", SIZES)
def test_no_message_takes_a_shard_down(folder, rounds, eventually):
    path, credentials = folder / "packshot-shards/0", Credentials("secret")
    with closing(LocalContents(path)) as contents:
        [put] = contents.products(["sku-0"])
    features, signatures = put.images[0].features, np.ones((2, 2), np.uint64)
    image = replace(put.images[0], embedding=np.ones(8, np.float16), signature=signatures[0])
    inside = np.ones((len(features.words), 2), np.bool_)
    calls = [
        ("scan", [ScanQuery(features, np.ones(features.words.shape, np.float32), 5, 2, filter=FILTER)]),
        ("scan_regions", [RegionalQuery(features, inside, signatures, "hamming", 40.0, 5, 2)]),
        ("scan_colours", [ColourQuery(features, 5, 2)]),
        ("nearest", [NearestQuery(np.ones((2, 8), np.float32), signatures, 5)]),
        ("write", [[replace(put, product_id="new", images=[image]), Amend("new", {"price": 1})]]),
        ("fetch", [[("sku-0", image.image_id)]]),
        ("page", ["", 5, FILTER]),
    ]
    requests = [(METHODS[name].path, METHODS[name].request.dump(each)) for name, each in calls]
    with closing(ReplicaServer(path, 0, 0, [0], lambda *_: None, credentials, None)) as server:
        eventually(lambda: server.replica.state([]).whole)
        headers = [key_header("secret"), (PLACE_HEADER, "0")]
        service = shard_pb2.DESCRIPTOR.services_by_name["Shard"]
        assert fuzz_server(server.address, headers, service, requests, rounds) >= {"OK", "INVALID_ARGUMENT"}
    assert not check(folder).faults


def test_a_backup_whose_records_do_not_fit_is_refused(folder, tmp_path):
    with Client.open(folder) as shop:
        shop.backup(file := tmp_path / "backup")
    header, first, *_ = records_in(read_parts(file))
    [image] = (put := PUT.load(first)).images
    for change in (
        {"size": (1000, 1000)},
        {"picture": b"text"},
        {"features": replace(image.features, colours=image.features.colours + 60_000)},
        {"embedding": np.ones(8, np.float16), "signature": np.ones(2, np.uint64)},
    ):
        file.write_bytes(
            b"".join(framed([header, PUT.dump(replace(put, images=[replace(image, **change)]))]))
        )
        with pytest.raises(BackupError, match="does not fit"):
            Client.open(tmp_path / "restored").restore(file)
    assert not list((tmp_path / "restored").iterdir())


MANIFESTS = [
    b'image,product_id,x1,y1,x2,y2,name\r\na.jpg,tea,1,2,30,40,"Plum, ""red"""\r\nhttp://127.0.0.1:9/b.jpg,oats,,,,,\r\n',
    b'{"image": "a.jpg", "product_id": 7, "x1": 1, "y1": 1, "x2": 9.5, "y2": 9, "tags": [1, {"a": null}]}\n'
    * 2,
    b"Handle,Title,Variant Price,Tags,Image Src,Image Position\ntea,Tea,1.50,a,a.jpg,1\ntea,,,,b.jpg,2\n",
    b'gs://bucket/a.jpg,i1,set,tea,packagedgoods-v1,Tea,"kind=tea,size=2","0.1,0.1,0.9,0.9"\n' * 2,
]


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("rounds", SIZES)
@pytest.mark.parametrize("parser", ["manifest", "filter", "picture"])
def test_our_parsers_give_values_or_a_clear_error(parser, rounds, tmp_path):
    """Reading a manifest fetches none of its images."""

    def manifest(content):
        (tmp_path / "list.csv").write_bytes(content)
        return read_source(tmp_path / "list.csv")

    kinds = ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"]
    parse, samples = {
        "manifest": (manifest, MANIFESTS),
        "filter": (
            lambda content: read_filter(content.decode(errors="replace")),
            [json.dumps(FILTER).encode()],
        ),
        "picture": (
            lambda content: Photo(content).pixels(16),
            [encode(packshot(0, 32), k, 6) for k in kinds],
        ),
    }[parser]
    rng, refused = random.Random(0), 0
    for sample in samples:
        parse(sample)
    for _ in range(rounds):
        try:
            parse(mutated(rng.choice(samples), rng))
        except PackshotError:
            refused += 1
    assert 0 < refused < rounds
