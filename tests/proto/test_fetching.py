import gzip
import os
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from packshot.proto import downloads
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.fetching import read_location, without_credentials

PICTURE = b"\xff\xd8\xff" + bytes(range(256)) * 400


class Handler(BaseHTTPRequestHandler):
    """A web server and an object store. The path's last part says how it behaves."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.path, self.headers, self.client_address))
        name = self.path.partition("?")[0].rpartition("/")[2]
        with suppress(OSError):
            self.behave(name)

    def behave(self, name):
        redirects = {"moved": "/ok", "circle": "/circle", "to-file": "file:///a.jpg"}
        if name in redirects:
            self.answer(302, Location=redirects[name])
        elif name.isdecimal():
            self.answer(int(name), b"<Error>secret</Error>")
        elif name == "flaky" and len(self.server.requests) < 3:
            self.answer(503)
        elif name == "busy":
            self.answer(429, **{"Retry-After": "3600"})
        elif name == "page":
            self.answer(200, b"\n<!DOCTYPE html><p>Please log in")
        elif name == "huge":
            self.answer(200, length=10**10)
        elif name == "bomb":
            self.answer(200, gzip.compress(bytes(5_000_000)), **{"Content-Encoding": "gzip"})
        elif name == "endless":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not self.server.done.is_set():
                self.wfile.write(PICTURE)
        elif name == "cut":
            self.answer(200, PICTURE[:10], length=len(PICTURE))
            self.close_connection = True
        elif name == "stall":
            self.server.done.wait()
            self.answer(200, PICTURE)
        elif name.startswith("drip"):
            if name == "drip-body":
                self.answer(200, length=100_000)
            else:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nServer: ")
            while not self.server.done.wait(0.02):
                self.wfile.write(b"x")
        else:
            self.answer(200, PICTURE)

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        usual = {"Content-Length": length or len(body), "Last-Modified": self.date_time_string(), "ETag": "1"}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """On loopback. Every address that an object-store client might use leads to it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.done = [], threading.Event()
    server.address = f"127.0.0.1:{server.server_port}"
    server.url = f"http://{server.address}"
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "PACKSHOT_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "HOME": str(tmp_path),
        "PACKSHOT_FETCH_MEGABYTES": "1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "GOOGLE_BASE_URL"), server.url),
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), server.address),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(downloads, "_PAUSES", (0.01, 0.02))
    downloads._store.cache_clear()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    downloads._store.cache_clear()
    server.done.set()
    server.shutdown()
    server.server_close()


def failure(location):
    """The cause. Neither it nor the exceptions behind it may show a credential."""
    with pytest.raises(ImageError) as raised:
        read_location(location)
    assert "secret" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_paths(tmp_path, monkeypatch):
    (path := tmp_path / "a.jpg").write_bytes(PICTURE)
    os.mkfifo(tmp_path / "pipe")
    assert read_location(str(path)) == PICTURE
    assert "No such file" in failure(str(tmp_path / "gone.jpg"))
    assert "cannot read" in failure("a\0.jpg")
    assert all("special file" in failure(str(each)) for each in (tmp_path, tmp_path / "pipe", "/dev/zero"))
    monkeypatch.setenv("PACKSHOT_FETCH_MEGABYTES", "0.1")
    assert "larger than 0.1 MB" in failure(str(path))
    monkeypatch.setenv("PACKSHOT_FETCH_MEGABYTES", "lots")
    with pytest.raises(InvalidArgumentError, match="PACKSHOT_FETCH_MEGABYTES"):
        read_location(str(path))


def test_urls_are_sent_as_meant_over_one_connection(server):
    for path in ("/a%2Fb.jpg?sig=x%2Fy%3D", "/thé vert.jpg", "/moved"):
        assert read_location(f"http://ann:secret@{server.address}{path}") == PICTURE
    paths, headers, connections = zip(*server.requests, strict=True)
    assert paths == ("/a%2Fb.jpg?sig=x%2Fy%3D", "/th%C3%A9%20vert.jpg", "/moved", "/ok")
    assert headers[0]["Authorization"] == "Basic YW5uOnNlY3JldA=="
    assert len(set(connections)) == 1


@pytest.mark.parametrize(
    ("name", "cause", "attempts"),
    [
        ("404", "HTTP 404 Not Found", 1),
        ("403", "HTTP 403", 1),
        ("503", "HTTP 503", 3),
        ("busy", "HTTP 429", 1),
        ("cut", "broke off", 3),
        ("page", "HTML page", 1),
        ("huge", "larger than 1 MB", 1),
        ("endless", "larger than 1 MB", 1),
        ("bomb", "larger than 1 MB", 1),
        ("to-file", "not an http(s) URL", 1),
        ("circle", "too many times", 10),
    ],
)
def test_a_bad_url_names_its_cause(server, name, cause, attempts):
    assert cause in failure(f"http://ann:secret@{server.address}/{name}?token=secret")
    assert len(server.requests) == attempts


def test_addresses_that_lead_nowhere(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "refused" in failure(f"http://ann:secret@127.0.0.1:{closed.getsockname()[1]}/a.jpg")
    assert "not a valid URL" in failure("http://ann:secret@127.0.0.1:port/a.jpg")
    assert "TLS" in failure(f"https://{server.address}/a.jpg")
    assert "not supported" in failure("ftp://127.0.0.1/a.jpg")
    assert "s3://bucket/key" in failure("s3://bucket")


@pytest.mark.parametrize("store", [False, True])
def test_a_passing_fault_is_retried(server, store):
    assert read_location(f"{'s3://shop' if store else server.url}/flaky") == PICTURE


def test_slow_servers_time_out(server, monkeypatch):
    monkeypatch.setenv("PACKSHOT_FETCH_SECONDS", "1")
    slow = [
        f"{at}/{name}" for at in (server.url, "s3://shop") for name in ("stall", "drip-head", "drip-body")
    ]
    with ThreadPoolExecutor(len(slow)) as pool:
        assert all("timed out after 1 s" in cause for cause in pool.map(failure, slow))


def test_a_stalled_download_holds_up_no_other(server):
    with ThreadPoolExecutor(8) as pool:
        stalled = pool.submit(read_location, f"{server.url}/stall")
        assert set(pool.map(read_location, [f"{server.url}/ok"] * 20)) == {PICTURE}
        assert not stalled.done()
        server.done.set()
        assert stalled.result() == PICTURE


def test_s3(server):
    assert read_location("s3://shop/thé vert/a+b.jpg") == PICTURE
    [(path, headers, _)] = server.requests
    assert path == "/shop/th%C3%A9%20vert/a%2Bb.jpg"
    assert "Credential=dummy/" in headers["Authorization"] and "/eu-west-1/" in headers["Authorization"]


@pytest.mark.parametrize(
    ("name", "cause", "attempts"),
    [
        ("404", "no such object", 1),
        ("403", "refuses access with these credentials", 1),
        ("301", "AWS_REGION", 1),
        ("400", "HTTP 400", 1),
        ("503", "HTTP 503", 3),
        ("redirect/503", "HTTP 503", 3),
        ("cut", "broke off", 3),
        ("huge", "larger than 1 MB", 1),
    ],
)
def test_a_bad_object_names_its_cause(server, name, cause, attempts):
    assert cause in failure(f"s3://shop/{name}")
    assert len(server.requests) == attempts


def test_google_storage_without_keys_asks_for_the_object_only(server):
    assert read_location("gs://shop/ok") == PICTURE
    assert [(path, headers["Authorization"]) for path, headers, _ in server.requests] == [("/shop/ok", None)]
    assert "without credentials" in failure("gs://shop/403")


def test_s3_looks_for_missing_keys_only_when_told_to(server, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert not downloads._signs_requests("s3")
    monkeypatch.setenv("PACKSHOT_CLOUD_CREDENTIALS", "1")
    assert downloads._signs_requests("s3")


def test_a_missing_key_file_is_an_error_and_starts_no_search_for_keys(server, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "gone.json"))
    assert "settings for gs://" in failure("gs://shop/ok")
    assert not server.requests


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://ann:p@ss@cdn.example/a@2x.jpg?v=12&token=t", "https://cdn.example/a@2x.jpg?v=12"),
        ("https://cdn.example/a.jpg?X-Amz-Signature=s&X-Amz-Date=1", "https://cdn.example/a.jpg"),
        ("https://cdn.example/image?key=tea.jpg&api_key=k", "https://cdn.example/image?key=tea.jpg"),
        ("s3://shop/a?token=1", "s3://shop/a?token=1"),
        ("/photos/a@b?token=1", "/photos/a@b?token=1"),
    ],
)
def test_without_credentials(location, shown):
    assert without_credentials(location) == shown
