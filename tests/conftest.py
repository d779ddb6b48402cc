import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from packshot.client import Client
from packshot.client.synthetic import encode, packshot, photo_of
from packshot.cluster.backup import PUT
from packshot.cluster.local_ray import driver_settings, keeper_of
from packshot.proto.backup_file import read_parts, records_in

PACKSHOT = Path(sys.executable).with_name("packshot")


@pytest.fixture(scope="session")
def shared_data():
    """The evaluation data beside the checkout. Tests that use it are skipped where it is missing."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no evaluation data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def products(tmp_path_factory):
    """A folder with the packshots of seeds 0 to 7, as sku-0.jpg and so on."""
    folder = tmp_path_factory.mktemp("products")
    for seed in range(8):
        (folder / f"sku-{seed}.jpg").write_bytes(encode(packshot(seed)))
    return folder


@pytest.fixture(scope="session")
def shots():
    """A photo of each of those products."""
    return [photo_of(packshot(seed), seed) for seed in range(8)]


@pytest.fixture(scope="session")
def eventually():
    """Waits until a function returns something true, and returns that."""

    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture(scope="session")
def serving():
    """Runs `packshot serve` for the length of a `with` block, and gives its address and its process."""

    @contextmanager
    def serve(folder, *options, **variables):
        command = [PACKSHOT, "serve", "--data", folder, "--port", "0", "--model", "none", *options]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | variables
        ) as process:
            try:
                yield process.stdout.readline().split()[-1], process
            finally:
                process.terminate()

    return serve


class Cluster:
    """Managed through the command line, which alone starts Ray with the settings that keep it quiet."""

    def __init__(self, folder, on=None):
        """`on` is another cluster, whose Ray this one uses as an existing one."""
        self.folder, self._on = folder, on

    def run(self, command, *options, status=0):
        environment = os.environ | (driver_settings(self._on.folder) if self._on else {})
        arguments = [PACKSHOT, "cluster", command, "--data", self.folder, *map(str, options)]
        done = subprocess.run(arguments, capture_output=True, text=True, env=environment, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    def up(self, *options, status=0):
        existing = ["--ray-address", keeper_of(self._on.folder).address] if self._on else []
        output = self.run("up", "--port", 0, "--json", *existing, *options, status=status)
        if not status:
            self.addresses = [each["address"] for each in json.loads(output)["coordinators"]]
        return output

    def status(self):
        return json.loads(self.run("status", "--json"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("down")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The only Ray of the test run: two shards, two replicas and two coordinators."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.up("--shards", 2, "--replicas", 2, "--coordinators", 2, "--shard-tls", "--model", "none")
        yield running


@pytest.fixture(scope="session")
def other_cluster(cluster):
    """Given a folder, a further cluster on the same Ray, not yet started."""
    return lambda folder: Cluster(folder, on=cluster)


@pytest.fixture(scope="session")
def stored_products(tmp_path_factory):
    """Everything in a client's catalog, as the writes that would store it."""
    file = tmp_path_factory.mktemp("backup") / "backup"

    def read(client):
        client.backup(file)
        return {put.product_id: put for put in map(PUT.load, list(records_in(read_parts(file)))[1:])}

    return read


@pytest.fixture(scope="session", params=["embedded", "serve", "cluster"])
def open_shop(request, tmp_path_factory):
    """Gives a client of an empty catalog for a `with` block, once for each way of running one."""
    if request.param == "embedded":
        yield lambda folder: Client.open(folder, model="none")
        return
    idle = [request.getfixturevalue("cluster").addresses] if request.param == "cluster" else []

    def start_another():
        folder = tmp_path_factory.mktemp("served")
        if request.param == "serve":
            return servers.enter_context(request.getfixturevalue("serving")(folder))[0]
        other = servers.enter_context(Cluster(folder, on=request.getfixturevalue("cluster")))
        other.up("--model", "none")
        return other.addresses

    @contextmanager
    def borrow(_):
        """Servers take seconds to start, so they are emptied and used again."""
        address = idle.pop() if idle else start_another()
        with Client.connect(address) as client:
            for product in client.list():
                client.delete(product.product_id)
            yield client
        idle.append(address)

    with ExitStack() as servers:
        yield borrow


@pytest.fixture
def shop(open_shop, tmp_path):
    """A client of a catalog that nothing has been added to."""
    with open_shop(tmp_path / "catalog") as client:
        yield client
