"""The HTTP API, as curl or another language sees it."""

import dataclasses
import http.client
import io
import json
import logging
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import grpc
import httpx2
import pytest
from click.testing import CliRunner
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from packshot.client import Client, ImageError
from packshot.client.cli import main
from packshot.client.synthetic import encode, packshot
from packshot.cluster import http_gate, request_log
from packshot.cluster.access import Access
from packshot.cluster.admission import TURNS
from packshot.cluster.certificate import self_signed
from packshot.cluster.front import Front
from packshot.cluster.http_messages import SearchArguments
from packshot.cluster.served import ServedCoordinator
from packshot.proto import public
from packshot.proto.errors import ClusterError
from packshot.proto.requests import CatalogOptions, NewImage, SearchOptions
from packshot.proto.results import SearchResult
from packshot.proto.rpc import open_channel

SEARCH_KEY, WRITE_KEY = "search-key-0123456789", "write-key-0123456789"
KEYS = {"search_key": SEARCH_KEY, "write_key": WRITE_KEY}
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def coordinator(tmp_path_factory):
    """Holds sku-0 to sku-3, in two shards."""
    folder = tmp_path_factory.mktemp("http")
    with closing(ServedCoordinator.local(folder, CatalogOptions(2, model="none"))) as opened:
        for seed in range(4):
            opened.add(f"sku-{seed}", [NewImage(encode(packshot(seed)))], {"price": seed}, False)
        yield opened


@pytest.fixture
def start(coordinator, tmp_path):
    """Gives a client of a new front, which is its attribute `front`."""
    with ExitStack() as stack:

        def started(**access):
            front = Front(coordinator, Access(**access), 0, 0, tmp_path)
            stack.callback(front.stop)
            client = stack.enter_context(httpx2.Client(base_url=front.url, trust_env=False, timeout=120))
            client.front = front
            return client

        yield started


@pytest.fixture
def web(start):
    return start()


@pytest.fixture
def log():
    """Gives the lines logged so far."""
    logger, text = request_log.call_log, io.StringIO()
    before = logger.handlers[:], logger.level, logger.propagate
    request_log.log_requests_to(logging.StreamHandler(text))
    yield lambda: text.getvalue().splitlines()
    logger.handlers, level, logger.propagate = before
    logger.setLevel(level)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (
            each.name.removeprefix("packshot_"),
            *(value for _, value in sorted(each.labels.items())),
        ): each.value
        for family in families
        for each in family.samples
    }


def test_a_search_answers_as_the_command_line_does(web, shots, tmp_path):
    (photo := tmp_path / "photo.jpg").write_bytes(shots[1].jpeg(orientation=6))
    arguments = ["search", str(photo), "--url", web.front.address, "--json", "--top", "2", "--all-objects"]
    expected = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert expected["best"]["product_id"] == expected["objects"][0]["product_id"] == "sku-1"
    form = web.post(
        "/v1/search?top=2", files={"image": photo.open("rb")}, data={"all_objects": "true"}
    ).json()
    raw = web.post("/v1/search?top=2&all_objects=true", content=photo.read_bytes()).json()
    for answer, name in ((form, "photo.jpg"), (raw, "")):
        assert answer["timings_ms"]["total"] > 0
        assert answer == expected | {"query": name, "timings_ms": answer["timings_ms"]}


def test_every_search_option_arrives(web, shots, coordinator, monkeypatch):
    assert dict(SearchArguments()) == dataclasses.asdict(SearchOptions())
    passing = web.post("/v1/search", params={"filter": '{"price": 2}'}, content=shots[1].jpeg()).json()
    assert passing["status"] == "no_match" and {each["product_id"] for each in passing["candidates"]} <= {
        "sku-2"
    }

    seen, result = [], coordinator.search(shots[0].jpeg(), SearchOptions())
    monkeypatch.setattr(coordinator, "search", lambda image, options: seen.append(options) or result)
    plain = {"top": 3, "method": "regional", "partial": True, "verify": False, "kernel": "bow", "theta": 2.5}
    web.post("/v1/search", params=plain | {"region": "1,2.5,30,40"}, content=b"photo").raise_for_status()
    assert seen == [SearchOptions(**plain, region=(1, 2.5, 30, 40))]


@pytest.mark.parametrize("product_id", ["a/b/", "/../sku-0", "緑茶 é+%2F?#&", "sku-0\n", "00123"])
def test_a_product_with_any_id_is_added_changed_and_deleted(web, product_id):
    path = f"/v1/products/{quote(product_id, safe='')}"
    files = [("image", encode(packshot(seed))) for seed in (10, 11)]
    fields = {"product_id": product_id, "metadata": '{"title": "Thé", "price": 2}'}
    added = web.post("/v1/products", data=fields, files=files).json()
    assert (added["product_id"], len(added["images"])) == (product_id, 2) and web.get(path).json() == added
    named = {"product_id": product_id, "image_id": added["images"][1]["image_id"]}
    picture = web.get("/v1/picture", params=named)
    assert picture.content == web.front.coordinator.picture(**named)
    assert picture.headers["content-type"] == "image/jpeg"

    assert web.patch(path, json={"metadata": {"price": 3}}).json()["metadata"] == {"title": "Thé", "price": 3}
    assert web.patch(path, json={"metadata": {"a": 1}, "replace": True}).json()["metadata"] == {"a": 1}
    anew = {"product_id": product_id, "replace": True, "box": "0,0,200,200"}
    assert len(web.post("/v1/products", params=anew, content=files[0][1]).json()["images"]) == 1

    assert web.delete(path).status_code == 204
    gone = web.delete(path), web.get(path), web.patch(path, json={"metadata": {}})
    assert [each.status_code for each in (*gone, web.get("/v1/picture", params=named))] == [404] * 4
    assert web.get("/v1/stats").json()["products"] == 4


def test_pages_cover_the_catalog_once(web):
    def page(**parameters):
        found = web.get("/v1/products", params=parameters).json()
        return [each["product_id"] for each in found["products"]], found["next"]

    assert page(limit=2) == (["sku-0", "sku-1"], "sku-1")
    assert page(limit=2, after="sku-1") == (["sku-2", "sku-3"], None)
    assert page(filter='{"price": 3}') == (["sku-3"], None)


_PHOTO = {"content": b"not a photo"}
_TWO = {"files": [("image", b"a"), ("image", b"b")]}


def test_bad_requests_name_their_cause(web):
    for call, body, status, cause in [
        ("POST /v1/search", _PHOTO, 400, "not an image"),
        ("POST /v1/search", {}, 400, "upload the image"),
        ("POST /v1/search", _TWO, 400, "one photo"),
        ("POST /v1/search", _PHOTO | {"headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ("POST /v1/search?top=0", _PHOTO, 400, "top must be"),
        ("POST /v1/search?top=many", _PHOTO, 400, "top: "),
        ("POST /v1/search?top=1&top=2", _PHOTO, 400, "top is given more than once"),
        ("POST /v1/search?toop=1", _PHOTO, 400, "toop: unknown argument"),
        ("POST /v1/search?region=1,2,3", _PHOTO, 400, "region"),
        ("POST /v1/search?filter=brand", _PHOTO, 400, "JSON"),
        ("POST /v1/products", _PHOTO, 400, "product_id"),
        ("POST /v1/products?product_id=a&metadata=[1]", _PHOTO, 400, "metadata"),
        ("POST /v1/products?product_id=a&box=0,0,9,9", _TWO, 400, "one image"),
        ("PATCH /v1/products/sku-0", {"json": {"price": 1}}, 400, "price: unknown argument"),
        ("PATCH /v1/products/sku-0", {"content": b"price=1"}, 400, "JSON"),
        ("PATCH /v1/products/sku-0", {"content": b'{"metadata": {"a": NaN}}'}, 400, "JSON"),
        ("DELETE /v1/products/sku-0?dry_run=true", {}, 400, "dry_run: unknown argument"),
        ("GET /v1/products?limit=0", {}, 400, "limit"),
        ('GET /v1/products?filter={"colour":1}', {}, 400, "colour"),
        ('GET /v1/products?filter={"price":{"gt":1},"price":{"lt":3}}', {}, 400, "twice"),
        ('GET /v1/products?filter={"price":1}&filter={"price":2}', {}, 400, "more than once"),
        ("GET /v1/search", {}, 405, "Method"),
        ("GET /docs", {}, 404, "openapi.json"),
        ("GET /web/missing.js", {}, 404, "no such file"),
    ]:
        answer = web.request(*call.split(), **body)
        assert (call, answer.status_code) == (call, status) and cause in answer.json()["message"], answer.text
        assert answer.json()["request_id"] == answer.headers["x-request-id"]
    assert web.post("/v1/search", **_PHOTO).json()["error"] == "ImageError"


def test_the_server_opens_no_path_or_url_that_a_request_names(web, products):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in (str(products / "sku-0.jpg"), f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"):
            forms = [{"files": {"image": (None, name)}}, {"files": {"image": (name, b"")}}]
            for body in (*forms, {"json": {"image": name}}, {"content": name}):
                for path in ("/v1/search", "/v1/products?product_id=a"):
                    assert web.post(path, **body).status_code == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_uploads_are_refused_before_they_are_read(start, monkeypatch):
    def status_without_the_body(length, headers):
        with closing(http.client.HTTPConnection(web.base_url.host, web.base_url.port, 60)) as connection:
            connection.request("POST", "/v1/search", headers=headers | {"Content-Length": str(length)})
            return connection.getresponse().status

    web = start(**KEYS)
    assert status_without_the_body(10, {}) == 401
    assert status_without_the_body(http_gate.MAX_BODY + 1, bearer(SEARCH_KEY)) == 413
    monkeypatch.setattr(http_gate, "MAX_BODY", 1000)
    assert (
        web.post("/v1/search", content=iter([b"x" * 600] * 2), headers=bearer(SEARCH_KEY)).status_code == 413
    )
    monkeypatch.setattr(http_gate, "STALL_SECONDS", 0.05)
    assert status_without_the_body(10, bearer(SEARCH_KEY)) == 504


def test_every_documented_route_checks_the_key(start):
    web, denied = start(**KEYS), {}
    for path, methods in web.get("/openapi.json").json()["paths"].items():
        for method, route in methods.items():
            *others, allowed = [
                web.request(method, path.format(product_id="none"), headers=headers).status_code
                for headers in ({}, bearer("x" * 16), bearer(SEARCH_KEY), bearer(WRITE_KEY))
            ]
            assert allowed in (200, 400, 404) and ("security" in route) == (others[0] == 401)
            denied[route["operationId"]] = [status for status in others if status != allowed]
    assert denied == (
        {name: [] for name in ("health", "ready")}
        | {name: [401, 401] for name in ("search", "preview", "list", "get", "picture", "stats", "metrics")}
        | {name: [401, 401, 403] for name in ("add", "update", "delete")}
    )


def test_a_keyless_server_answers_no_other_site(start):
    def statuses(client, headers):
        return {
            client.request(m, "/v1/products/none", headers=headers).status_code for m in ("GET", "DELETE")
        }

    web, keyed = start(), start(**KEYS)
    own, port = web.front.url, web.base_url.port
    rebound = {"Host": f"shop.example:{port}", "Sec-Fetch-Site": "same-origin"}
    for headers in (
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "localhost.shop.example"},
        rebound,
    ):
        assert statuses(web, headers) == {403}, headers
    for headers in ({"Origin": own}, {"Host": f"LocalHost:{port}"}, {"Host": "[::1]:80"}, {"Host": "[::1]"}):
        assert statuses(web, headers) == {404}, headers
    assert web.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).is_success
    assert statuses(keyed, rebound | bearer(WRITE_KEY)) == {404}  # with keys, it may have any name


def test_a_preview_is_upright_and_tells_the_full_size(web):
    answer = web.post("/v1/preview", content=encode(Image.new("RGB", (1000, 2560)), "WEBP", orientation=6))
    assert (answer.headers["x-photo-size"], Image.open(io.BytesIO(answer.content)).size) == (
        "1000x2560",
        (500, 1280),
    )


def test_metrics_count_both_protocols_alike(web, shots, eventually):
    with Client.connect(web.front.address) as shop:
        shop.search(shots[0].jpeg())
        with pytest.raises(ImageError):
            shop.search(b"not a photo")
    for photo in (shots[1].jpeg(), shots[7].jpeg(), b"not a photo"):
        web.post("/v1/search", content=photo)
    found, stats = samples(web), web.get("/v1/stats").json()
    counts = [
        found["requests_total", c, "search", p] for p in ("grpc", "http") for c in ("OK", "INVALID_ARGUMENT")
    ]
    assert counts == [1, 1, 2, 1] and found["request_seconds_count", "search", "http"] == 3
    assert [found["searches_total", status] for status in ("match", "ambiguous", "no_match")] == [2, 0, 1]
    assert found["search_stage_seconds_count", "total"] == found["search_stage_seconds_count", "decode"] == 3
    assert found["replica_up", "0", "0"] == found["replica_up", "0", "1"] == 1
    for name in ("products", "images"):
        assert found[name, "0"] + found[name, "1"] == stats[name]
    assert found["disk_bytes", "0"] > 0 < found["disk_free_bytes",]


def test_both_protocols_wait_in_one_queue_while_probes_answer(start, coordinator, monkeypatch, eventually):
    release = threading.Event()
    monkeypatch.setattr(coordinator, "search", lambda *_: release.wait(120) and SearchResult("no_match", []))
    web = start()
    with Client.connect(web.front.address) as shop, ThreadPoolExecutor(TURNS + 3) as callers:
        try:
            calls = [callers.submit(shop.search, b"photo") for _ in range(TURNS)]
            calls += [callers.submit(web.post, "/v1/search", content=b"photo") for _ in range(3)]
            eventually(
                lambda: [samples(web)[name,] for name in ("busy_workers", "queue_depth")] == [TURNS, 3]
            )
            assert web.get("/healthz").is_success and web.get("/readyz").is_success
            monkeypatch.setattr(http_gate, "MAX_CALLS", 3)
            refused = web.post("/v1/search", content=b"photo")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        finally:
            release.set()
    assert calls[-1].result().status_code == 200 and samples(web)["queue_depth",] == 0


def test_each_request_logs_one_safe_line_with_its_id(start, log, coordinator, monkeypatch, eventually):
    web, nasty = start(**KEYS), "a\nb\x1b[31m\u202e"
    web.headers.update(bearer(SEARCH_KEY))
    assert web.get("/v1/stats", headers={"X-Request-ID": "order-1"}).headers["x-request-id"] == "order-1"
    made = web.get(f"/v1/products?{quote(nasty)}=1", headers={"X-Request-ID": 'a "b"'}).headers[
        "x-request-id"
    ]
    web.get("/healthz")
    with open_channel(web.front.address, None, 1 << 20) as channel:
        stats = channel.unary_unary(public.METHODS["stats"].path)
        _, call = stats.with_call(
            b"", 60, [("authorization", f"Bearer {WRITE_KEY}"), ("x-request-id", "order-2")]
        )
        assert dict(call.trailing_metadata())["x-request-id"] == "order-2"
        with pytest.raises(grpc.RpcError) as refused:
            stats(b"", 60, [("authorization", "Bearer a-mistyped-key")])
    monkeypatch.setattr(coordinator, "stats", lambda: {}[nasty])
    failed = web.get("/v1/stats")
    assert (
        failed.status_code == 500
        and failed.json()["message"] == "the server failed with KeyError: see its log"
    )

    eventually(lambda: len(log()) >= 6)
    lines = [json.loads(line) for line in log()]
    assert [(each["request_id"], each["protocol"], each["code"]) for each in lines if "code" in each] == [
        ("order-1", "http", "OK"),
        (made, "http", "INVALID_ARGUMENT"),
        ("order-2", "grpc", "OK"),
        (dict(refused.value.trailing_metadata())["x-request-id"], "grpc", "UNAUTHENTICATED"),
        (failed.headers["x-request-id"], "http", "INTERNAL"),
    ]
    assert re.fullmatch("[0-9a-f]{32}", made) and nasty in lines[1]["error"]
    assert "KeyError" in lines[4]["traceback"] and lines[4]["request_id"] == lines[5]["request_id"]
    text = "".join(log())
    assert text.isascii() and text.isprintable() and "-key" not in text


def test_tls_covers_http_too(start):
    certificate = self_signed("localhost")
    url = start(certificate=certificate).front.url.replace("127.0.0.1", "localhost")
    trust = ssl.create_default_context(cadata=certificate.chain.decode())
    assert (
        url.startswith("https://") and httpx2.get(f"{url}/readyz", verify=trust, trust_env=False).is_success
    )


def test_a_taken_http_port_is_an_error_and_frees_the_other(web, coordinator):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.raises(ClusterError, match="--http-port"):
        Front(coordinator, Access(), port, web.base_url.port)
    socket.create_server(("127.0.0.1", port)).close()


def test_the_examples_in_the_docs_run(serving, products, shots, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(shots[0].jpeg())
    (tmp_path / "front.jpg").write_bytes((products / "sku-0.jpg").read_bytes())
    text = (ROOT / "docs" / "http.md").read_text() + (ROOT / "README.md").read_text()
    examples = re.findall(r"^(curl .*?(?<!\\))\n(?:# (.*?)\n)?", text, re.MULTILINE | re.DOTALL)
    assert len(examples) >= 9
    with serving(tmp_path / "catalog") as (_, process):
        address = process.stdout.readline().split("//")[-1].strip()
        for command, shown in examples:
            assert "localhost:7401" in command
            script = 'curl() { command curl -q --noproxy "*" --fail-with-body -sS "$@"; }\n' + command
            done = subprocess.run(
                ["sh", "-c", script.replace("localhost:7401", address)],
                cwd=tmp_path,
                env=os.environ | {"PACKSHOT_KEY": SEARCH_KEY},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, command + done.stdout + done.stderr
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.search(pattern, done.stdout, re.DOTALL), command + done.stdout
        process.terminate()
        assert process.wait() == 0


def test_a_cluster_serves_http_and_logs_to_its_folder(cluster, shots, eventually):
    urls = [each["url"] for each in cluster.status()["coordinators"]]
    assert len(set(urls)) == 2
    for url in urls:
        with httpx2.Client(base_url=url, trust_env=False, timeout=120) as web:
            eventually(lambda web=web: sum(v for k, v in samples(web).items() if k[0] == "replica_up") == 4)
            assert web.get("/readyz").is_success and "<title>Packshot" in web.get("/").text
            assert web.get("/v1/stats", headers={"X-Request-ID": "from-a-test"}).json()["shards"] == 2
    logs = cluster.folder / "packshot-cluster" / "logs"
    eventually(lambda: sum("from-a-test" in file.read_text() for file in logs.iterdir()) == 2)

    one, other = (f"{url}/v1" for url in urls)  # what one coordinator writes, the other reads
    only = {"filter": '{"shelf": {"gt": 1}}'}
    with httpx2.Client(trust_env=False, timeout=120) as web:
        web.post(f"{one}/products?product_id=by-http", content=encode(packshot(0))).raise_for_status()
        try:
            changed = web.patch(f"{one}/products/by-http", json={"metadata": {"shelf": 2}}).json()
            assert web.get(f"{other}/products", params=only).json()["products"] == [changed]
            best = web.post(f"{other}/search", params=only, content=shots[0].jpeg()).json()["best"]
            assert (best["product_id"], best["metadata"]) == ("by-http", {"shelf": 2})
        finally:
            assert web.delete(f"{other}/products/by-http").status_code == 204
        assert web.get(f"{one}/products/by-http").status_code == 404


def test_only_a_server_imports_the_web_framework():
    script = """
import sys, packshot.client.cli, packshot.client.remote
list(packshot.client.cli.main.commands.values())
import packshot.cluster.control, packshot.cluster.coordinator
assert not {"fastapi", "starlette", "uvicorn", "pydantic", "prometheus_client"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
